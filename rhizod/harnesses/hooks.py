"""The methods behind `rhizo-hook`: a harness's own JSON in, and its own JSON out."""

from collections.abc import Callable

from pydantic import Field, ValidationError

from rhizod.agents.caller import Caller
from rhizod.agents.process import Process
from rhizod.daemon.runtime import Daemon
from rhizod.harnesses import interface, owners, turns
from rhizod.harnesses.events import Answer, Event, Output
from rhizod.harnesses.interface import Harness, Payload
from rhizod.harnesses.parcels import Parcel, Underway
from rhizod.harnesses.session import Session
from rhizod.harnesses.sessions import Sessions
from rhizod.rpc.registry import Params, method


class Reply(Output):
    parcel: str | None = Field(
        default=None, description="If set, `harness.confirm` it once written out."
    )


class Carried(set[Parcel]):
    """Parcels that a connection was given. What it has not confirmed when it ends goes back."""

    def __init__(self, caller: Caller) -> None:
        super().__init__()
        caller.on_close.callback(self._abandon)

    def take_on(self, parcel: Parcel) -> None:
        self.difference_update([each for each in self if not each.is_open])
        self.add(parcel)

    def _abandon(self) -> None:
        for parcel in self:
            parcel.abandon()


async def session_for(
    caller: Caller, harness: Harness, event: Event, find_owner: Callable[[], Process | None]
) -> Session | None:
    """An event's session, registered now if need be."""
    sessions = caller.daemon.part(Sessions)
    if event.kind == "session_end":
        sessions.restore(await caller.project())
        return sessions.live.get(f"{harness.name}:{event.session}")
    return sessions.registered(harness, event) or await sessions.admit(
        harness, event, caller, find_owner()
    )


async def answer(caller: Caller, session: Session | None, event: Event) -> Answer:
    given = await turns.handle(session, event) if session else Answer()
    if session and given.parcel and session.parcel:
        caller.part(Carried).take_on(session.parcel)
    return given


def translate(harness: Harness, name: str, payload: Payload) -> Event | None:
    try:
        return harness.translate(name, payload)
    except ValidationError:
        return None


def reply(harness: Harness, name: str, given: Answer) -> Reply:
    return Reply(**dict(harness.render(name, given)), parcel=given.parcel)


class Hook(Params):
    harness: str
    event: str = Field(default="", description="For a harness whose input does not name it.")
    input: str = Field(description="What the harness wrote to the hook.")
    parent: int | None = Field(
        None, description="For a hook that had to start the daemon, and is over: its parent's pid."
    )


@method("harness.hook", ordered=True)
async def hook(caller: Caller, params: Hook) -> Reply:
    """Answer one hook. Input that makes no sense gets the answer that changes nothing."""
    harness, payload = interface.named(params.harness), Payload.parse(params.input)
    name = params.event or payload.text("hook_event_name")
    if not (event := translate(harness, name, payload)):
        return reply(harness, name, Answer())

    def find_owner() -> Process | None:
        return owners.named_in(caller.hello.env, harness) or (
            owners.at_or_above(params.parent)
            if params.parent
            else owners.above(caller.connection.pid)
        )

    session = await session_for(caller, harness, event, find_owner)
    if params.parent:  # too late for an answer, and later events may have overtaken it
        event.carries = False
        if event.kind not in ("session_start", "turn_end", "interrupted", "session_end"):
            return reply(harness, name, Answer())
    return reply(harness, name, await answer(caller, session, event))


async def confirm(daemon: Daemon, parcel_id: str) -> bool:
    if parcel := daemon.part(Underway).get(parcel_id):
        await parcel.confirm()
    return parcel is not None
