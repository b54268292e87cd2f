"""The methods by which an agent receives, confirms and inspects its mail."""

from typing import Annotated

from pydantic import Field, model_validator

from rhizod.base.names import HUMAN, Id
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, method
from rhizod.bus.mail import human_inbox, mailbox, scripts, trace
from rhizod.bus.mail.mailbox import KeptMessage, State
from rhizod.bus.mail.message import Envelope
from rhizod.bus.mail.reader import Box, Reader, seconds_to_wait, settle_unread
from rhizod.bus.mail.reader import confirm as confirm_delivery
from rhizod.bus.mail.scripts import Index
from rhizod.core.agents import roster
from rhizod.core.agents.caller import AgentParams, Caller
from rhizod.core.agents.who import Row, annotates_roster
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project

MAX_BATCH = 1000
ALL_INDEXES: list[Index] = ["inbox", "unsettled", "history"]

Timeout = Annotated[
    float | None, Field(ge=0, description="Seconds; 0 is for ever. Unset means `listen_timeout`.")
]


class ReceiveParams(AgentParams):
    timeout: Timeout = None
    force: bool = Field(False, description="Replace the agent's present listener.")
    stay: bool = Field(False, description="Remain the listener until the connection ends.")


@method("mail.receive", waits=True)
async def receive(caller: Caller, params: ReceiveParams) -> Envelope | None:
    """Wait for the next message, as the agent's one listener. Null when the timeout passes.

    Follow with `mail.confirm`. If the connection ends first, the message returns to the inbox.
    """
    box, timeout = Box(await caller.agent(params.agent)), seconds_to_wait(caller, params.timeout)
    return await caller.service(Reader).wait(box, timeout, force=params.force, stay=params.stay)


class DrainParams(AgentParams):
    count: int = Field(50, ge=1)


@method("mail.drain")
async def drain(caller: Caller, params: DrainParams) -> list[Envelope]:
    """Take what is waiting, oldest first, to be confirmed as for `mail.receive`.

    One call gives at most 1,000 messages or about 8 MiB.
    """
    box = Box(await human_inbox.acting(caller, params.agent))
    return await caller.service(Reader).take(box, min(params.count, MAX_BATCH))


class MessageIdsParams(AgentParams):
    id: Id | None = None
    ids: list[Id] = Field([], description="Several at once, in place of `id`.")

    @model_validator(mode="after")
    def _merge_ids(self) -> "MessageIdsParams":
        if self.id:
            self.ids = [self.id, *self.ids]
        if not self.ids:
            raise ValueError("give id or ids")
        return self


class ConfirmParams(MessageIdsParams):
    settle: bool = Field(True, description="False leaves it unsettled until an ack or a reply.")


class ConfirmResult(Model):
    id: str
    state: State


@method("mail.confirm")
async def confirm(caller: Caller, params: ConfirmParams) -> ConfirmResult:
    """Say that mail was delivered. With `ids`, the result describes the first."""
    reader = caller.service(Reader)
    agent = reader.recipient_of(params.ids[0]) or await human_inbox.acting(caller, params.agent)
    if agent.name == HUMAN:  # each message may be in a different project
        states = []
        for each in params.ids:
            holder = reader.recipient_of(each) or await human_inbox.inbox_holding(
                caller.daemon, agent, each
            )
            states += await reader.confirm(holder, [each], settle=params.settle)
    else:
        states = await reader.confirm(agent, params.ids, settle=params.settle)
    results = [_confirmed(*each, agent.name) for each in zip(params.ids, states, strict=True)]
    return results[0]


@method("mail.release")
async def release(caller: Caller, params: MessageIdsParams) -> None:
    """Give back mail that this connection received and showed to nobody."""
    await caller.service(Reader).give_back(params.ids)


class AckParams(AgentParams):
    id: Id


@method("mail.ack")
async def ack(caller: Caller, params: AckParams) -> ConfirmResult:
    """Settle a delivered message and record, once, that its receiver acknowledged it."""
    agent = await human_inbox.actor_for_message(caller, params.agent, params.id)
    if (message := await trace.message_to(agent, params.id)) and message.type == "ack":
        raise Refused("terminal_ack", "An acknowledgement takes no answer.", "Do nothing more.")
    if agent.name == HUMAN:
        await settle_unread(caller.daemon, agent, params.id)
    (state,) = await confirm_delivery(agent, [params.id], settle=True, ack=True)
    return _confirmed(params.id, state, agent.name)


def _confirmed(message_id: str, state: str, name: str) -> ConfirmResult:
    """Return the result for one message, or raise if it is unknown or not yet delivered."""
    if state == "unknown":
        hint = f"Check the id with `rhizoctl trace {message_id}`, and the name you act under."
        raise Refused("unknown_message", f"'{name}' has no message '{message_id}'.", hint)
    if state == "queued":
        hint = "Receive it first, with `rhizoctl listen` or `rhizoctl drain`."
        raise Refused("not_delivered", f"Message '{message_id}' is still waiting.", hint)
    return ConfirmResult.model_validate({"id": message_id, "state": state})


class InboxCount(Model):
    agent: str
    count: int
    known: bool = Field(description="The name has registered, or has mail.")


@method("mail.count")
async def count(caller: Caller, params: AgentParams) -> InboxCount:
    """How many messages wait in an inbox."""
    agent = await caller.identify(params.agent)
    unread = 0
    for each in [agent, *await human_inbox.other_inboxes(caller.daemon, agent)]:
        unread += (await scripts.summary(each.project, agents=[each.name]))[0]["unread"]
    known = bool(unread or agent.name == HUMAN or await roster.entry_of(agent))
    return InboxCount(agent=agent.name, count=unread, known=known)


class PeekParams(AgentParams):
    count: int = Field(50, ge=1, le=10_000)
    all: bool = Field(False, description="The newest mail in any state, not just what waits.")


@method("mail.peek")
async def peek(caller: Caller, params: PeekParams) -> list[KeptMessage]:
    """Look at an agent's mail, oldest first, and consume nothing."""
    agent = await caller.identify(params.agent)
    indexes: list[Index] = ALL_INDEXES if params.all else ["inbox"]
    others, shown = await human_inbox.other_inboxes(caller.daemon, agent), []
    for holder in [agent, *others]:
        found = await mailbox.peek(holder, indexes, params.count, newest=params.all)
        if unverified := sum(not each.message for each in found):
            await caller.warn(f"[RHIZO SECURITY] Left out {unverified} that failed verification.")
        shown += [
            human_inbox.seen_by(agent, holder, each.shown()) for each in found if each.message
        ]
    if others:
        shown.sort(key=lambda each: each.sent_at)
    return shown[-params.count :] if params.all else shown[: params.count]


class ObserveParams(AgentParams):
    timeout: Timeout = None
    after: str | None = Field(None, pattern=r"^[0-9]{14}$", description="The last result's cursor.")


class Arrival(Model):
    message: KeptMessage
    cursor: str


@method("mail.observe", waits=True)
async def observe(caller: Caller, params: ObserveParams) -> Arrival | None:
    """Wait until mail arrives for an agent, and consume nothing. Mail that waits counts too."""
    agent = await caller.identify(params.agent)
    after = params.after
    if after is None:
        if waiting := [each for each in await mailbox.peek(agent, ["inbox"], 10) if each.message]:
            return Arrival(message=waiting[0].shown(), cursor=waiting[0].position)
        read = await mailbox.peek(agent, ["unsettled", "history"], 1, newest=True)
        after = read[0].position if read else None

    async def poll() -> Arrival | Again:
        nonlocal after
        for each in await mailbox.peek(agent, ALL_INDEXES, 1, after=after):
            after = each.position
            return Arrival(message=each.shown(), cursor=after) if each.message else Again(0)
        return Again()

    timeout = seconds_to_wait(caller, params.timeout)
    return await agent.project.wait([mailbox.topic_of(agent)], poll, timeout)


@annotates_roster
async def show_inboxes(daemon: Daemon, project: Project, rows: list[Row]) -> None:
    """Add each agent's unread count and listener state to the roster's rows."""
    summaries = await scripts.summary(project, agents=[row.agent for row in rows])
    for row, summary in zip(rows, summaries, strict=True):
        row.unread = summary["unread"]
        if summary["listening"]:
            row.listener = "LISTENING"
