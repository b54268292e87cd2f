"""How a harness declares the way to start it in a window."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Start:
    program: str
    """Its full path."""
    name: str
    folder: Path
    checkout: Path | None
    """The main worktree of its repository."""
    env: Mapping[str, str] = field(repr=False)
    prompt: str
    """Empty, or it begins with `[RHIZO]`, so it is never a flag, a file or a subcommand."""
    model: str | None
    mode: str | None
    resume: str | None
    """The id of a session that has a transcript."""
    git_folders: list[Path]
    """Those outside its worktree to which a commit writes."""
    socket: Path
    """For a server of its own."""
    has_own_worktree: bool = False
    """Rhizo made `folder`, so its user has had no chance to say whether they trust it."""

    def inherited_trust(self, decisions: Mapping[Path, bool]) -> bool | None:
        """What the user decided for the main checkout, where that must be passed on to `folder`.

        `decisions` are by real path, and the nearest above a folder counts for it. The result is
        None if the harness will find the right one by itself, or there is none.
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
    arguments: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    server: list[str] = field(default_factory=list)
    """Arguments for a second run of the program, which serves `Start.socket` to the first."""
    is_logged_out: bool = False
    """It will report as usual, and show only later that it has no account."""


class Starter:
    program: str
    modes: tuple[str, ...] = ()
    dialogs: Mapping[str, str] = {}
    """Text that shows it stopped for its user, and what they must do."""
    needs_prompt = False
    """It runs no hook until it has one."""
    resumes = False
    found_in_parents: tuple[str, ...] = ()
    """The names of project settings that it also looks for above a worktree's root."""

    async def launch(self, start: Start) -> Launch:
        raise NotImplementedError

    async def mode_in_force(self, start: Start, screen: str) -> str:
        """What it may do unasked. Empty while its screen has yet to say."""
        return start.mode or "as its own settings say"


def flags(**values: str | None) -> list[str]:
    """`--name value` for each that is set."""
    pairs = ((f"--{name.replace('_', '-')}", value) for name, value in values.items() if value)
    return [word for pair in pairs for word in pair]
