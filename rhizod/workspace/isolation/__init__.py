"""Keeps what runs in one worktree from reading code in another checkout."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rhizod.git import Git


@dataclass(frozen=True)
class Isolation:
    folder: Path
    """The worktree."""
    checkouts: list[Path]
    """The repository's other worktrees, the person's checkout included."""
    scratch: Path
    """A folder outside the worktree, which may not exist yet, and is removed with it."""

    async def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return `env` with every path into another checkout pointed at this worktree."""
        home = Path(env.get("HOME", "/"))
        roots = (each for each in (self.folder, *self.checkouts) if not home.is_relative_to(each))
        inner_first = sorted(roots, reverse=True)

        def redirect(text: str) -> str:
            path = Path(os.path.normpath(text))
            root = next((each for each in inner_first if path.is_relative_to(each)), None)
            return str(self.folder / path.relative_to(root)) if root else text

        return {name: ":".join(map(redirect, value.split(":"))) for name, value in env.items()}

    async def verify(self, git: Git, env: Mapping[str, str]) -> None:
        """Raise `not_isolated` if the prepared worktree would still read another's code."""
