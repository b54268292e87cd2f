"""What supporting a harness takes: install, translate, wake. Every decision is made elsewhere."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from rhizoctl.common.home import Home
from rhizod.base.edits.install_site import Site
from rhizod.base.edits.kinds import Edit
from rhizod.base.rpc.errors import Invalid, did_you_mean
from rhizod.core.agents.ancestry import HARNESS_PROGRAMS
from rhizod.core.agents.caller import OWNER_VARIABLES, SESSION_VARIABLES
from rhizod.core.agents.process import Process
from rhizod.harness.sessions.events import Answer, Event, Output
from rhizod.harness.sessions.launch import Starter
from rhizod.harness.sessions.obstacles import Decision, Dialog
from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.state import Unwakeable
from rhizod.harness.sessions.transcripts import Format


class SessionView(Protocol):
    """All that an adapter may know of a session, and do to it."""

    @property
    def id(self) -> str: ...

    @property
    def owner(self) -> Process | None:
        """Its process or, if it has several, the one whose turn ran last."""

    @property
    def cwd(self) -> str | None: ...

    @property
    def transcript(self) -> str | None: ...

    @property
    def busy(self) -> bool: ...

    @property
    def active_at(self) -> float: ...

    @property
    def dialogs(self) -> Sequence[Dialog]: ...

    @property
    def details(self) -> Mapping[str, str]:
        """What its events and `remember` gave. They outlive the daemon."""

    def remember(self, **details: str) -> None: ...

    def others(self) -> Sequence["SessionView"]:
        """The other live sessions of the same harness."""

    async def secret(self) -> str | None:
        """What the vault holds as `HARNESS-ID`."""

    async def report(self, event: Event) -> None:
        """Pass on something that the adapter saw for itself."""

    def close(self) -> None:
        """End the session, as if the harness had said so."""

    async def tell_plugin(self, what: str, **params: str) -> None:
        """Notify Rhizo's plugin in the harness, or raise `Unwakeable`."""


class ContextBatchView(Protocol):
    """Text on its way to a model."""

    @property
    def id(self) -> str: ...

    @property
    def text(self) -> str: ...

    async def confirm(self) -> None:
        """The harness has it."""

    def abandon(self) -> None:
        """Nobody knows whether the harness has it."""

    async def await_answer(self) -> str | None:
        """Wait for a plugin's `harness.confirm`. Returns its error, if it gave one."""


class Harness:
    name: str
    """As in `rhizo-hook NAME` and `hook install --NAME`."""
    title: str
    programs: tuple[str, ...] = ()
    """Commands whose presence on PATH shows that it is installed."""
    next_step = ""
    """What is left for the user to do after installing."""
    without_hook: Mapping[str, str] = {}
    """What goes wrong where an installation lacks the hook for an event. `doctor` says it."""
    session_variables: tuple[str, ...] = ()
    """Where its shell commands find their session's id, best first."""
    owner_variable: str | None = None
    """Where they find the harness's pid."""
    script_arguments: tuple[str, ...] = ()
    """Any of these on its command line makes it a scripted run."""
    searching_tools: tuple[str, ...] = ()
    """Edit tools that look for a file whose path ends as given, if there is none at that path."""
    wakes = False
    """It has a `bell`, or implements `wake`. Otherwise the user gets a desktop notification."""
    waits_at_dialogs = False
    """Its dialogs are answered by the hook that reports them, as `render_decision` says."""
    guarded_tools: tuple[str, ...] = ()
    """The tools that edit files, as its transcript names them."""
    transcripts: Format | None = None
    """With this it has history and recent sessions. Without, its feeds are made of its events."""
    starter: Starter | None = None
    """With this it can be spawned."""
    own_variables: tuple[str, ...] = ()
    """Patterns for the other variables that tie a command to one of its sessions."""

    @property
    def how_to_reinstall(self) -> str:
        return f"Run `rhizoctl hook install --{self.name}`, and restart {self.title}."

    # Installing.

    def folder(self, site: Site) -> Path | None:
        """The user's own settings folder, which also shows that it is installed."""
        return None

    def hooks(self, site: Site) -> list[Edit]:
        """Its hooks or its plugin. They may rely on `mcp` being installed with them."""
        return []

    def mcp(self, site: Site) -> list[Edit]:
        return []

    def skills_folder(self, site: Site) -> Path | None:
        return (site.project or site.home) / ".agents" / "skills"

    def instructions_file(self, site: Site) -> Path | None:
        return site.project / "AGENTS.md" if site.project else None

    # Translating. A plugin that speaks in `Event`s needs none of this.

    def translate(self, name: str, payload: Payload) -> Event | None:
        """The event that a hook stands for, or None. `name` is EVENT, or `hook_event_name`.

        An `Event` that does not validate counts as None.
        """
        return None

    def render(self, name: str, answer: Answer) -> Output:
        """The hook's output. An empty answer must render as one that changes nothing."""
        return Output()

    def session_in(self, meta: Mapping[str, Any]) -> str | None:
        """The session's id, if the `_meta` of an MCP call gives it."""
        return None

    def is_scripted(self, event: Event, arguments: Sequence[str], env: Mapping[str, str]) -> bool:
        """Whether a process answers one prompt for a script. `env` is that of its first event."""
        return event.scripted or self.has_script_argument(arguments)

    def has_script_argument(self, arguments: Sequence[str]) -> bool:
        return not set(self.script_arguments).isdisjoint(arguments)

    # Waking.

    def bell(self, home: Home, session_id: str) -> Path | None:
        """A file that the harness watches, and whose change it reports as a `bell` event."""
        return None

    async def wake(self, session: SessionView, parcel: ContextBatchView) -> None:
        """Start a turn with `parcel.text` in an idle session, or raise `Unwakeable`.

        Returning confirms the parcel. To confirm it sooner, await `parcel.confirm()`.
        """
        raise Unwakeable(f"{self.title} cannot be woken: mail waits for its next turn.")

    async def interrupt(self, session: SessionView) -> None:
        """Stop the running turn. After `Unwakeable`, its next tool call is refused instead."""
        raise Unwakeable(f"{self.title} cannot be interrupted.")

    async def end_in_server(self, session: SessionView) -> bool:
        """End a session whose process serves others too. False if its process can simply end."""
        return False

    async def unreported(self, session: SessionView) -> Event | None:
        """What has happened with no event to say so, in a session that seems busy or waiting."""
        return None

    async def has_closed(self, session: SessionView) -> bool:
        """Whether a session whose process lives has ended with no event to say so."""
        return False

    async def discover(self, process: Process) -> list[Event]:
        """Sessions that have yet to report. Asked when `process` starts `rhizo-mcp`."""
        return []

    async def await_new_session(self, process: Process) -> bool:
        """Wait until `discover` may find more. False if `process` cannot tell, or has ended."""
        return False

    # Answering dialogs.

    def render_decision(self, payload: Payload, decision: Decision) -> Output:
        return Output()

    async def decide(self, session: SessionView, dialog: Dialog, decision: Decision) -> str:
        """Answer that dialog and no other, or raise `Unwakeable`. May return a remark."""
        raise Unwakeable(f"{self.title} takes no answers from Rhizo.")

    # Keeping track.

    def observe(self, session: SessionView, event: Event) -> None:
        """See each event once it is answered. A hook is waiting, so it must be quick."""

    async def accompany(self, session: SessionView) -> None:
        """Runs beside a session, and is cancelled when that ends."""

    def tidy(self, home: Home, live: set[str]) -> None:
        """At the daemon's start, remove what sessions other than these have left behind."""


HARNESSES: dict[str, Harness] = {}

Adapter = TypeVar("Adapter", bound=type[Harness])


def adapter(kind: Adapter) -> Adapter:
    """Register a harness."""
    HARNESSES[kind.name] = kind()
    HARNESS_PROGRAMS.update(dict.fromkeys(kind.programs, kind.name))
    SESSION_VARIABLES.update(dict.fromkeys(kind.session_variables, kind.name))
    if kind.owner_variable:
        OWNER_VARIABLES[kind.owner_variable] = kind.name
    return kind


def named(name: str) -> Harness:
    if harness := HARNESSES.get(name.lower()):
        return harness
    raise Invalid(
        "unknown_harness",
        f"No harness is called {name[:64]!r}.",
        f"{did_you_mean(name[:64], HARNESSES)}There are: {', '.join(sorted(HARNESSES))}.",
    )
