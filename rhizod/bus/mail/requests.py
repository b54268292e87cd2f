"""Sending a question and waiting for replies, from one agent or from a quorum of many.

Replies go to the asker's inbox like any mail. While the asker waits, its ordinary listener does not
get them. A reply that comes too late is ordinary mail.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio
from pydantic import Field

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, method
from rhizod.bus.mail import broadcasts, recipients, send_methods
from rhizod.bus.mail.message import Envelope, Message, derive_id
from rhizod.bus.mail.reader import Box, Reader, seconds_to_wait
from rhizod.bus.mail.receive_methods import Timeout
from rhizod.bus.mail.send_methods import MessageParams, Subject
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent

DEFAULT_TIMEOUT = 30


class QuestionParams(MessageParams):
    """The parameters shared by `mail.request` and `mail.scatter`."""

    subject: Subject
    timeout: Timeout = None
    force: bool = Field(False, description="Ask even a name never seen.")

    def question(self, sender: Agent, to: str, kind: str, reply_prefix: str) -> Message:
        """Return the message to send, with `reply_to` set to `reply_prefix` and its own id."""
        # Use the client's own request id, so that the message id survives a daemon upgrade during
        # the wait. The kind and the sender already make it unique.
        own_id = derive_id(kind, sender.key, self.chosen_request_id)
        message = self.to_message(sender, id=own_id, to=to, subject=self.subject)
        return message.model_copy(update={"reply_to": reply_prefix + message.id})


@asynccontextmanager
async def awaiting_replies(caller: Caller, asker: Agent, message: Message) -> AsyncIterator[Box]:
    """Reserve the replies to `message` for this connection, and yield their box.

    Enter this before sending, or the asker's ordinary listener could take a quick reply.
    """
    reader, box = caller.service(Reader), Box(asker, message.id)
    try:
        await reader.reserve(box)
        yield box
    finally:
        await reader.stop_listening(box)


class RequestParams(QuestionParams):
    to: str


@method("mail.request", waits=True)
async def request(caller: Caller, params: RequestParams) -> Envelope:
    """Send a message and wait for its reply, 30 seconds by default. Confirm the reply as mail."""
    asker = await caller.agent(params.agent)
    message = params.question(asker, params.to, "req", "reply:")
    timeout = seconds_to_wait(caller, params.timeout, DEFAULT_TIMEOUT)
    async with awaiting_replies(caller, asker, message) as box:
        receipt = await send_methods.deliver(
            caller, asker, message, params.request_id, force=params.force
        )
        if reply := await caller.service(Reader).wait(box, timeout, stay=True):
            return reply
    raise Refused(
        "timed_out",
        f"Request timed out waiting for reply from {receipt.recipient}.",
        f"It stays sent: see `rhizoctl trace {message.id}`. A late reply comes to your inbox.",
        id=message.id,
    )


class ScatterParams(QuestionParams):
    targets: str = Field(description="`a,b` by name, `@tag1,tag2` by tags, or `*`.")
    quorum: int | None = Field(None, ge=1, description="Unset means everyone reached.")
    all_projects: bool = False


class ScatterResult(Model):
    id: str
    reached: list[str]
    quorum: int
    replies: list[Envelope]


@method("mail.scatter", waits=True)
async def scatter(caller: Caller, params: ScatterParams) -> ScatterResult:
    """Ask several agents and gather one reply from each, until a quorum or the timeout.

    Confirm the replies as mail.
    """
    asker, reader = await caller.agent(params.agent), caller.service(Reader)
    message = params.question(asker, params.targets.strip(), "sc", "scatter:")
    audience, remote = await _audience(caller, asker, params)
    deadline = trio.current_time() + seconds_to_wait(caller, params.timeout, DEFAULT_TIMEOUT)
    replies: dict[str, Envelope] = {}
    to_release: list[str] = []
    try:
        async with awaiting_replies(caller, asker, message) as box:
            reached = await _ask(caller, asker, audience, remote, message, params.request_id)
            quorum = min(params.quorum or len(reached), len(reached))
            while len(replies) < quorum and (
                reply := await reader.wait(box, deadline - trio.current_time(), stay=True)
            ):
                replies.setdefault(reply.sender, reply)
                to_release.append(reply.id)
        if len(replies) < quorum:
            await caller.warn(f"Only {len(replies)} of {quorum} replies came in time.")
        to_release = list(set(to_release) - {reply.id for reply in replies.values()})
        return ScatterResult(
            id=message.id, reached=reached, quorum=quorum, replies=[*replies.values()]
        )
    finally:
        await reader.give_back(to_release)


async def _ask(
    caller: Caller, asker: Agent, local: list[Agent], remote: list[str], message: Message, once: str
) -> list[str]:
    """Send a scatter's question to everyone, and return the addresses that were reached."""
    copies = (message.model_copy(update={"to": address}) for address in remote)
    reached = {(await send_methods.deliver(caller, asker, copy, once)).recipient for copy in copies}
    if local or not remote:
        reached.update((await broadcasts.fan_out(caller, asker, local, message, once)).accepted)
    return sorted(reached)


async def _audience(
    caller: Caller, asker: Agent, params: ScatterParams
) -> tuple[list[Agent], list[str]]:
    """Return a scatter's targets: a list of agents, and a list of addresses on paired hosts."""
    targets = [target.strip() for target in params.targets.split(",") if target.strip()]
    if not targets or targets[0].startswith(("@", "*")):
        tags = broadcasts.normalise_tags(asker, targets or [params.targets])
        live = await broadcasts.live_agents(caller, asker, tags, all_projects=params.all_projects)
        return live, []
    addresses = dict.fromkeys(recipients.parse(asker.project, target) for target in targets)
    audience = {}
    for address in (each for each in addresses if not each.host):
        agent = await recipients.resolve(caller.daemon, asker.project, address, force=params.force)
        audience[agent.key] = agent
    return list(audience.values()), [str(each) for each in addresses if each.host]
