"""A snapshot of a git worktree's facts, so that the event loop need not read the disk for them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import Field

from rhizod.base import children, disk, git
from rhizod.base.repository import Repository
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model

GIT_TIMEOUT = 60


class Workplace(Model):
    """A checkout, as a task's history shows it."""

    worktree: str = Field(max_length=4096)
    branch: str = Field(max_length=1024)


@dataclass(frozen=True)
class Checkout:
    """A worktree with its repository's name, its branch and the URL of `origin`."""

    repository: Repository
    name: str
    main: Path
    """The main worktree or, where that cannot be found, this worktree."""
    branch: str | None
    remote: str

    @property
    def key(self) -> str:
        return str(self.repository.common_dir)

    @property
    def workplace(self) -> Workplace:
        worktree = git.readable(str(self.repository.worktree))
        return Workplace(worktree=worktree, branch=self.branch or "")

    @classmethod
    def around(cls, folder: Path) -> "Checkout | None":
        """Return the checkout that contains a folder. Reads the disk, so call it in a thread."""
        if not (found := Repository.nearest(folder)):
            return None
        main, origin = found.main_worktree or found.worktree, found.remotes.get("origin", "")
        return cls(found, found.name, main, found.branch, origin)

    @classmethod
    async def read(cls, folder: Path) -> "Checkout | None":
        """Return the checkout that contains a folder, without blocking the event loop."""
        found = await disk.read(folder, cls.around, folder)
        return found and await found.with_branch()

    @classmethod
    async def at(cls, folder: Path) -> "Checkout | None":
        """Return the checkout whose root is exactly this folder, or None."""
        with suppress(disk.Unreadable):
            found = await cls.read(folder)
            return found if found and found.repository.worktree == folder else None
        return None

    async def with_branch(self) -> "Checkout":
        """Fill in the branch by running git, if the repository's files did not give it."""
        if self.branch is not None:
            return self
        git_dir = self.repository.git_dir
        branch = await ask_git(git_dir, "branch", "--show-current")
        return replace(self, branch=branch or (await ask_git(git_dir, "rev-parse", "HEAD"))[:12])


async def ask_git(git_dir: Path, *arguments: str) -> str:
    """Run git and return its output, or an empty string if it fails."""
    # A partial clone fetches missing objects with whichever program its config names.
    env = children.own_environment() | {"GIT_ALLOW_PROTOCOL": "none"}
    with suppress(OSError, Refused):
        wrapper = await git.Git(git_dir, env, is_git_dir=True).wrapper()
        command = [*wrapper, "git", f"--git-dir={git_dir}", *arguments]
        ran = await children.run(command, env=env, timeout=GIT_TIMEOUT)
        return ran.stdout.decode(errors="replace").strip() if ran.ok else ""
    return ""
