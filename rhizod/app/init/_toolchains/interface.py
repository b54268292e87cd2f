"""What detection is given, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    """A project as the gate will see it: one commit's files, and the user's programs."""

    paths: frozenset[str]
    """Every file in the commit, relative to the repository's root."""
    read: Callable[[str], str]
    """Return a file's text, or an empty string if the commit lacks it. It blocks."""
    has_program: Callable[[str], bool]
    """Whether a program is on the user's PATH."""
    has_virtualenv: bool = False
    """The user's shell has a virtualenv active, whose packages a worktree can borrow."""


@dataclass(frozen=True)
class Commands:
    """How to install and test a project, as values for its settings."""

    gate: str | None = None
    """A test command that can fail. None if none was found, and `problems` then says why."""
    setup: str | None = None
    setup_inputs: tuple[str, ...] = ()
    """All that `setup` reads. Empty if it may build any of the project."""
    keep: tuple[str, ...] = ()
    """Build caches that may survive from one gate to the next."""
    gate_reason: str = ""
    """Where the gate was found, such as "the test script in package.json"."""
    setup_reason: str = ""
    problems: tuple[str, ...] = ()
    """Why these commands are incomplete or cannot run. Each names the cause and the fix."""
