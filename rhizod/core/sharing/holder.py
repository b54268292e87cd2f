"""For whom coordination acts: a caller, the daemon on an agent's behalf, or a guest's agent."""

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
    """A `Caller` is one. What is written against this works on a guest with no more code."""

    @property
    def daemon(self) -> Daemon: ...
    @property
    def guest(self) -> str | None:
        """The paired host that it acts from, if it is not on this one."""

    @property
    def owner(self) -> Process | None: ...
    @property
    def process(self) -> Process | None:
        """The one that makes the call."""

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
    """Acts for one agent, whatever name a call gives."""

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
        return cls(daemon, Agent(project, "rhizo"))

    async def project(self) -> Project:
        return self.principal.project

    async def identify(self, given: str | None = None) -> Agent:
        return self.principal

    async def agent(self, given: str | None = None) -> Agent:
        return self.principal

    async def warn(self, text: str) -> None:
        """Nobody is there to hear it."""


def require_home(holder: Holder, action: str) -> None:
    """`action` completes "A guest cannot ...", as in "purge a queue"."""
    if holder.guest:
        raise Refused("home_only", f"A guest cannot {action}.", "Do it on the project's home.")
