"""The interface of a harness adapter: installing, translating events, and waking.

Adapters only translate. The rest of this package makes every decision.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from rhizoctl.common.home import Home
from rhizod.base.edits.install_site import InstallSite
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
        """The session's process or, if it has several, the process whose turn ran last."""

    @property
    def cwd(self) -> str | None: ...

    @property
    def transcript(self) -> str | None: ...

    @property
    def busy(self) -> bool: ...

    @property
    def background(self) -> Sequence[str]:
        """The ids of the commands and subagents that were last reported as running."""

    @property
    def active_at(self) -> float: ...

    @property
    def dialogs(self) -> Sequence[Dialog]: ...

    @property
    def details(self) -> Mapping[str, str]:
        """Values from the session's events and from `remember`. They survive a restart."""

    def remember(self, **details: str) -> None: ...

    def others(self) -> Sequence["SessionView"]:
        """The other live sessions of the same harness."""

    async def secret(self) -> str | None:
        """Return the secret that the vault holds for this session, named `HARNESS-ID`."""

    async def report(self, event: Event) -> None:
        """Handle an event that the adapter noticed by itself, not through a hook."""

    def close(self) -> None:
        """End the session, as if the harness had said so."""

    async def close_in(self, process: Process) -> None:
        """Take out a living process that no longer runs the session, which ends with its last."""

    async def tell_plugin(self, what: str, **params: str) -> None:
        """Notify Rhizo's plugin in the harness, or raise `Unwakeable`."""


class ContextBatchView(Protocol):
    """What an adapter may know of a context batch, the text on its way to a model."""

    @property
    def id(self) -> str: ...

    @property
    def text(self) -> str: ...

    async def confirm(self) -> None:
        """Record that the harness has received the text."""

    def abandon(self) -> None:
        """Close the batch without knowing whether the harness received the text."""

    async def await_answer(self) -> str | None:
        """Wait for a plugin's `harness.confirm`. Returns its error, if it gave one."""


class Harness:
    """The base class of adapters. Each default is that of a harness without the feature."""

    name: str
    """The harness's short name, as in `rhizo-hook NAME` and `hook install --NAME`."""
    title: str
    programs: tuple[str, ...] = ()
    """Commands whose presence on PATH shows that the harness is installed."""
    next_step = ""
    """What is left for the user to do after installing."""
    without_hook: Mapping[str, str] = {}
    """For `doctor`: by event name, what goes wrong if that event's hook is not installed."""
    session_variables: tuple[str, ...] = ()
    """Variables in which the harness's shell commands find their session's id, best first."""
    owner_variable: str | None = None
    """The variable in which the harness's shell commands find the harness's pid."""
    script_arguments: tuple[str, ...] = ()
    """Command-line arguments that mark a scripted run, which answers one prompt and exits."""
    searching_tools: tuple[str, ...] = ()
    """Edit tools that look for a file whose path ends as given, if there is none at that path."""
    wakes = False
    """The adapter implements `bell` or `wake`. If not, the user gets a desktop notification."""
    waits_at_dialogs = False
    """The hook that reports a dialog also answers it, with `render_decision`'s output."""
    guarded_tools: tuple[str, ...] = ()
    """The tools that edit files, as the harness's transcript names them."""
    transcripts: Format | None = None
    """How to read the harness's transcripts.

    Without this there is no history or list of recent sessions, and feeds are built from events.
    """
    starter: Starter | None = None
    """How to start the harness. Without this, it cannot be spawned."""
    own_variables: tuple[str, ...] = ()
    """Patterns for any other variables that tie a command to a session of this harness."""

    @property
    def how_to_reinstall(self) -> str:
        return f"Run `rhizoctl hook install --{self.name}`, and restart {self.title}."

    # Installing.

    def folder(self, site: InstallSite) -> Path | None:
        """Return the user's settings folder, whose presence shows the harness is installed."""
        return None

    def hooks(self, site: InstallSite) -> list[Edit]:
        """Return the edits that install hooks or a plugin. They may rely on those of `mcp`."""
        return []

    def mcp(self, site: InstallSite) -> list[Edit]:
        """Return the edits that register Rhizo's MCP server."""
        return []

    def skills_folder(self, site: InstallSite) -> Path | None:
        return (site.project or site.home) / ".agents" / "skills"

    def instructions_file(self, site: InstallSite) -> Path | None:
        return site.project / "AGENTS.md" if site.project else None

    # Translating. A plugin that sends `Event`s itself needs none of this.

    def translate(self, name: str, payload: Payload) -> Event | None:
        """Return the event that a hook's input stands for, or None to ignore the hook.

        `name` is the EVENT argument of `rhizo-hook`, or else the input's `hook_event_name`. An
        `Event` that does not validate counts as None.
        """
        return None

    def render(self, name: str, answer: Answer) -> Output:
        """Return the hook's output. An empty answer must render as output with no effect."""
        return Output()

    def session_in(self, meta: Mapping[str, Any]) -> str | None:
        """The session's id, if the `_meta` of an MCP call gives it."""
        return None

    def is_scripted(self, event: Event, arguments: Sequence[str], env: Mapping[str, str]) -> bool:
        """Whether a process answers one prompt for a script. `env` is from its first event."""
        return event.scripted or self.has_script_argument(arguments)

    def has_script_argument(self, arguments: Sequence[str]) -> bool:
        return not set(self.script_arguments).isdisjoint(arguments)

    # Waking.

    def bell(self, home: Home, session_id: str) -> Path | None:
        """Return the session's bell file, if the harness is woken by one.

        The harness watches that file, and reports a change to it as a `bell` event.
        """
        return None

    async def wake(self, session: SessionView, batch: ContextBatchView) -> None:
        """Start a turn with `batch.text` in an idle session, or raise `Unwakeable`.

        Returning confirms the batch. To confirm it sooner, await `batch.confirm()`.
        """
        raise Unwakeable(f"{self.title} cannot be woken: mail waits for its next turn.")

    async def interrupt(self, session: SessionView) -> None:
        """Stop the running turn, or raise `Unwakeable`, and the next tool call is refused."""
        raise Unwakeable(f"{self.title} cannot be interrupted.")

    async def end_in_server(self, session: SessionView) -> bool:
        """End a session whose process also serves other sessions.

        Returns False if the process is not shared, so the caller may simply end the process.
        """
        return False

    async def unreported(self, session: SessionView) -> Event | None:
        """Return an event that the harness did not report, unless the session is at rest."""
        return None

    async def background_work(self, session: SessionView, event: Event) -> list[str] | None:
        """Return `Event.background` for a turn's end, if the hook's own input does not have it."""
        return None

    async def await_background_change(self, session: SessionView) -> bool:
        """Wait until `unreported` may have news of background work. False if events tell of it."""
        return False

    async def has_closed(self, session: SessionView) -> bool:
        """Whether a session whose process lives has ended with no event to say so."""
        return False

    async def discover(self, process: Process) -> list[Event]:
        """Return events for unreported sessions. Called when `process` starts `rhizo-mcp`."""
        return []

    async def await_new_session(self, process: Process) -> bool:
        """Wait until `discover` may find more. False if `process` cannot tell, or has ended."""
        return False

    # Answering dialogs.

    def render_decision(self, payload: Payload, decision: Decision) -> Output:
        """Return the output with which the hook that waits at a dialog answers it."""
        return Output()

    async def decide(self, session: SessionView, dialog: Dialog, decision: Decision) -> str:
        """Answer that dialog and no other, or raise `Unwakeable`. May return a remark."""
        raise Unwakeable(f"{self.title} takes no answers from Rhizo.")

    # Keeping track.

    def observe(self, session: SessionView, event: Event) -> None:
        """Look at each event after it is answered. A hook is waiting, so be quick."""

    async def run_in_background(self, session: SessionView) -> None:
        """Do background work for a session. Cancelled when the session ends."""

    def tidy(self, home: Home, live: set[str]) -> None:
        """At the daemon's start, remove the files of sessions whose id is not in `live`."""


HARNESSES: dict[str, Harness] = {}

Adapter = TypeVar("Adapter", bound=type[Harness])


def adapter(kind: Adapter) -> Adapter:
    """Class decorator that registers a harness adapter."""
    HARNESSES[kind.name] = kind()
    HARNESS_PROGRAMS.update(dict.fromkeys(kind.programs, kind.name))
    SESSION_VARIABLES.update(dict.fromkeys(kind.session_variables, kind.name))
    if kind.owner_variable:
        OWNER_VARIABLES[kind.owner_variable] = kind.name
    return kind


def named(name: str) -> Harness:
    """Return the adapter with this name, or raise `Invalid`."""
    if harness := HARNESSES.get(name.lower()):
        return harness
    raise Invalid(
        "unknown_harness",
        f"No harness is called {name[:64]!r}.",
        f"{did_you_mean(name[:64], HARNESSES)}There are: {', '.join(sorted(HARNESSES))}.",
    )
