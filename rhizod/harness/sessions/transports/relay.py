"""Harnesses with a plugin of ours, which holds a connection and speaks in events."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakSet

from pydantic import Field

from rhizod.base.rpc.registry import Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.process import Process
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions import interface, owners
from rhizod.harness.sessions.delivery.context_batches import Slot, Underway
from rhizod.harness.sessions.events import Answer, Event
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session
from rhizod.harness.sessions.transports import hooks

START_SCREEN = "window-"
"""What begins the id of a window that has no session yet."""


class Owning(WeakSet[Caller]):
    """The connections of processes in which sessions live, as opposed to their guests."""

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()


def _attach(session: Session, caller: Caller) -> None:
    if caller not in session.plugins:
        caller.on_close.callback(_detach, session, caller)
        session.retry_wake()
    _detach(session, caller)
    session.plugins.append(caller)
    # The last is woken. A guest may finish attaching after the window that it raced.
    session.plugins.sort(key=session.daemon.service(Owning).__contains__)


def _detach(session: Session, caller: Caller) -> None:
    session.plugins = [each for each in session.plugins if each is not caller]


@asynccontextmanager
async def _leaving_start_screen(daemon: Daemon, harness: str, event: Event) -> AsyncIterator[None]:
    """A start screen has no model, so mail on its way there is new to the session that follows."""
    former = daemon.service(Sessions).live.get(f"{harness}:{event.replaces}")
    if not (former and former.id.startswith(START_SCREEN)):
        yield
        return
    async with former.lock:  # or the next wake could take the mail again
        if parcel := former.service(Slot).parcel:
            await parcel.answer("The window is opening a session.")
        yield


class Report(Params):
    harness: str
    event: Event
    env: dict[str, str] = Field({}, description="`RHIZO_*` variables, in place of a `hello`.")
    guest: bool = Field(
        False,
        description="The session belongs to another connection, if one has reported it, as when "
        "a shared service speaks of a window.",
    )


class Reported(Answer):
    agent: str | None


@method("harness.event", ordered=True)
async def report(caller: Caller, params: Report) -> Reported:
    """Report an event of a session that lives in the calling process.

    From then on this connection gets the notifications `harness.wake {session, parcel, text}`,
    to start a turn and then `harness.confirm`, and `harness.interrupt {session}`.
    """
    harness, event = interface.named(params.harness), params.event
    env = caller.hello.env | params.env
    as_greeted = Caller(
        caller.daemon, caller.connection, caller.hello.model_copy(update={"env": env})
    )
    process = owners.named_in(env, harness) or Process.find(caller.connection.pid)
    owning = caller.daemon.service(Owning)
    if not params.guest:
        owning.add(caller)
    session = caller.daemon.service(Sessions).live.get(f"{harness.name}:{event.session}")
    if params.guest and not session and event.kind == "turn_start" and not event.subagent:
        shown = caller.daemon.service(Sessions).in_process(harness, process)
        if shown and shown.id.startswith(START_SCREEN):  # whose window has yet to say so
            event.replaces = shown.id
    if params.guest and session and session.plugin in owning:
        if process and process not in session.processes:  # a service, unless it is a visitor
            event.subagent |= harness.has_script_argument(owners.arguments_of(process))
    else:
        if session and event.kind == "session_end":
            _detach(session, caller)
        async with _leaving_start_screen(caller.daemon, harness.name, event):
            session = await hooks.session_for(
                as_greeted, harness, event, process, guest=params.guest
            )
        if session and not session.processes.is_visitor(process):
            _attach(session, caller)
    given = await hooks.answer(caller, session, event)
    return Reported(**dict(given), agent=session.agent.name if session else None)


class Confirm(Params):
    parcel: str
    error: str | None = Field(None, max_length=500, description="Why the model did not get it.")


@method("harness.confirm", ordered=True)
async def confirm(caller: Caller, params: Confirm) -> bool:
    """Say that a parcel was handed over, or give it back. False if it is no longer awaited."""
    if not (parcel := caller.daemon.service(Underway).get(params.parcel)):
        return False
    await parcel.answer(params.error)
    return True
