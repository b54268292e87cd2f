"""On whose behalf a coordination call runs: a caller, a daemon actor, or a guest's agent."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.checkout import Workplace
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project


class Holder(Protocol):
    """Whoever a coordination call acts for. A `Caller` is one.

    Code that is written against this protocol also serves a guest's agents, with no changes.
    """

    @property
    def daemon(self) -> Daemon: ...
    @property
    def guest(self) -> str | None:
        """The paired host that the call comes from, or None if it comes from this host."""

    @property
    def owner(self) -> Process | None: ...
    @property
    def process(self) -> Process | None:
        """The process that makes the call."""

    @property
    def session(self) -> str | None: ...
    @property
    def cwd(self) -> Path | None: ...
    @property
    def workplace(self) -> Workplace | None: ...

    async def project(self) -> Project: ...
    async def identify(self, given: str | None = None) -> Agent: ...
    async def agent(self, given: str | None = None) -> Agent: ...
    async def warn(self, text: str) -> None: ...


@dataclass(frozen=True)
class DaemonActor:
    """A `Holder` through which the daemon acts for one agent, whatever name a call gives."""

    daemon: Daemon
    principal: Agent
    owner: Process | None = None
    workplace: Workplace | None = None
    session: str | None = None
    guest: str | None = None
    process: None = None
    cwd: None = None

    @classmethod
    def of_daemon(cls, daemon: Daemon, project: Project) -> "DaemonActor":
        """Return an actor for the daemon itself, under the name "rhizo"."""
        return cls(daemon, Agent(project, "rhizo"))

    async def project(self) -> Project:
        return self.principal.project

    async def identify(self, given: str | None = None) -> Agent:
        return self.principal

    async def agent(self, given: str | None = None) -> Agent:
        return self.principal

    async def warn(self, text: str) -> None:
        """Drop the warning: there is no client to show it to."""


def require_home(holder: Holder, action: str) -> None:
    """Refuse a guest's call. `action` completes "A guest cannot ...", as in "purge a queue"."""
    if holder.guest:
        raise Refused("home_only", f"A guest cannot {action}.", "Do it on the project's home.")
