"""Reading and setting by hand which agent a harness session is."""

from datetime import UTC, datetime

from pydantic import Field

from rhizod.agents.caller import Caller
from rhizod.agents.seats import Seat, Seats
from rhizod.rpc.errors import Refused, did_you_mean
from rhizod.rpc.registry import Model, Params, method


class Key(Params):
    key: str = Field(pattern=r"^\S+$", max_length=200, description="`harness:id`")


class Bind(Key):
    agent: str


class Binding(Model):
    agent: str
    project: str
    updated_at: datetime

    @classmethod
    def of(cls, seat: Seat) -> "Binding":
        updated_at = datetime.fromtimestamp(int(seat.updated_at), UTC)
        return cls(agent=seat.name, project=seat.project, updated_at=updated_at)


@method("session.set")
async def bind(caller: Caller, params: Bind) -> Binding:
    """Bind a session to an agent of the caller's project."""
    agent, seats = await caller.identify(params.agent), caller.daemon.part(Seats)
    seats.bind_session(params.key, agent.name, agent.project.name)
    return Binding.of(seats.sessions[params.key])


@method("session.get")
async def look_up(caller: Caller, params: Key) -> Binding:
    """The agent that a session is bound to."""
    sessions = caller.daemon.part(Seats).sessions
    if params.key not in sessions:
        hint = f"{did_you_mean(params.key, sessions)}`rhizoctl session list` shows them."
        raise Refused("unknown_session", f"No session '{params.key}' is bound.", hint)
    return Binding.of(sessions[params.key])


@method("session.remove")
async def unbind(caller: Caller, params: Key) -> bool:
    """Drop a session's binding. Returns whether it had one."""
    return caller.daemon.part(Seats).sessions.pop(params.key, None) is not None


@method("session.list")
async def bindings(caller: Caller, params: Params) -> dict[str, Binding]:
    """Every binding on this host, by session."""
    return {key: Binding.of(seat) for key, seat in caller.daemon.part(Seats).sessions.items()}
