"""Harnesses with a plugin of ours, which holds a connection and speaks in events."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, WeakSet

import trio
from pydantic import Field

from rhizod.agents.caller import Caller
from rhizod.agents.process import Process
from rhizod.daemon.runtime import Daemon
from rhizod.harnesses import hooks, interface, owners
from rhizod.harnesses.events import Answer, Event
from rhizod.harnesses.interface import Harness, Unwakeable
from rhizod.harnesses.parcels import Parcel, Underway
from rhizod.harnesses.session import Session
from rhizod.harnesses.sessions import Sessions
from rhizod.rpc.registry import Params, method

PATIENCE = 20


@dataclass
class _Wake:
    answered: trio.Event = field(default_factory=trio.Event)
    error: str | None = None


class Relays:
    def __init__(self, daemon: Daemon) -> None:
        self.callers: WeakKeyDictionary[Session, Caller] = WeakKeyDictionary()
        self.hosts: WeakSet[Caller] = WeakSet()
        self.wakes: dict[str, _Wake] = {}

    def attach(self, session: Session, caller: Caller) -> None:
        def detach() -> None:
            if self.callers.get(session) is caller:
                del self.callers[session]

        if self.callers.get(session) is not caller:
            self.callers[session] = caller
            caller.on_close.callback(detach)
            session.stir()

    async def tell(self, session: Session, what: str, **params: str) -> None:
        if not (caller := self.callers.get(session)):
            reason = f"The Rhizo plugin in {session.harness.title} is not connected."
            raise Unwakeable(reason, session.harness.how_to_reinstall)
        await caller.connection.notify(what, {"session": session.id, **params})


class Relayed(Harness):
    wakes = True

    async def wake(self, session: Session, parcel: Parcel) -> None:
        relays = session.daemon.part(Relays)
        wake = relays.wakes[parcel.id] = _Wake()
        try:
            await relays.tell(session, "harness.wake", parcel=parcel.id, text=parcel.text)
            with trio.move_on_after(PATIENCE):
                await wake.answered.wait()
        finally:
            del relays.wakes[parcel.id]
        if not wake.answered.is_set():
            parcel.abandon()
            raise Unwakeable(f"The Rhizo plugin in {self.title} did not answer.")
        if wake.error:
            raise Unwakeable(wake.error)

    async def interrupt(self, session: Session) -> None:
        await session.daemon.part(Relays).tell(session, "harness.interrupt")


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

    def find_owner() -> Process | None:
        return owners.named_in(env, harness) or Process.find(caller.connection.pid)

    relays = caller.daemon.part(Relays)
    if not params.guest:
        relays.hosts.add(caller)
    session = caller.daemon.part(Sessions).live.get(f"{harness.name}:{event.session}")
    if not (params.guest and session and relays.callers.get(session) in relays.hosts):
        session = await hooks.session_for(as_greeted, harness, event, find_owner)
        if session:
            relays.attach(session, caller)
    given = await hooks.answer(caller, session, event)
    return Reported(**dict(given), agent=session.agent.name if session else None)


class Confirm(Params):
    parcel: str
    error: str | None = Field(None, max_length=500, description="Why the model did not get it.")


@method("harness.confirm", ordered=True)
async def confirm(caller: Caller, params: Confirm) -> bool:
    """Say that a parcel was handed over, or give it back. False if it is no longer awaited."""
    if not (parcel := caller.daemon.part(Underway).get(params.parcel)):
        return False
    await (parcel.give_back() if params.error else parcel.confirm())
    if wake := caller.daemon.part(Relays).wakes.get(params.parcel):
        wake.error = params.error
        wake.answered.set()
    return True
