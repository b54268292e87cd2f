"""Who is on the other end of a connection: their settings, project, name and owner."""

import getpass
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import ConfigDict, Field

from rhizod import names
from rhizod.agents import naming, roster
from rhizod.agents.presence import Presence
from rhizod.agents.process import Process
from rhizod.agents.roster import Agent, Card
from rhizod.agents.seats import Seat, Seats
from rhizod.config.cascade import Cascade, Config
from rhizod.config.settings import Settings
from rhizod.daemon.projects import Projects
from rhizod.daemon.runtime import Daemon
from rhizod.repository import Repository
from rhizod.rpc.connection import Connection
from rhizod.rpc.errors import Invalid, Refused
from rhizod.rpc.registry import Params
from rhizod.store.project import Project

T = TypeVar("T")

# Each harness enters its own, with its name.
SESSION_VARIABLES: dict[str, str] = {}
OWNER_VARIABLES: dict[str, str] = {}
RESERVED_NAMES = ("all", "rhizo")


class Hello(Params):
    # A newer client must be able to greet an older daemon, if only to replace it.
    model_config = ConfigDict(extra="ignore")

    protocol: int = 1
    agent: str | None = None
    project: str | None = None
    session_id: str | None = Field(None, description="The harness session, as `harness:id`.")
    cwd: str | None = Field(None, pattern=r"^/[^\x00]*$", max_length=4096)
    settings: dict[str, Any] = Field({}, description="Config keys, `profile` and `config`.")
    env: dict[str, str] = Field({}, description="`RHIZO_*` and harness variables.")
    pid: int | None = Field(None, description="The client's pid as it sees it.")
    terminal: int | None = Field(None, description="The pid of the terminal's session leader.")
    notices: bool = Field(False, description="Send warnings and progress as `notice`.")


class Acting(Params):
    agent: str | None = Field(None, description="The name to act under, if not the caller's own.")


class Caller:
    def __init__(self, daemon: Daemon, connection: Connection, hello: Hello | None = None) -> None:
        self.daemon = daemon
        self.connection = connection
        self.hello = hello or Hello.model_construct()
        self.greeted = False
        self.on_close = ExitStack()
        self._parts: dict[Callable[[Caller], Any], Any] = {}
        self._projects: dict[str, Project] = {}

    def part(self, kind: Callable[["Caller"], T]) -> T:
        """A feature's own state for this connection: the one `kind(caller)`, made on first use."""
        if kind not in self._parts:
            self._parts[kind] = kind(self)
        return cast("T", self._parts[kind])

    async def warn(self, text: str) -> None:
        if self.hello.notices:
            await self.connection.notify("notice", {"text": text})

    @cached_property
    def cwd(self) -> Path | None:
        return Path(self.hello.cwd) if self.hello.cwd else None

    @cached_property
    def repository(self) -> Repository | None:
        return Repository.around(self.cwd) if self.cwd else None

    @cached_property
    def cascade(self) -> Cascade:
        hello = self.hello
        named = {
            "agent_name": hello.agent,
            "project": hello.project,
            "session_id": hello.session_id,
        }
        flags = hello.settings | {key: value for key, value in named.items() if value}
        return Cascade(self.daemon.home, self.cwd, hello.env, flags)

    @cached_property
    def config(self) -> Config:
        return self.cascade.resolve(self.daemon.trust)

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @cached_property
    def session(self) -> str | None:
        """The harness session that the caller runs in, as `harness:id`."""
        env, seats = self.hello.env, self.daemon.part(Seats).sessions
        found = [f"{kind}:{env[name]}" for name, kind in SESSION_VARIABLES.items() if env.get(name)]
        # A harness that was started from another's shell has both ids, and its own is the newer.
        newest = max(
            found, key=lambda key: seats[key].updated_at if key in seats else 0, default=None
        )
        return self.settings.session_id or newest

    @property
    def harness(self) -> str:
        kind, colon, _ = (self.session or "").partition(":")
        return names.slug(kind) if colon else ""

    @cached_property
    def terminal(self) -> Process | None:
        return self._process(self.hello.terminal, "The terminal's shell")

    @cached_property
    def owner(self) -> Process | None:
        """The process whose life is this caller's life."""
        own = [name for name, kind in OWNER_VARIABLES.items() if self.harness in ("", kind)]
        for variable in ("RHIZO_OWNER_PID", *own):
            if text := self.hello.env.get(variable, "").strip():
                if not text.isdecimal() or len(text) > 9:
                    raise Invalid("bad_owner", f"{variable} is not a pid.", "Correct or unset it.")
                return self._process(int(text), f"The owner named by {variable}")
        return self.terminal

    @property
    def seat(self) -> Seat | None:
        """What was opened in this session or, outside a session, in this terminal."""
        seats = self.daemon.part(Seats)
        if self.session:
            return seats.sessions.get(self.session)
        place = self.terminal or self.owner
        return seats.terminals.get(place.key) if place else None

    @property
    def project_name(self) -> str:
        if self.settings.project:
            return names.normalise(self.settings.project, "project", self.settings.max_name_length)
        if seat := self.seat:
            return seat.project
        return names.slug(self.repository.name) if self.repository else "default"

    async def project(self) -> Project:
        if (name := self.project_name) not in self._projects:
            self._projects[name] = await self.daemon.part(Projects).open(name, self.settings)
        return self._projects[name]

    def chosen_name(self, given: str | None = None) -> str | None:
        """The name that somebody chose for this caller, if anybody did."""
        if explicit := given or self.cascade.flags.get("agent_name"):
            return str(explicit)
        bound = seat.name if (seat := self.seat) else None
        return bound if self.session else self.settings.agent_name or bound

    async def identify(self, given: str | None = None) -> Agent:
        """The agent that is meant, without registering it."""
        project = await self.project()
        name = self.chosen_name(given)
        if not name and self.session:
            name = await self._name_session(project, self.session)
        elif not name:
            user = names.slug(getpass.getuser())
            name = f"{user}-{self.terminal.pid}" if self.terminal else user
        if (name := project.normalise(name, "agent")) in RESERVED_NAMES:
            raise Invalid("invalid_name", f"The name '{name}' is reserved.", "Choose another.")
        return Agent(project, name)

    async def agent(self, given: str | None = None) -> Agent:
        """The agent that is acting. It is registered on first use."""
        agent = await self.identify(given)
        seat, presence = self.seat, self.daemon.part(Presence)
        session = self.session if seat and seat.name == agent.name else None
        if not presence.is_current(agent, self.owner, session):
            if self.owner and not self.owner.is_alive:  # a helper must not revive its harness
                raise owner_gone(f"This caller's owner (pid {self.owner.pid})")
            card = self.card(agent.project, [])
            if not await presence.arrive(agent, card, self.owner, session, opens=False):
                await self.warn_of_other_remotes(agent.project)
        return agent

    def card(self, project: Project, tags: list[str]) -> Card:
        return Card(
            tags=sorted({project.name, *tags}),
            host=self.settings.hostname,
            harness=self.harness,
            branch=self.repository.branch if self.repository else "",
            remote=self.repository.remote if self.repository else "",
        )

    async def warn_of_other_remotes(self, project: Project) -> None:
        if self.settings.project or not (ours := self.repository and self.repository.remote):
            return
        if others := {entry.card.remote for entry in await roster.entries(project)} - {ours, ""}:
            await self.warn(
                f"Project '{project.name}' is also used by {min(others)}, and this is {ours}. "
                "To keep them apart, set `project` in .rhizo.toml."
            )

    async def _name_session(self, project: Project, session: str) -> str:
        seats = self.daemon.part(Seats)
        async with self.daemon.part(Presence).lock(session):
            if session not in seats.sessions:
                if proposal := self.settings.agent_name:
                    name = await naming.proposed(project, project.normalise(proposal, "agent"))
                else:
                    name = await naming.codename(project, self.harness or "agent")
                seats.bind_session(session, name, project.name)
            return seats.sessions[session].name

    def _process(self, pid: int | None, role: str) -> Process | None:
        in_another_namespace = self.hello.pid not in (None, self.connection.pid)
        if not pid or in_another_namespace:
            return None
        if process := Process.find(pid):
            return process
        raise owner_gone(f"{role} (pid {pid})")


def owner_gone(who: str) -> Refused:
    hint = "Run the command again from a live terminal or session."
    return Refused("owner_gone", f"{who} has ended.", hint)
