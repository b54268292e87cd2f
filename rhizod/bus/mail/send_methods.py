"""Sending a message to one address, whether in this project, in another, or on a peer."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from rhizod.base.extension import Port
from rhizod.base.names import Address, Id, Word
from rhizod.base.rpc.errors import Refused
from rhizod.bus.mail import mailbox, recipients, scripts
from rhizod.bus.mail.mailbox import Receipt
from rhizod.bus.mail.message import SYSTEM, Message, Urgency, derive_id
from rhizod.bus.mail.questions import Questions
from rhizod.core.agents.caller import AgentParams, Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.homes import Homes
from rhizod.core.store.project import Project

MAX_SUBJECT = 1000
REQUEST_PREFIXES = ("reply:", "scatter:")
"""What a request or a scatter puts before its own id in `reply_to`, to ask for a reply."""


def _iso_8601(text: str) -> str:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("must be ISO 8601, such as 2026-01-02T03:04:05Z") from None
    return text


Subject = Annotated[str, Field(min_length=1, max_length=MAX_SUBJECT)]
Timestamp = Annotated[str, Field(max_length=64), AfterValidator(_iso_8601)]

PeerForwarder = Callable[[Daemon, Agent, Message, str], Awaitable[Receipt]]


forward_to_peer = Port[PeerForwarder]()
"""Port that sends a message to a paired host, or puts it in the outbox for that host.

Its arguments are `(daemon, sender, message, request_id)`. `peers.mail.outbound` provides it.
"""


class MessageParams(AgentParams):
    """The parameters shared by methods that write a message."""

    body: str = Field(min_length=1)
    type: Word | None = None
    urgency: Urgency = Field(
        "soon", description="`immediate` asks a harness to interrupt its turn."
    )
    id: Id | None = Field(None, description="A repeated id is delivered once.")
    reply_to: Id | None = None
    timestamp: Timestamp | None = None

    def to_message(self, sender: Agent, **fields: Any) -> Message:
        """Build the message to send. `fields` fill in what the caller left out."""
        given = {
            "id": self.id,
            "body": self.body,
            "type": self.type and self.type.lower(),
            "urgency": self.urgency,
            "timestamp": self.timestamp,
            "reply_to": bare_id(self.reply_to),
        }
        chosen = {key: value for key, value in given.items() if value}
        defaults = {"id": derive_id("msg", sender.key, self.request_id), "type": "task"}
        return Message.write(sender.project, sender=sender.name, **defaults | fields | chosen)


def bare_id(reference: str | None) -> str | None:
    """Return a message id without its `reply:` or `scatter:` prefix."""
    for prefix in REQUEST_PREFIXES:
        reference = reference and reference.removeprefix(prefix)
    return reference


async def post_from(
    sender: Agent, recipient: Agent, message: Message, request_id: str, *, force: bool
) -> Receipt | None:
    """Store a message for a local agent. Return None if the recipient is unknown.

    Across projects, the message's sender and the receipt's recipient are written `project/name`.
    """
    if recipient.project.name == sender.project.name:
        return await mailbox.post(recipient, message, request_id, force=force)
    message = message.model_copy(update={"sender": sender.address_from(recipient.project)})
    receipt = await mailbox.post(recipient, message, request_id, force=force)
    address = f"{recipient.project.name}/{receipt.recipient}" if receipt else ""
    return receipt and receipt.model_copy(update={"recipient": address})


async def deliver(
    caller: Caller, sender: Agent, message: Message, request_id: str, *, force: bool = False
) -> Receipt:
    """Send a message to the address in its `to`, and warn the caller of anything unusual."""
    address = recipients.parse(sender.project, message.to)
    if home := caller.daemon.service(Homes).of(sender.project):
        address = recipients.as_guest(home, address)
        message = message.model_copy(update={"to": str(address)})
    if address.name == SYSTEM:
        hint = "To reach your user, run `rhizoctl send --to human --subject TEXT --body TEXT`."
        raise Refused("no_reply", "Notices from Rhizo take no reply.", hint)
    if address.host:
        return await _deliver_to_peer(caller, sender, message, request_id)
    if message.to != address.name:
        message = message.model_copy(update={"to": address.name})
    receipt = None
    if not address.project:  # the usual case, in one round trip
        recipient = Agent(sender.project, address.name)
        receipt = await post_from(sender, recipient, message, request_id, force=False)
    if not receipt:
        recipient = await recipients.resolve(caller.daemon, sender.project, address, force=force)
        receipt = await post_from(sender, recipient, message, request_id, force=True)
    if not receipt:
        raise Refused("unknown_recipient", f"'{address}' has moved away.", "See `rhizoctl who`.")
    stored_for = Agent(recipient.project, receipt.recipient.rpartition("/")[2])
    if receipt.recipient_status == "ACTIVE" and not receipt.duplicate:
        receipt.note = mailbox.why_waiting(caller.daemon, stored_for, message.sender)
    return await _with_warnings(caller, sender, message, receipt)


async def _deliver_to_peer(
    caller: Caller, sender: Agent, message: Message, request_id: str
) -> Receipt:
    receipt = await forward_to_peer.call(caller.daemon, sender, message, request_id)
    return await _with_warnings(caller, sender, message, receipt)


async def _with_warnings(
    caller: Caller, sender: Agent, message: Message, receipt: Receipt
) -> Receipt:
    """Complete a receipt, note the message as a possible question, and warn the caller."""
    other = receipt.recipient
    if caller.session:
        caller.daemon.service(Questions).note_sent(sender, message, other)
    if "/" in other or "@" in other:  # the send script could not see the sender's inbox
        receipt.crossed = await scripts.unread_from(
            sender.project, agent=sender.name, sender=other, but=message.reply_to
        )
    if warning := _warning(receipt):
        await caller.warn(warning)
    if receipt.crossed:
        await caller.warn(
            f"You have unread mail from '{other}' ({receipt.crossed}), which this may have "
            f"crossed. See `rhizoctl inbox {sender.name}`."
        )
    return receipt


def _warning(receipt: Receipt) -> str | None:
    if receipt.duplicate:
        return f"'{receipt.id}' was sent before, and is not delivered again."
    if receipt.recipient_status == "OFFLINE" and not receipt.note:
        return f"'{receipt.recipient}' is offline. The message waits for its return."
    return receipt.note


async def tell(
    daemon: Daemon, agent: Agent, subject: str, body: str, *, about: str, **fields: Any
) -> None:
    """Send a notice from the daemon, like `mailbox.tell`, to an agent that may be `name@host`."""
    if "@" not in agent.name:
        await mailbox.tell(agent, subject, body, about=about, **fields)
    elif not agent.name.startswith(f"{SYSTEM}@"):
        project, fields["to"] = agent.project, agent.name
        with suppress(Refused):
            message = Message.notice(project, about, subject=subject, body=body, **fields)
            await forward_to_peer.call(daemon, Agent(project, SYSTEM), message, message.id)


async def tell_address(
    daemon: Daemon, project: Project, address: Address, subject: str, body: str, *, about: str
) -> None:
    """Send a notice from the daemon to an address, which may be in any project or on a peer."""
    agent = Agent(project, str(address))
    agent = agent if address.host else recipients.agent_at_address(project, address)
    await tell(daemon, agent, subject, body, about=about)


def reply_subject(subject: str) -> str:
    """Return the subject for a reply, with one `Re:` in front."""
    return (subject if subject.lower().startswith("re:") else f"Re: {subject}".strip())[
        :MAX_SUBJECT
    ]
