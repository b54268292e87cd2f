"""What an adapter declares so that Rhizo can start its harness in a window."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rhizoctl.common.process_tree import GRACE
from rhizod.base.edits.install_site import InstallSite
from rhizod.base.sandbox import Confinement
from rhizod.core.config.team import UNATTENDED


@dataclass(frozen=True)
class Start:
    """A request to start a harness: what the adapter needs to build the command line."""

    program: str
    """The full path of the harness's executable."""
    name: str
    folder: Path
    checkout: Path | None
    """The main worktree of the repository that `folder` belongs to."""
    env: Mapping[str, str] = field(repr=False)
    prompt: str
    """The first prompt. Empty or beginning with `[RHIZO]`, so never taken for a flag or a file."""
    model: str | None
    mode: str | None
    resume: str | None
    """The id of a session to resume. That session has a transcript."""
    confinement: Confinement | None
    """What the agent's commands may do, if `Starter.is_sandboxed` says that they are confined."""
    socket: Path
    """Where the harness's private server listens, if `Launch.server` asks for one."""
    has_own_worktree: bool = False
    """Rhizo made `folder`, so the user has had no chance to say whether they trust it."""
    scratch: Path | None = None
    """With `confinement`, a folder for the starter's own files, which commands cannot write to."""
    is_restart: bool = False
    """This harness has just run in this environment, so slow checks need not be repeated."""
    shortfalls: tuple[str, ...] = ()
    """A sentence for each protection that Rhizo could not arrange before this start."""

    @property
    def site(self) -> InstallSite:
        """Where the harness finds its user's settings."""
        return InstallSite(Path(self.env.get("HOME", "/")), self.env)

    def inherited_trust(self, decisions: Mapping[Path, bool]) -> bool | None:
        """Return the user's trust decision for the main checkout, if `folder` must be given it.

        `decisions` are keyed by real path, and a folder takes the decision of its nearest ancestor
        that has one. Returns None if the harness will find the right decision by itself, or there
        is none.
        """
        if not (self.has_own_worktree and self.checkout):
            return None

        def nearest(folder: Path) -> Path | None:
            return next((each for each in (folder, *folder.parents) if each in decisions), None)

        own, main = nearest(self.folder.resolve()), nearest(self.checkout.resolve())
        if not main or own == main or (own and not main.is_relative_to(own)):
            return None
        return decisions[main]


@dataclass(frozen=True)
class Launch:
    """How to run a harness's program: the adapter's answer to a `Start`."""

    arguments: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    server: list[str] = field(default_factory=list)
    """Arguments for a second run of the program, which serves `Start.socket` to the first."""
    prefix: list[str] = field(default_factory=list)
    """A command that runs the program and its server, such as a sandbox."""
    shortfalls: list[str] = field(default_factory=list)
    """A sentence for each part of `Start.confinement` that this harness cannot keep to here."""
    is_logged_out: bool = False
    """The harness has no account. It will report as usual, and show that only later."""


class Starter:
    """The part of an adapter that knows how to start its harness."""

    program: str
    modes: tuple[str, ...] = ()
    dialogs: Mapping[str, str] = {}
    """Maps screen text that shows the harness waiting for the user to what the user must do."""
    needs_prompt = False
    """The harness runs no hook until it is given a prompt."""
    resumes = False
    grace_when_idle: float = GRACE
    """Seconds that the harness has to exit between two turns, before it is killed."""
    found_in_parents: tuple[str, ...] = ()
    """Names of project settings that the harness also looks for above a worktree's root."""
    protected_folders: tuple[str, ...] = ()
    """Folders of the worktree from which it loads code even in the mode `unattended`."""
    protected_temporary_folders: tuple[str, ...] = ()
    """Folders in its commands' temporary folder whose contents it trusts."""

    def is_sandboxed(self, start: Start) -> bool:
        """Whether commands commit from a sandbox, and so need a private repository.

        It may read the user's settings, so call it in a thread.
        """
        return start.mode == UNATTENDED

    def closes_sockets(self, mode: str | None) -> bool:
        """Whether commands cannot reach the daemon in this mode, so the agent has only MCP."""
        return mode == UNATTENDED

    async def require_mode(self, start: Start) -> None:
        """Refuse a mode that the installed version of the harness cannot keep to."""

    async def first_dialogs(self, start: Start) -> list[str]:
        """Return what the user has yet to answer in this repository, worded as in `dialogs`."""
        return []

    async def launch(self, start: Start) -> Launch:
        raise NotImplementedError

    async def mode_in_force(self, start: Start, screen: str) -> str:
        """Describe the harness's permission mode. Empty if `screen` does not show it yet."""
        return start.mode or "as its own settings say"


def flags(**values: str | None) -> list[str]:
    """Return `--name value` arguments for each value that is set."""
    pairs = ((f"--{name.replace('_', '-')}", value) for name, value in values.items() if value)
    return [word for pair in pairs for word in pair]
