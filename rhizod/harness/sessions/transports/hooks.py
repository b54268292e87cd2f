"""The methods behind `rhizo-hook`: a harness's own JSON in, and its own JSON out."""

from pydantic import Field, ValidationError

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.process import Process
from rhizod.harness.sessions import dialogs, interface, owners, process_exit, turns
from rhizod.harness.sessions.delivery.context_batches import BatchSlot, ContextBatch
from rhizod.harness.sessions.events import Answer, Event, Output
from rhizod.harness.sessions.interface import Harness
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.session import Session
from rhizod.harness.sessions.view import View

_STILL_USEFUL_LATE = ("session_start", "turn_end", "interrupted", "dialog_opened", "session_end")
_BEGINS_WORK = ("session_start", "turn_start", "before_tool")


class HookReply(Output):
    """A hook's output, and what `rhizo-hook` must do next. `parcel` is a context batch's id."""

    parcel: str | None = Field(
        default=None, description="If set, `harness.confirm` it once written out."
    )
    dialog: str | None = Field(
        default=None,
        description="If set, write out the result of `harness.await_decision` instead.",
    )


class ConnectionBatches(set[ContextBatch]):
    """The context batches given to one connection. Any still open when it closes are abandoned."""

    def __init__(self, caller: Caller) -> None:
        super().__init__()
        caller.on_close.callback(self._abandon)

    def track(self, batch: ContextBatch) -> None:
        self.difference_update([each for each in self if not each.is_open])
        self.add(batch)

    def _abandon(self) -> None:
        for batch in self:
            batch.abandon()


async def session_for(
    caller: Caller, harness: Harness, event: Event, process: Process | None, *, guest: bool = False
) -> Session | None:
    """Return the session of an event in `process`, registering the session if need be.

    A visitor's event (see `Processes.is_visitor`) is marked as a subagent's, since a visitor too is
    guarded and gets no mail. Returns None for a `session_end` that is not to end a live session,
    and for a late event of a session that Rhizo has stopped, whose shared server may live on.
    """
    sessions, key = caller.daemon.service(Sessions), f"{harness.name}:{event.session}"
    if event.kind == "session_end":
        if key not in sessions.live:
            caller.ignore_untrusted_settings()
            sessions.restore(await caller.project())
        session = sessions.live.get(key)
        if not session or event.subagent:
            return session
        if not process:  # with several processes, wait to see which one exits
            return session if len(session.processes.members) < 2 else None
        return None if process_exit.leave(session, process) else session
    if key in sessions.stopped and event.kind not in _BEGINS_WORK:
        return None
    session = sessions.registered(harness, event, process, guest=guest) or await sessions.admit(
        harness, event, caller, process, guest=guest
    )
    event.subagent |= session.processes.is_visitor(process)
    if event.kind in ("turn_start", "before_tool") and not event.subagent:
        session.processes.spoke(process)
    return session


async def answer(caller: Caller, session: Session | None, event: Event) -> Answer:
    """Handle an event, and tie any context batch in the answer to the caller's connection."""
    ends_turn = event.kind in ("turn_end", "interrupted") and not event.subagent
    if session and ends_turn and event.background is None:
        event.background = await session.harness.background_work(View(session), event)
    given = await turns.handle(session, event) if session else Answer()
    if session and given.parcel and (batch := session.service(BatchSlot).batch):
        caller.service(ConnectionBatches).track(batch)
    return given


def translate(harness: Harness, name: str, payload: Payload) -> Event | None:
    try:
        return harness.translate(name, payload)
    except ValidationError:
        return None


def reply(harness: Harness, name: str, given: Answer) -> HookReply:
    return HookReply(**dict(harness.render(name, given)), parcel=given.parcel)


class HookParams(Params):
    harness: str
    event: str = Field(default="", description="For a harness whose input does not name it.")
    input: str = Field(description="What the harness wrote to the hook.")
    parent: int | None = Field(
        None, description="For a hook that had to start the daemon, and is over: its parent's pid."
    )


@method("harness.hook", ordered=True)
async def hook(caller: Caller, params: HookParams) -> HookReply:
    """Answer one hook. Input that makes no sense gets the answer that changes nothing."""
    harness, payload = interface.named(params.harness), Payload.parse(params.input)
    name = params.event or payload.text("hook_event_name")
    if not (event := translate(harness, name, payload)):
        return reply(harness, name, Answer())

    process = owners.named_in(caller.hello.env, harness) or (
        owners.at_or_above(params.parent) if params.parent else owners.above(caller.connection.pid)
    )
    session = await session_for(caller, harness, event, process)
    if params.parent:  # too late for an answer, and later events may have overtaken it
        event.carries = False
        if event.kind not in _STILL_USEFUL_LATE:
            return reply(harness, name, Answer())
    if event.dialog and (params.parent or not dialogs.are_allowed(caller.daemon)):
        event.dialog.answerable = False  # no hook will wait for the decision
    given = reply(harness, name, await answer(caller, session, event))
    if event.dialog and event.dialog.answerable:
        given.dialog = event.dialog.id
    return given


class AwaitDecisionParams(HookParams):
    dialog: str


@method("harness.await_decision", waits=True)
async def await_decision(caller: Caller, params: AwaitDecisionParams) -> HookReply:
    """Wait for a person's answer to the dialog that this hook reported, or for that to close."""
    harness, payload = interface.named(params.harness), Payload.parse(params.input)
    sessions = caller.daemon.service(Sessions)
    if not (event := translate(harness, params.event or payload.text("hook_event_name"), payload)):
        return HookReply()
    if (key := f"{harness.name}:{event.session}") in sessions.records and key not in sessions.live:
        raise Refused("starting", "The daemon is still taking up its sessions.", "Call again.")
    session = sessions.live.get(key)
    decision = session and await dialogs.await_decision(session, params.dialog)
    return (
        HookReply(**dict(harness.render_decision(payload, decision))) if decision else HookReply()
    )
