"""What a guest and its home say to each other. No clock's time crosses, only lengths of time."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints

from rhizod.base.names import Name
from rhizod.base.rpc.errors import Invalid, Refused, RhizoError, Unavailable
from rhizod.base.rpc.registry import Model
from rhizod.bus.leases.lease import Lease
from rhizod.core.agents.checkout import Workplace
from rhizod.core.sharing.remote_agents import RemoteAgent

MOST_AGENTS = 1000

CallId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]


class ForwardedCall(Model):
    id: CallId
    project: Name
    agent: Name
    method: str = Field(max_length=64)
    in_session: bool
    workplace: Workplace | None
    attachment: bytes = Field(description="The parameters, as JSON.")


class CancelCallParams(Model):
    id: CallId


class Notice(Model):
    id: CallId
    text: str = Field(max_length=4000)


class HeldLease(Model):
    lease: Lease
    left: int = Field(description="Milliseconds, from some time after the guest asked.")
    age: int
    is_folder: bool


class LeaseReading(Model):
    """Some resources as the home read them. Of two readings, the later stands."""

    boot: str
    read_at: float
    held: dict[str, HeldLease | None]


class Failure(Model):
    """An error in full, since a guest's callers get the same as the home's."""

    number: int
    code: Annotated[str, StringConstraints(pattern=r"^[a-z_]{1,40}$")]
    message: str
    hint: str
    details: dict[str, Any]

    @classmethod
    def of(cls, error: RhizoError) -> "Failure":
        return cls(number=error.number, **vars(error))

    def error(self) -> RhizoError:
        kind = {Invalid.number: Invalid, Unavailable.number: Unavailable}.get(self.number, Refused)
        error = kind(self.code, self.message, self.hint)
        error.details = {key: self.details[key] for key in self.details.keys() & {"holder", "rev"}}
        return error


class CallOutcome(Model):
    leases: LeaseReading | None = None
    """Those that the call granted, renewed or ended."""
    failure: Failure | None = None
    attachment: bytes = Field(default=b"", description="The result, as JSON.")


class Agents(Model):
    project: Name
    agents: list[RemoteAgent] = Field(max_length=MOST_AGENTS)


class Welcome(Model):
    alias: Name
    """What the home calls the guest."""
    others: list[Name]
    agents: list[RemoteAgent]
    """The home's, and its other guests'."""


class News(Model):
    seq: int
    events: list[dict[str, int | str]]
    leases: LeaseReading
    is_whole: bool
    """Then no other lease is held."""
    welcome: Welcome | None
