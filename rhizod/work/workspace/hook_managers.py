"""What git's hooks need in a sandbox, where Husky and pre-commit cannot install it themselves."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import trio

from rhizod.base import children, disk
from rhizod.work.workspace import _pre_commit_store, files
from rhizod.work.workspace.worktrees import Worktree

TIMEOUT = 120


async def supply(worktree: Worktree, wrapper: Sequence[str]) -> None:
    """Give a worktree what the person has installed for hooks. `wrapper` is its sandbox."""
    if worktree.record.owner != "person":
        await _copy_generated_hooks(worktree)
    await _share_pre_commit_store(worktree, wrapper)


async def _copy_generated_hooks(worktree: Worktree) -> None:
    """Copy the ignored files in a relative `core.hooksPath`, if the worktree lacks them.

    Husky writes its own only after `git config` has succeeded, and git skips a missing hook.
    """
    root, checkout = worktree.folder, worktree.team.git(worktree.team.checkout)
    folder = await checkout.ask("config", "--type=path", "--get", "core.hooksPath")
    if not (folder and files.is_plain(folder)):
        return
    ignored = ("-z", "--others", "--ignored", "--exclude-standard")
    names = await checkout.fields("--literal-pathspecs", "ls-files", *ignored, "--", folder)

    def copy() -> None:
        for name in names:
            if files.is_inside(root, name) and not os.path.lexists(root / name):
                files.copy_inside(checkout.folder / name, root, name)

    await disk.read(root, copy)


async def _share_pre_commit_store(worktree: Worktree, wrapper: Sequence[str]) -> None:
    """Add the person's hooks to the worktree's store. If that fails, pre-commit fetches them."""
    env = worktree.team.git_env
    caches = Path(env.get("XDG_CACHE_HOME") or Path(env.get("HOME", "/"), ".cache"))
    store = Path(env.get("PRE_COMMIT_HOME") or caches / "pre-commit")
    config = worktree.folder / ".pre-commit-config.yaml"
    if await trio.Path(config).is_file() and await trio.Path(store, "db.db").is_file():
        program = (sys.executable, "-I", "-S", _pre_commit_store.__file__, str(store), str(config))
        await children.run([*wrapper, *program], env={}, cwd=worktree.folder, timeout=TIMEOUT)
