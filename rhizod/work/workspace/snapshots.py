"""Commits of a worktree's files as they stand. The worktree and its index are left as they are."""

import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from rhizod.base import disk
from rhizod.base.git import AS_RHIZO, NO_HOOKS, Git
from rhizod.base.repository import Repository
from rhizod.work.workspace import files

# A split index would put its shared part in the git folder.
_APART = (*NO_HOOKS, "-c", "core.splitIndex=false")


async def snapshot(worktree: Git, message: str, *settings: str) -> str:
    """Commit every file that is not ignored on top of HEAD, and return the commit.

    No branch moves. `settings` are git options that go before `add`.
    """
    async with with_index_copy(worktree) as apart:
        await apart.text(*settings, "add", "--all")
        return await commit_tree(worktree, await apart.text("write-tree"), message, "HEAD")


async def commit_tree(git: Git, tree: str, message: str, *parents: str) -> str:
    options = [word for parent in parents for word in ("-p", parent)]
    as_rhizo = git.with_env(**AS_RHIZO)
    return await as_rhizo.text("commit-tree", "--no-gpg-sign", *options, "-m", message, tree)


@asynccontextmanager
async def with_index_copy(worktree: Git) -> AsyncIterator[Git]:
    """Give a git that works on a temporary copy of the worktree's index."""
    with tempfile.TemporaryDirectory(prefix="rhizo-") as folder:
        copy = Path(folder, "index")
        await disk.read(worktree.folder, _copy_index, worktree.folder, copy)
        apart = worktree.with_env(GIT_INDEX_FILE=str(copy)).with_options(*_APART)
        yield apart.with_writable(copy.parent)


def _copy_index(worktree: Path, copy: Path) -> None:
    """Copy the index with its time, from which git tells which files it must read again."""
    if repository := Repository.nearest(worktree):
        with suppress(FileNotFoundError), files.open_regular(repository.git_dir / "index") as index:
            with copy.open("wb") as file:
                shutil.copyfileobj(index, file)
            written = os.fstat(index.fileno()).st_mtime_ns
            os.utime(copy, ns=(written, written))
