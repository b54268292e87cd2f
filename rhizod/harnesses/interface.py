"""What supporting a harness takes: install, translate, wake. Every decision is made elsewhere."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from rhizod.agents.caller import OWNER_VARIABLES, SESSION_VARIABLES
from rhizod.agents.process import Process
from rhizod.edits.kinds import Edit
from rhizod.edits.site import Site
from rhizod.harnesses.events import Answer, Event, Output
from rhizod.rpc.errors import Invalid, did_you_mean

if TYPE_CHECKING:
    from rhizod.harnesses.parcels import Parcel
    from rhizod.harnesses.session import Session
    from rhizod.harnesses.transcripts import Format


class Unwakeable(Exception):
    """Why a session cannot be woken now. Senders are shown the text, and the mail stays queued."""

    def __init__(self, reason: str, fix: str = "Give it any prompt: mail comes with it.") -> None:
        super().__init__(reason)
        self.fix = fix


class Payload(dict[str, Any]):
    """A hook's input. It is untrusted, so a field of the wrong type reads as a missing one."""

    @classmethod
    def parse(cls, text: str) -> "Payload":
        try:
            value = json.loads(text.removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            value = None
        return cls(value if isinstance(value, dict) else {})

    def find(self, *path: str | int) -> Any:
        value: Any = self
        for key in path:
            value = dict(enumerate(value)) if isinstance(value, list) else value
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def text(self, *path: str | int) -> str:
        # JavaScript may cut a string in the middle of a character, which UTF-8 cannot carry.
        value = self.find(*path)
        return value.encode(errors="replace").decode() if isinstance(value, str) else ""

    def part(self, *path: str) -> "Payload":
        return Payload(value if isinstance(value := self.find(*path), dict) else {})

    def parts(self, *path: str) -> list["Payload"]:
        values = value if isinstance(value := self.find(*path), list) else []
        return [Payload(each) for each in values if isinstance(each, dict)]


class Harness:
    name: str
    """As in `rhizo-hook NAME` and `hook install --NAME`."""
    title: str
    programs: tuple[str, ...] = ()
    """Commands whose presence on PATH shows that it is installed."""
    next_step = ""
    """What is left for the user to do after installing."""
    session_variables: tuple[str, ...] = ()
    """Where its shell commands find their session's id, best first."""
    owner_variable: str | None = None
    """Where they find the harness's pid."""
    wakes = False
    """It has a `bell`, or implements `wake`. Otherwise the user gets a desktop notification."""
    transcripts: "Format | None" = None
    """With this it has history and recent sessions. Without, its feeds are made of its events."""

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

    # Waking.

    def bell(self, session: "Session") -> Path | None:
        """A file that the harness watches, and whose change it reports as a `bell` event."""
        return None

    async def wake(self, session: "Session", parcel: "Parcel") -> None:
        """Start a turn with `parcel.text` in an idle session, or raise `Unwakeable`.

        Returning confirms the parcel. To confirm it sooner, await `parcel.confirm()`.
        """
        raise Unwakeable(f"{self.title} cannot be woken: mail waits for its next turn.")

    async def interrupt(self, session: "Session") -> None:
        """Stop the running turn. After `Unwakeable`, its next tool call is refused instead."""
        raise Unwakeable(f"{self.title} cannot be interrupted.")

    async def has_stopped(self, session: "Session") -> bool:
        """Whether a session that seems busy has stopped with no event to say so."""
        return False

    async def has_closed(self, session: "Session") -> bool:
        """Whether a session whose process lives has ended with no event to say so."""
        return False

    async def discover(self, process: Process) -> list[Event]:
        """Sessions that have yet to report. Asked when `process` starts `rhizo-mcp`."""
        return []

    async def await_new_session(self, process: Process) -> bool:
        """Wait until `discover` may find more. False if `process` cannot tell, or has ended."""
        return False


HARNESSES: dict[str, Harness] = {}

Adapter = TypeVar("Adapter", bound=type[Harness])


def adapter(kind: Adapter) -> Adapter:
    """Register a harness."""
    HARNESSES[kind.name] = kind()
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
