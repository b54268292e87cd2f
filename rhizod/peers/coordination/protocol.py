"""The models that a guest and its home exchange.

The hosts' clocks may differ, so neither compares a time from the other with its own.
"""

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
    """A call that a guest's agent makes at the home."""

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
    """A warning for the caller of the forwarded call `id`."""

    id: CallId
    text: str = Field(max_length=4000)


class HeldLease(Model):
    lease: Lease
    left: int = Field(description="Milliseconds, from some time after the guest asked.")
    age: int
    """Milliseconds since the lease was acquired."""
    is_folder: bool


class LeaseReading(Model):
    """The leases on some resources, as the home read them.

    A later reading replaces an earlier one.
    """

    boot: str
    read_at: float
    held: dict[str, HeldLease | None]
    """By resource. None means that the resource has no lease that concerns this guest."""


class Failure(Model):
    """An error with its kind and hint, so that a guest's callers see what the home's would."""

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
    """The home's answer to a forwarded call: its result, or its failure."""

    leases: LeaseReading | None = None
    """The leases that the call granted, renewed or ended."""
    failure: Failure | None = None
    attachment: bytes = Field(default=b"", description="The result, as JSON.")


class AgentReport(Model):
    """A guest's report of its agents in one project."""

    project: Name
    agents: list[RemoteAgent] = Field(max_length=MOST_AGENTS)


class Welcome(Model):
    """The hosts and agents of a project, as the home describes them to one guest."""

    alias: Name
    """What the home calls the guest."""
    others: list[Name]
    """The names of the home's other guests."""
    agents: list[RemoteAgent]
    """The agents of the home and of its other guests."""


class News(Model):
    """What has happened at the home since a guest last asked."""

    seq: int
    events: list[dict[str, int | str]]
    leases: LeaseReading
    is_whole: bool
    """Whether `leases` is a full reading, so that any lease which it lacks has ended."""
    welcome: Welcome | None
