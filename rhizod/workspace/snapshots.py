"""Commits of a worktree's files as they stand. The worktree and its index are left as they are."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from rhizod import disk
from rhizod.git import AS_RHIZO, NO_HOOKS, Git

# A split index would put its shared part in the git folder.
_APART = (*NO_HOOKS, "-c", "core.splitIndex=false")


async def snapshot(worktree: Git, message: str, *settings: str) -> str:
    """A commit, on top of HEAD, of all that is not ignored. `settings` go before `git add`."""
    index = await worktree.text("rev-parse", "--path-format=absolute", "--git-path", "index")
    with tempfile.TemporaryDirectory(prefix="rhizo-") as folder:
        copy = Path(folder, "index")
        await disk.read(worktree.folder, _copy, index, copy)
        apart = worktree.with_env(GIT_INDEX_FILE=str(copy))
        await apart.text(*_APART, *settings, "add", "--all")
        return await commit_tree(worktree, await apart.text(*_APART, "write-tree"), message, "HEAD")


async def commit_tree(git: Git, tree: str, message: str, *parents: str) -> str:
    options = [word for parent in parents for word in ("-p", parent)]
    as_rhizo = git.with_env(**AS_RHIZO)
    return await as_rhizo.text("commit-tree", "--no-gpg-sign", *options, "-m", message, tree)


def _copy(index: str, copy: Path) -> None:
    """With its time, by which git tells the files that it must read again."""
    with suppress(FileNotFoundError):
        shutil.copy2(index, copy)
