"""Private repositories: making one out of a linked worktree, configuring it, and deleting it.

The git folder starts as a copy of the linked worktree's, so the index, HEAD, submodules and any
operation in progress carry over. The worktree's `.git` is replaced last, in one step.

`imports.py` has what goes from the person's repository to a private one, and `exports.py` what
comes back.
"""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, TypeVarTuple

import trio

from rhizod.base.git import NO_HOOKS, UNSIGNED, Git
from rhizod.base.private_repositories import PrivateRepository
from rhizod.base.repository import Repository
from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace import files, lfs, linked, submodules
from rhizod.work.workspace.fsync import sync
from rhizod.work.workspace.imports import Imports
from rhizod.work.workspace.trusted_settings import TrustedSettings

T = TypeVar("T")
Args = TypeVarTuple("Args")

_NOT_COPIED = {"commondir", "gitdir", "config", "config.worktree", "objects", "hooks", "lfs"}
_FORMAT = r"^extensions\.(objectformat|compatobjectformat|refstorage|partialclone)$"
_STATE_FILES = ("*_HEAD", "MERGE_AUTOSTASH", "rebase-*/*", "sequencer/*")
_STATE_REFS = (
    *("ORIG_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"),
    *("AUTO_MERGE", "MERGE_AUTOSTASH", "BISECT_HEAD"),
)
_BRANCH_FILES = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
_OBJECT_ID = re.compile(rb"\b[0-9a-f]{7,64}\b")

# `git gc` would drop each object that the person's repository has too, and may later prune.
_OWN_CONFIG = """\
[core]
    repositoryformatversion = {version}
    bare = false
[extensions]
    preciousObjects = true
{extensions}[lfs]
    repositoryformatversion = 0
[include]
    path = ../{meta}/config
"""
_SHARED_CONFIG = """\
{hooks}[include]
    path = ../../config
    path = config.worktree
[core]
    bare = false
    fsmonitor = false
{unsigned}[gc]
    auto = 0
[maintenance]
    auto = false
[lfs]
    storage = lfs
"""


async def copy_linked(
    team: TrustedSettings, private: PrivateRepository, git_dir: Path, tip: str
) -> list[str]:
    """Make a private repository like the linked worktree's `git_dir`, and return its branches.

    The worktree is not changed. `tip` is the trunk's.
    """
    if await trio.Path(git_dir, "locked").exists():
        hint = "Run `git worktree unlock .` there, and try again."
        message = f"{private.worktree} is locked, so it cannot get a private repository."
        raise Refused("worktree_locked", message, hint)
    person, imports = team.git(), Imports(team, private)
    extensions = await person.ask("config", "--local", "--get-regexp", _FORMAT) or ""
    branches, ids = await _write(private, _copy_git_dir, private, git_dir, extensions.splitlines())
    await configure(team, private)
    await imports.pin(tip)
    branches += filter(None, [await imports.git.branch()])
    tips = {name: commit for name in branches if (commit := await person.tip(name))}
    for name, commit in tips.items():
        await imports.git.text(*NO_HOOKS, "update-ref", f"refs/heads/{name}", commit)
    await imports.copy([*_STATE_REFS, *ids], "--all", "--reflog", "--indexed-objects")
    return list(tips)


async def attach(private: PrivateRepository) -> None:
    """Make the worktree's `.git` lead to the private repository. The folder may be new."""
    await _write(private, _attach, private)


def is_attached(private: PrivateRepository) -> bool:
    """Whether the worktree's `.git` leads to the private repository. Reads the disk."""
    with suppress(OSError):
        found = Repository.named_in(private.worktree)
        return bool(found and found.git_dir == private.git_dir)
    return False


async def drop_linked(git: Git, private: PrivateRepository, git_dir: Path) -> None:
    """After `attach`, point the submodules at their copies, and delete the former `git_dir`."""
    folders = await submodules.checked_out_in(replace(git, confined_to=private))

    def drop() -> None:
        for folder in folders:
            if (found := Repository.named_in(folder)) and found.git_dir.is_relative_to(git_dir):
                copy = private.git_dir / found.git_dir.relative_to(git_dir)
                name = str(folder.relative_to(private.worktree) / ".git")
                files.write_inside(_pointer_to(copy), private.worktree, name)
        # After a crash, git may have given that name to a new worktree.
        if linked.worktree_of(git_dir) == private.worktree:
            git_dir.rename(private.meta / "former")
        files.delete(private.meta / "former")

    await _write(private, drop)


async def configure(team: TrustedSettings, private: PrivateRepository) -> None:
    """Write the settings that follow the person's. They lie outside the git folder.

    A sandbox that is running would stop protecting a file that was replaced.
    """
    person = team.git()
    has_own_hooks = await person.ask("config", "--get", "core.hooksPath") is not None
    hooks = f"[core]\n\thooksPath = {_quoted(private.common_dir / 'hooks')}\n"
    unsigned = "".join("[{}]\n\t{} = {}\n".format(*k.split("."), v) for k, v in UNSIGNED.items())
    config = _SHARED_CONFIG.format(hooks="" if has_own_hooks else hooks, unsigned=unsigned)
    storage = await lfs.storage_of(person)

    def write() -> None:
        files.write_inside(os.fsencode(config), private.meta, "config")
        # Git LFS borrows from the folder `lfs` beside each folder of objects that git borrows from.
        files.link_inside(storage, private.meta, "lfs")
        borrowed = f"{private.common_dir}/objects\n{private.meta}/objects\n"
        files.write_inside(os.fsencode(borrowed), private.git_dir, "objects/info/alternates")
        lfs.drop_hard_links(private.git_dir)

    await _write(private, write)


async def delete(team: TrustedSettings, private: PrivateRepository) -> None:
    """Delete a private repository whatever it holds, or what a crash left of a new one."""
    if await trio.Path(private.meta).exists():
        await Imports(team, private).unpin()
        await _write(private, _delete, private)


async def _write(private: PrivateRepository, function: Callable[[*Args], T], *args: *Args) -> T:
    try:
        return await trio.to_thread.run_sync(function, *args)
    except OSError as error:
        message = f"Cannot write the private repository of {private.worktree}: {error}."
        hint = "Free space on that disk, and check the folder's permissions."
        raise Refused("cannot_write", message, hint) from None


def _copy_git_dir(
    private: PrivateRepository, source: Path, extensions: list[str]
) -> tuple[list[str], list[str]]:
    """Copy a linked git folder, and return the branches and objects that its operation names."""

    def left_out(folder: str, names: list[str]) -> set[str]:
        passing = {name for name in names if name.endswith((".lock", ".ipc"))}
        return passing | _NOT_COPIED if folder == str(source) else passing

    git_dir, meta, shared = private.git_dir, private.meta, private.common_dir
    _delete(private)
    for name in ("tmp", "objects"):
        (meta / name).mkdir(parents=True)
    shutil.copytree(source, git_dir, symlinks=True, ignore=left_out)
    if (source / "config.worktree").exists():
        shutil.copy(source / "config.worktree", meta)
    if (shared / "rr-cache").is_dir():
        shutil.copytree(shared / "rr-cache", git_dir / "rr-cache", dirs_exist_ok=True)
    for name in ("objects/pack", "refs", "hooks"):
        (git_dir / name).mkdir(parents=True, exist_ok=True)
    for name in ("info/exclude", "info/attributes"):
        files.link_inside(shared / name, git_dir, name)
    settings = (each.removeprefix("extensions.").replace(" ", " = ", 1) for each in extensions)
    lines = "".join(f"\t{each}\n" for each in settings)
    config = _OWN_CONFIG.format(version=int(bool(lines)), extensions=lines, meta=meta.name)
    (git_dir / "config").write_text(config)
    # This file can name another config, and a sandbox protects only files that exist. With it, git
    # would lock a reftable twice.
    if not (git_dir / "reftable").exists():
        (git_dir / "commondir").write_text(".\n")

    named = (git_dir / name for name in _BRANCH_FILES)
    branches = [os.fsdecode(each.read_bytes()).strip() for each in named if each.is_file()]
    state = (each for pattern in _STATE_FILES for each in git_dir.glob(pattern) if each.is_file())
    ids = {found.decode() for each in state for found in _OBJECT_ID.findall(each.read_bytes())}
    return [each.removeprefix("refs/heads/") for each in branches], sorted(ids)


def _attach(private: PrivateRepository) -> None:
    files.write_inside(os.fsencode(f"{private.worktree}/.git\n"), private.meta, "gitdir")
    if is_attached(private):
        return
    for path in (*files.walk(private.git_dir), *files.walk(private.meta), private.git_dir.parent):
        if not path.is_symlink() and (path.is_file() or path.is_dir()):
            sync(path)
    private.worktree.mkdir(parents=True, exist_ok=True)
    files.write_inside(_pointer_to(private.git_dir), private.worktree, ".git")
    sync(private.worktree / ".git")


def _delete(private: PrivateRepository) -> None:
    files.delete(private.git_dir)
    files.delete(private.meta)
    with suppress(OSError):
        private.git_dir.parent.rmdir()


def _pointer_to(git_dir: Path) -> bytes:
    return os.fsencode(f"gitdir: {git_dir}\n")


def _quoted(path: Path) -> str:
    """Return a path as a value in git's config."""
    escaped = str(path).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
