"""Private repositories: where each one lies, and which folders belong to it.

A confined agent's worktree has a git folder of its own, which borrows the objects of the person's
repository. The agent can write to both folders, so nothing in them says whose they are. That is
known from their paths alone.
"""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from rhizod.base.sandbox import Confinement

FOLDER = "rhizo-worktrees"
"""The folder in the person's git folder that holds them.

It is as deep as git's `worktrees`, so relative paths survive the conversion of a linked worktree.
"""
META_SUFFIX = ".meta"

registered: dict[Path, "PrivateRepository"] = {}
"""This daemon's private repositories, by git folder. `WorktreeRecords` keeps it up to date."""


@dataclass(frozen=True)
class PrivateRepository:
    """A private repository, and its worktree."""

    git_dir: Path
    worktree: Path
    sandbox: Confinement = field(default_factory=lambda: Confinement(()))
    """What Rhizo's git is confined by there, apart from the folders above.

    Its `writable` folders are the others that the agent can write to.
    """

    @property
    def common_dir(self) -> Path:
        """The git folder of the person's repository."""
        return self.git_dir.parent.parent

    @property
    def meta(self) -> Path:
        """The folder beside `git_dir` for the files that the agent must not change."""
        return self.git_dir.with_suffix(META_SUFFIX)

    @property
    def protected(self) -> list[Path]:
        """The files that tell git which config to read and which hooks to run."""
        names = ("config", "commondir", "hooks")
        return [self.worktree / ".git", *(self.git_dir / name for name in names)]

    @property
    def folders(self) -> tuple[Path, ...]:
        """All the folders that the agent can write to."""
        return (self.worktree, self.git_dir, *self.sandbox.writable)

    def contains(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.folders))

    def confinement(self, *, writes_files: bool, extra: tuple[Path, ...] = ()) -> Confinement:
        """Return the sandbox for one of Rhizo's git commands, which may also write to `extra`.

        Git may run the agent's code, so the worktree is writable only if it has to be.
        """
        temporary = self.meta / "tmp"
        unchanged = self.protected if writes_files else [self.worktree, *self.protected[1:]]
        return replace(
            self.sandbox,
            writable=(*self.folders, temporary, *extra),
            read_only=(*unchanged, *self.sandbox.writable),
            variables={"TMPDIR": str(temporary)},
        )


def containing(path: Path) -> PrivateRepository | None:
    """Return the registered repository whose agent can write to `path`. Links are not followed."""
    return next((each for each in tuple(registered.values()) if each.contains(path)), None)


def within(common_dir: Path) -> list[PrivateRepository]:
    """Return the registered repositories that borrow from one of the person's."""
    return [each for each in tuple(registered.values()) if each.common_dir == common_dir]


def git_dir_around(path: Path) -> Path | None:
    """Return the private git folder that is `path` or holds it, whether registered or not."""
    if FOLDER not in (parts := path.parts[:-1]):
        return None
    found = Path(*path.parts[: parts.index(FOLDER) + 2])
    return found if found.with_suffix(META_SUFFIX).is_dir() else None


def may_use(folder: Path, git_dir: Path, private: Path) -> bool:
    """Whether a folder whose `.git` leads to `git_dir`, in the git folder `private`, is a worktree.

    Any agent can write such a file, so a link must lead back, or the worktree must have been moved.
    Reads the disk.
    """
    is_main = git_dir == private
    back = (private.with_suffix(META_SUFFIX) if is_main else git_dir) / "gitdir"
    if not back.is_file():
        return False
    with back.open("rb") as file:
        named = Path(os.path.realpath(back.parent / os.fsdecode(file.read(8192)).rstrip("\n")))
    return named.parent == folder or (is_main and not named.parent.exists())
