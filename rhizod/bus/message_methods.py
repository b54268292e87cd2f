"""The methods `mail.send`, `mail.reply` and `mail.read`.

Each takes an id that may name either a message or a claimed task, so they sit above both `mail`
and `queues`.
"""

import time
from collections.abc import Awaitable, Callable

from pydantic import Field

from rhizod.base.extension import Port
from rhizod.base.names import HUMAN, Id
from rhizod.base.rpc.errors import Invalid, Refused, RhizoError
from rhizod.base.rpc.registry import method
from rhizod.bus.mail import human_inbox, mailbox, reader, recipients, trace
from rhizod.bus.mail.gated import GateParams, run_gate
from rhizod.bus.mail.mailbox import Receipt
from rhizod.bus.mail.message import SYSTEM, Message
from rhizod.bus.mail.send_methods import (
    REQUEST_PREFIXES,
    MessageParams,
    Subject,
    bare_id,
    deliver,
    reply_subject,
)
from rhizod.bus.queues import jobs
from rhizod.core.agents.caller import AgentParams, Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon

SCATTER_REPLY_WINDOW = 600
"""Seconds after a scatter in which a reply that names no message is taken to answer it."""
UNGATED_TYPES = ("status", "query")
"""Types of reply that do not claim that a task is done, and so do not run the gate."""

reply_to_assignment = Port[Callable[[Caller, Agent, Message, Message, str], Awaitable[Receipt]]]()
"""Port that sends a reply to an assignment to the task's creator, and puts it in the history.

Its arguments are `(caller, sender, reply, assignment, request_id)`. `work.dispatch` provides it.
"""


async def _find_message(daemon: Daemon, agent: Agent, message_id: str) -> Message | None:
    """Look up an id among the project's mail, and then among the tasks that `agent` has claimed."""
    message = await trace.message_to(agent, message_id)
    return message or await jobs.claimed_task(daemon, agent, message_id)


class SendParams(MessageParams, GateParams):
    to: str = Field(description="`[project/]name[@host]`")
    subject: Subject
    force: bool = Field(False, description="Queue it even for a name never seen.")


@method("mail.send", ordered=True)
async def send(caller: Caller, params: SendParams) -> Receipt:
    """Store a message for one agent. With `reply_to`, it also settles the message it answers."""
    sender = await human_inbox.acting(caller, params.agent)
    message = params.to_message(sender, to=params.to, subject=params.subject)
    original = None
    if message.reply_to:
        original = await _find_message(caller.daemon, sender, message.reply_to)
    return await _deliver_and_settle(caller, sender, message, original, params)


class ReplyParams(MessageParams, GateParams):
    to: str | None = Field(None, description="Needed only if `reply_to` is not a known message.")
    subject: Subject | None = None
    force: bool = False


@method("mail.reply", ordered=True)
async def reply(caller: Caller, params: ReplyParams) -> Receipt:
    """Answer a message, a request or a scatter, and settle it.

    A known `reply_to` decides the recipient and gives the default subject.
    """
    to = params.to
    reference = params.reply_to or (to if to and to.startswith(REQUEST_PREFIXES) else None)
    sender = await human_inbox.actor_for_message(caller, params.agent, bare_id(reference))
    if answered := bare_id(reference):
        original = await _find_message(caller.daemon, sender, answered)
    else:
        original = await _recent_scatter(sender, to)
    if original:
        to, answered = original.sender, original.id
    elif not to or to.startswith(REQUEST_PREFIXES):
        raise _no_recipient_error(sender, answered)
    subject = params.subject or reply_subject(original.subject if original else answered or "")
    message = params.to_message(sender, to=to, subject=subject, type="reply", reply_to=answered)
    return await _deliver_and_settle(caller, sender, message, original, params)


async def _deliver_and_settle(
    caller: Caller,
    sender: Agent,
    message: Message,
    original: Message | None,
    params: SendParams | ReplyParams,
) -> Receipt:
    """Send a message and settle the one that it answers. A reply to a task runs the gate first."""
    if original and original.type == "ack":
        raise Refused("terminal_ack", "An acknowledgement takes no answer.", "Leave it at that.")
    if original and original.type == "task" and message.type not in UNGATED_TYPES:
        message = message.model_copy(update={"gate": await run_gate.call(caller, params)})
    request_id = params.request_id
    if original and original.is_assignment and message.to == SYSTEM:
        receipt = await reply_to_assignment.call(caller, sender, message, original, request_id)
    else:
        receipt = await deliver(caller, sender, message, request_id, force=params.force)
    if message.reply_to and sender.name == HUMAN:
        await reader.settle_unread(caller.daemon, sender, message.reply_to)
    elif message.reply_to:
        await reader.confirm(sender, [message.reply_to], settle=True)
    return receipt


async def _recent_scatter(agent: Agent, to: str | None) -> Message | None:
    """Return the last message that `agent` received from `to`, if that is a recent scatter."""
    asker = to and str(recipients.parse(agent.project, to))
    for each in reversed(await mailbox.peek(agent, ["unsettled", "history"], 20, newest=True)):
        if (message := each.message) and message.sender == asker:
            is_recent = message.sent_at > time.time() - SCATTER_REPLY_WINDOW
            return message if is_recent and message.reply_to == f"scatter:{message.id}" else None
    return None


def _no_recipient_error(sender: Agent, answered: str | None) -> RhizoError:
    if not answered:
        return Invalid("invalid_params", "A reply needs --reply-to or --to.", "Give either.")
    return Refused(
        "unknown_message",
        f"No message '{answered}' is kept in project '{sender.project.name}'.",
        "Check the id with `rhizoctl inbox --all`, or name the recipient with --to.",
    )


class ReadParams(AgentParams):
    id: Id
    offset: int = Field(0, ge=0, description="Characters of the body to skip.")
    length: int | None = Field(None, ge=1)


class Excerpt(Message):
    total: int = Field(description="Characters in the whole body.")


@method("mail.read")
async def read_one(caller: Caller, params: ReadParams) -> Excerpt:
    """One message, or a part of it. Nothing is consumed."""
    agent = await caller.identify(params.agent)
    holder = await human_inbox.inbox_holding(caller.daemon, agent, params.id)
    if not (message := await _find_message(caller.daemon, holder, params.id)):
        hint = "Check the id with `rhizoctl inbox --all`."
        raise Refused("unknown_message", f"No message '{params.id}' is kept.", hint)
    message = human_inbox.seen_by(agent, holder, message)
    body = message.body[params.offset :][: params.length]
    return Excerpt.model_validate(dict(message) | {"body": body, "total": len(message.body)})
