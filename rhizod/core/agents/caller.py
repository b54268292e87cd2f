"""The client on one connection: its settings, project, agent name and owner process."""

import getpass
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import trio
from pydantic import ConfigDict, Field

from rhizod.base import names
from rhizod.base.progress import ProgressFollower
from rhizod.base.repository import Repository
from rhizod.base.rpc.connection import Connection
from rhizod.base.rpc.errors import Invalid, Refused, RhizoError
from rhizod.base.rpc.registry import Params
from rhizod.core.agents import free_names, person, roster
from rhizod.core.agents.bindings import Binding, Bindings
from rhizod.core.agents.checkout import Checkout, Workplace
from rhizod.core.agents.folder_context import FolderContext
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.process import Process
from rhizod.core.agents.repositories import Repositories
from rhizod.core.agents.roster import Agent, Card
from rhizod.core.config.cascade import LOCAL, WORKSPACE, Cascade, Config
from rhizod.core.config.settings import Settings
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project

T = TypeVar("T")

# Harness names, by the variable that holds a session id or an owner's pid. Adapters fill these in.
SESSION_VARIABLES: dict[str, str] = {}
OWNER_VARIABLES: dict[str, str] = {}
RESERVED_NAMES = ("all", "rhizo")


class Hello(Params):
    """What a client says about itself in its first call."""

    # A newer client must be able to greet an older daemon, if only to replace it.
    model_config = ConfigDict(extra="ignore")

    protocol: int = 1
    agent: str | None = None
    project: str | None = None
    session_id: str | None = Field(None, description="The harness session, as `harness:id`.")
    cwd: str | None = Field(None, pattern=r"^/[^\x00]*$", max_length=4096)
    cwd_errno: int | None = Field(None, description="Why the client cannot tell its `cwd`.")
    settings: dict[str, Any] = Field({}, description="Config keys, `profile` and `config`.")
    env: dict[str, str] = Field({}, description="`RHIZO_*` and harness variables.")
    pid: int | None = Field(None, description="The client's pid as it sees it.")
    terminal: int | None = Field(None, description="The pid of the terminal's session leader.")
    notices: bool = Field(False, description="Send warnings and progress as `notice`.")
    progress: bool = Field(False, description="Send the slow steps of a call as `progress`.")

    @property
    def named_agent(self) -> object:
        return self.agent or self.settings.get("agent_name")


class AgentParams(Params):
    """Base of the params of methods that can act under another agent's name."""

    agent: str | None = Field(None, description="The name to act under, if not the caller's own.")


class Caller:
    """The context of one connection, which every RPC method is given.

    It works out settings, project and identity on demand, from `hello` and the caller's folder.
    """

    guest = None
    chooses_variables = True
    """The author of a call can also set its variables and flags, as in a shell."""

    def __init__(self, daemon: Daemon, connection: Connection, hello: Hello | None = None) -> None:
        self.daemon = daemon
        self.connection = connection
        self.hello = hello or Hello.model_construct()
        self.greeted = False
        self.on_close = ExitStack()
        self._services: dict[Callable[[Caller], Any], Any] = {}
        self._projects: dict[str, Project] = {}
        self._folder_context: FolderContext | RhizoError | None = None
        self._hung_until = 0.0
        self._ignores_untrusted = False

    def service(self, kind: Callable[["Caller"], T]) -> T:
        """Return a feature's state for this connection: `kind(caller)`, made on first use."""
        if kind not in self._services:
            self._services[kind] = kind(self)
        return cast("T", self._services[kind])

    async def warn(self, text: str) -> None:
        if self.hello.notices:
            await self.connection.notify("notice", {"text": text})

    @cached_property
    def follower(self) -> ProgressFollower:
        """What sends this client `progress`, once `hello` has asked for that."""
        notify = self.connection.notify_if_waiting
        return ProgressFollower(lambda steps: notify("progress", {"steps": steps}))

    def following(self, *subjects: Hashable, label: str = "") -> AbstractContextManager[None]:
        """Show the client the steps about `subjects` while the block runs.

        A harness session is shown none, since every line would go into its model's context.
        """
        if not self.hello.progress or self.session:
            return nullcontext()
        return self.follower.following(*subjects, label=label)

    def request_scope(self, params: Params) -> str:
        """Return a string that keeps this caller's request ids apart from other callers'.

        It is the first thing in the params or in `hello` that identifies the caller. Nothing is
        looked up, so the result stays the same when the call itself binds a name.
        """
        hello, env = self.hello, self.hello.env

        def setting(key: str) -> object:
            return hello.settings.get(key) or env.get(f"RHIZO_{key.upper()}")

        if name := (isinstance(params, AgentParams) and params.agent) or hello.named_agent:
            return ascii(name)
        session = hello.session_id or setting("session_id")
        sessions = sorted(env[variable] for variable in SESSION_VARIABLES if env.get(variable))
        place = [hello.terminal, setting("owner_pid"), setting("profile"), setting("config")]
        return ascii(session or sessions or setting("agent_name") or place)

    async def read_folder(self, *instead: str | None) -> None:
        """Read the config and checkout of the caller's folder, unless they are read already.

        If the folder is gone, the caller moves to the first of `instead` that exists. A session
        that has lost its worktree falls back on the main worktree.
        """
        if (
            isinstance(self._folder_context, FolderContext)
            and not self._folder_context.config.refusal
        ):
            return
        if isinstance(self._folder_context, RhizoError) and trio.current_time() < self._hung_until:
            raise self._folder_context
        await self._read_folder_context()
        if self._is_folder_gone:
            binding = self._bindings.sessions.get(self.hello.session_id or "")
            homes = (
                self.daemon.service(Repositories).worktrees_of(binding.project) if binding else []
            )
            for folder in filter(None, (*instead, *homes)):
                if self._is_folder_gone:
                    self.hello = self.hello.model_copy(update={"cwd": folder})
                    await self._read_folder_context()
        if self._is_folder_gone and self.cwd and self.in_another_namespace:  # as in a container
            self._folder_context = FolderContext.without_folder(self.cascade, self.daemon.trust)
        if isinstance(self._folder_context, RhizoError):
            raise self._folder_context

    async def reread_folder(self) -> None:
        """Read the caller's folder afresh, as is needed after a change of trust."""
        self._folder_context = None
        await self.read_folder()

    async def _read_folder_context(self) -> None:
        try:
            trust, cwd_errno = self.daemon.trust, self.hello.cwd_errno
            self._folder_context = await FolderContext.read(self.cascade, trust, cwd_errno)
        except RhizoError as error:
            self._folder_context = error
            if error.code == "folder_hangs":  # the call after `hello` need not wait as long again
                self._hung_until = trio.current_time() + 1

    @property
    def _is_folder_gone(self) -> bool:
        return (
            isinstance(self._folder_context, RhizoError)
            and self._folder_context.code == "folder_gone"
        )

    @property
    def has_read_folder(self) -> bool:
        return self._folder_context is not None

    @property
    def folder_context(self) -> FolderContext:
        """The config and checkout of the caller's folder. Raises if reading them failed."""
        if self._folder_context is None:  # no `hello` came first
            checkout = Checkout.around(self.cwd) if self.cwd else None
            self._folder_context = FolderContext(self.cascade.resolve(self.daemon.trust), checkout)
        if isinstance(self._folder_context, RhizoError):
            raise self._folder_context
        return self._folder_context

    @property
    def cwd(self) -> Path | None:
        return Path(self.hello.cwd) if self.hello.cwd else None

    @property
    def repository(self) -> Repository | None:
        return checkout.repository if (checkout := self.folder_context.checkout) else None

    @property
    def workplace(self) -> Workplace | None:
        return checkout.workplace if (checkout := self.folder_context.checkout) else None

    @cached_property
    def process(self) -> Process | None:
        return Process.find(self.connection.pid)

    @property
    def cascade(self) -> Cascade:
        hello = self.hello
        named = {
            "agent_name": hello.agent,
            "project": hello.project,
            "session_id": hello.session_id,
        }
        flags = hello.settings | {key: value for key, value in named.items() if value}
        return Cascade(self.daemon.home, self.cwd, hello.env, flags)

    def ignore_untrusted_settings(self) -> None:
        """Skip untrusted workspace settings, as a session does, instead of refusing the call."""
        self._ignores_untrusted = True

    @property
    def config(self) -> Config:
        """The caller's config. Outside a session, bad or untrusted workspace files raise."""
        config = self.folder_context.config
        if config.refusal and not self._ignores_untrusted:
            in_session = any(map(self.hello.env.get, SESSION_VARIABLES))
            if not (in_session or config.settings.session_id):
                raise config.refusal
        return config

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @cached_property
    def session(self) -> str | None:
        """The harness session that the caller runs in, as `harness:id`."""
        env, bindings = self.hello.env, self._bindings.sessions
        found = [f"{kind}:{env[name]}" for name, kind in SESSION_VARIABLES.items() if env.get(name)]
        # A harness that was started from another's shell has both ids, and its own is the newer.
        newest = max(
            found, key=lambda key: bindings[key].updated_at if key in bindings else 0, default=None
        )
        return self.settings.session_id or newest

    @property
    def harness(self) -> str:
        kind, colon, _ = (self.session or "").partition(":")
        return names.slug(kind) if colon else ""

    @cached_property
    def terminal(self) -> Process | None:
        """The shell of the caller's terminal.

        A client that leads its own terminal session counts only if Rhizo knew the process before,
        as when a shell has `exec`ed its last command.
        """
        shell = self._process(self.hello.terminal, "The terminal's shell")
        if not shell or shell.pid != self.connection.pid:
            return shell
        has_opened = shell.key in self._bindings.terminals
        return shell if has_opened or self.daemon.service(Presence).is_owner(shell) else None

    @cached_property
    def owner(self) -> Process | None:
        """The process that the caller's agent lives and dies with: its harness or its shell."""
        own = [name for name, kind in OWNER_VARIABLES.items() if self.harness in ("", kind)]
        for variable in ("RHIZO_OWNER_PID", *own):
            if text := self.hello.env.get(variable, "").strip():
                if not text.isdecimal() or len(text) > 9:
                    raise Invalid("bad_owner", f"{variable} is not a pid.", "Correct or unset it.")
                return self._process(int(text), f"The owner named by {variable}")
        return self.terminal

    @cached_property
    def _bindings(self) -> Bindings:
        return self.daemon.service(Bindings)

    @property
    def binding(self) -> Binding | None:
        """The binding of the caller's session or, outside a session, of its terminal."""
        if self.session:
            return self._bindings.sessions.get(self.session)
        place = self.terminal or self.owner
        return self._bindings.terminals.get(place.key) if place else None

    @property
    def project_name(self) -> str:
        settings = self.settings
        if settings.project:
            return names.normalise(settings.project, "project", settings.max_name_length)
        if binding := self.binding:
            return binding.project
        if checkout := self.folder_context.checkout:
            return self.daemon.service(Repositories).project_name(checkout, settings)
        return "default"

    async def project(self) -> Project:
        if self._projects and (project := self._projects.get(self.project_name)):
            return project
        await self._open_project()
        return self._projects[self.project_name]

    async def claim_folder_name(self) -> None:
        """Settle `project_name`, if it comes from a repository name that others may share."""
        await self.read_folder()
        checkout, binding = self.folder_context.checkout, self.binding
        if checkout and not self.settings.project:
            repositories = self.daemon.service(Repositories)
            plain = names.slug(checkout.name)
            if not binding or binding.project.startswith(plain):
                await repositories.claim(checkout, self.settings)

    async def _open_project(self) -> None:
        await self.claim_folder_name()
        for caution in self.settings_left_out:
            await self.warn(caution)
        while (name := self.project_name) not in self._projects:
            project = await self.daemon.service(Projects).open(name, self.settings)
            if (checkout := self.folder_context.checkout) and self._belongs_to_checkout(
                checkout, project
            ):
                self.daemon.service(Repositories).add_project(checkout, project)
            self._projects[name] = project

    def _belongs_to_checkout(self, checkout: Checkout, project: Project) -> bool:
        """Whether a project is this checkout's own.

        It is not if the caller opened the project elsewhere, and then changed folder.
        """
        if not ((binding := self.binding) and binding.project == project.name):
            return True
        if origin := self.config.origins.get("project"):
            return origin.source in (WORKSPACE, LOCAL)
        return (
            self.daemon.service(Repositories).project_name(checkout, self.settings) == project.name
        )

    @property
    def settings_left_out(self) -> list[str]:
        """Warnings about workspace settings that are not in force, each with its fix."""
        seen = self.folder_context
        return [
            f"{error.message} Rhizo goes on without those settings. {error.hint}"
            for error in (seen.config.refusal, seen.unread)
            if error
        ]

    def why_suffixed(self, project: Project) -> str | None:
        """Return a warning if the project's name got a suffix because of a name clash."""
        checkout = self.folder_context.checkout
        if not (checkout and self.daemon.service(Repositories).is_suffixed(checkout, project)):
            return None
        return (
            f"An unrelated repository is also called '{checkout.name}', so this one's project is "
            f"'{project.name}'. To choose a name, set `project` in .rhizo.toml."
        )

    def chosen_name(self, given: str | None = None) -> str | None:
        """Return the agent name from the call, `hello`, the settings or a binding, if any."""
        if explicit := given or self.hello.named_agent:
            return str(explicit)
        bound = binding.name if (binding := self.binding) else None
        return bound if self.session else self.settings.agent_name or bound

    async def identify(self, given: str | None = None) -> Agent:
        """Return the agent that the caller acts as, without registering it."""
        project = await self.project()
        if binding := self.binding:  # a rename updates the binding last
            await self.daemon.service(Presence).finish_rename(Agent(project, binding.name))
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
        """Return the agent that the caller acts as, registering it on first use."""
        agent = await self.identify(given)
        if agent.name == names.HUMAN:
            person.require_may_be_human(self)
        binding, presence = self.binding, self.daemon.service(Presence)
        session = self.session if binding and binding.name == agent.name else None
        if not presence.is_current(agent, self.owner, session):
            if self.owner and not self.owner.is_alive:  # an orphan must not revive its agent
                raise owner_gone(f"This caller's owner (pid {self.owner.pid})")
            card = self.card(agent.project, [])
            card.is_person = agent.name == names.HUMAN
            if not await presence.arrive(agent, card, self.owner, session, opens=False):
                await self.warn_of_other_remotes(agent.project)
        return agent

    def card(self, project: Project, tags: list[str]) -> Card:
        """Build the roster card that describes this caller."""
        checkout = self.folder_context.checkout
        return Card(
            tags=sorted({project.name, *tags}),
            host=self.settings.hostname,
            harness=self.harness,
            branch=(checkout and checkout.branch) or "",
            remote=checkout.remote if checkout else "",
        )

    async def warn_of_other_remotes(self, project: Project) -> None:
        """Warn if an unrelated repository has the same name, or uses the same project."""
        if reason := self.why_suffixed(project):
            await self.warn(reason)
        checkout = self.folder_context.checkout
        if self.settings.project or not (ours := checkout and checkout.remote):
            return
        if others := {entry.card.remote for entry in await roster.living(project)} - {ours, ""}:
            await self.warn(
                f"Project '{project.name}' is also used by {min(others)}, and this is {ours}. "
                "To keep them apart, set `project` in .rhizo.toml."
            )

    async def _name_session(self, project: Project, session: str) -> str:
        """Return a session's agent name, choosing and binding one if it has none."""
        bindings = self._bindings
        async with self.daemon.service(Presence).lock(session):
            if session not in bindings.sessions:
                if proposal := self.settings.agent_name:
                    name = await free_names.reserve_like(
                        project, project.normalise(proposal, "agent")
                    )
                else:
                    name = await free_names.codename(project, self.harness or "agent")
                bindings.bind_session(session, name, project.name)
            return bindings.sessions[session].name

    @property
    def in_another_namespace(self) -> bool:
        """Whether the client is in another pid namespace, where its pids mean nothing to us."""
        return self.hello.pid not in (None, self.connection.pid)

    def _process(self, pid: int | None, role: str) -> Process | None:
        if not pid or self.in_another_namespace:
            return None
        if process := Process.find(pid):
            return process
        raise owner_gone(f"{role} (pid {pid})")


def owner_gone(who: str) -> Refused:
    hint = "Run the command again from a live terminal or session."
    return Refused("owner_gone", f"{who} has ended.", hint)
