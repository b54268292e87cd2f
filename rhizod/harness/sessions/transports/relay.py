"""The methods for Rhizo's plugins, which keep a connection open and send `Event`s themselves."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakSet

from pydantic import Field

from rhizod.base.rpc.registry import Params, method
from rhizod.core.agents import ancestry
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.process import Process
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions import interface, owners
from rhizod.harness.sessions.delivery.context_batches import BatchSlot, OpenBatches
from rhizod.harness.sessions.events import Answer, Event
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session
from rhizod.harness.sessions.transports import hooks

START_SCREEN = "window-"
"""The prefix of the placeholder session id of a window that has no session yet."""


class OwnerConnections(WeakSet[Caller]):
    """The plugin connections of processes that own sessions, as opposed to `guest` connections."""

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()


def _attach(session: Session, caller: Caller) -> None:
    if caller not in session.plugins:
        caller.on_close.callback(_detach, session, caller)
        session.retry_wake()
    _detach(session, caller)
    session.plugins.append(caller)
    # Wakes go to the last plugin, so owners sort after guests, which may attach later.
    session.plugins.sort(key=session.daemon.service(OwnerConnections).__contains__)


def _detach(session: Session, caller: Caller) -> None:
    session.plugins = [each for each in session.plugins if each is not caller]


@asynccontextmanager
async def _leaving_start_screen(daemon: Daemon, harness: str, event: Event) -> AsyncIterator[None]:
    """Give back a start screen's open batch, if this event's session replaces that screen.

    A start screen has no model, so the next session must get the mail as new, not as redelivered.
    """
    former = daemon.service(Sessions).live.get(f"{harness}:{event.replaces}")
    if not (former and former.id.startswith(START_SCREEN)):
        yield
        return
    async with former.lock:  # otherwise the next wake could take the mail again
        if batch := former.service(BatchSlot).batch:
            await batch.answer("The window is opening a session.")
        yield


class ReportEventParams(Params):
    harness: str
    event: Event
    env: dict[str, str] = Field({}, description="`RHIZO_*` variables, in place of a `hello`.")
    guest: bool = Field(
        False,
        description="The session belongs to another connection, if one has reported it, as when "
        "a shared service speaks of a window.",
    )


class ReportEventResult(Answer):
    agent: str | None


@method("harness.event", ordered=True)
async def report(caller: Caller, params: ReportEventParams) -> ReportEventResult:
    """Report an event of a session that lives in the calling process.

    From then on this connection gets the notifications `harness.wake {session, parcel, text}`,
    to start a turn and then `harness.confirm`, and `harness.interrupt {session}`.
    """
    harness, event = interface.named(params.harness), params.event
    env = caller.hello.env | params.env
    with_env = Caller(
        caller.daemon, caller.connection, caller.hello.model_copy(update={"env": env})
    )
    process = owners.named_in(env, harness) or Process.find(caller.connection.pid)
    owner_connections = caller.daemon.service(OwnerConnections)
    if not params.guest:
        owner_connections.add(caller)
    session = caller.daemon.service(Sessions).live.get(f"{harness.name}:{event.session}")
    if params.guest and not session and event.kind == "said" and not event.text:
        return ReportEventResult(agent=None)  # a late count of tokens must not bring it back
    if params.guest and not session and event.kind == "turn_start" and not event.subagent:
        shown = caller.daemon.service(Sessions).in_process(harness, process)
        if shown and shown.id.startswith(START_SCREEN):  # the window has not reported it yet
            event.replaces = shown.id
    if (
        params.guest
        and session
        and (session.plugin in owner_connections or _serves_window(process, session))
    ):
        if process and process not in session.processes:  # a shared service, or a scripted run
            event.subagent |= harness.has_script_argument(owners.arguments_of(process))
    else:
        if session and event.kind == "session_end":
            _detach(session, caller)
        async with _leaving_start_screen(caller.daemon, harness.name, event):
            session = await hooks.session_for(with_env, harness, event, process, guest=params.guest)
        if session and not session.processes.is_visitor(process):
            _attach(session, caller)
    given = await hooks.answer(caller, session, event)
    return ReportEventResult(**dict(given), agent=session.agent.name if session else None)


def _serves_window(process: Process | None, session: Session) -> bool:
    """Whether the session's window has started a process, which may reconnect before it does."""
    if not (process and (window := session.owner)) or window == process:
        return False
    return window in ancestry.iter_lineage(process.pid)


class ConfirmBatchParams(Params):
    parcel: str
    error: str | None = Field(None, max_length=500, description="Why the model did not get it.")


@method("harness.confirm", ordered=True)
async def confirm(caller: Caller, params: ConfirmBatchParams) -> bool:
    """Say that a `parcel` of text reached the model, or give it back. False if not awaited."""
    if not (batch := caller.daemon.service(OpenBatches).get(params.parcel)):
        return False
    await batch.answer(params.error)
    return True
