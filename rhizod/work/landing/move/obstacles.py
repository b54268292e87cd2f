"""What a move must wait for: uncommitted work in its way, and git operations in progress."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

import trio

from rhizod.base import git
from rhizod.base.git import Change, Git
from rhizod.base.repository import Repository
from rhizod.work.landing.move.changes import had_file, is_new
from rhizod.work.landing.move.errors import Blocked
from rhizod.work.landing.move.journal import files_in, is_folder
from rhizod.work.landing.move.locks import index_is_locked
from rhizod.work.landing.move.processes import INDEX_WRITERS, running_git
from rhizod.work.workspace.trusted_settings import TrustedSettings

MOST_PATHSPECS = 200
_LARGEST_READ = 256 * 1024
_SYMLINK_MODE = "120000"


def require_branch_at_rest(team: TrustedSettings, branch: str) -> None:
    """Raise `Blocked` if any worktree is rebasing or bisecting the branch.

    Both detach HEAD, so the branch looks unused, and aborting a rebase would erase the landing.
    """
    for git_dir in (team.repository, *team.repository.glob("worktrees/*")):
        if operation := _operation_on(branch, git_dir):
            linked = _lines(git_dir / "gitdir")
            raise _busy(operation, branch, Path(linked[0]).parent if linked else team.checkout)


def git_dir_of(team: TrustedSettings, branch: str, checkout: Path) -> Path:
    """Return a checkout's git folder. Raises `Blocked` if the checkout has gone."""
    found = Repository.around(checkout)
    if not found or (found.worktree, found.common_dir) != (checkout, team.repository):
        raise Blocked(f"{branch} is checked out in {checkout}, which is not there.")
    return found.git_dir


async def require_checkout_at_rest(checkout: Git, git_dir: Path, branch: str) -> None:
    """Raise `Blocked` if a git operation or command is under way, or the index is locked."""
    if operation := await checkout.operation():
        raise _busy(operation, branch, checkout.folder)

    def require_no_command() -> None:
        if running := running_git([checkout.folder], INDEX_WRITERS):
            raise Blocked(running)
        if (lock := git_dir / "index.lock").exists():
            raise Blocked(index_is_locked(lock))

    await trio.to_thread.run_sync(require_no_command)


async def pending_changes(checkout: Git, changes: dict[str, Change]) -> dict[str, Change]:
    """The changes that the checkout does not have yet. Raises `Blocked` if work is in their way."""
    options = ("--porcelain=v2", "-z", "--no-renames", "-uno", "--ignore-submodules=all")
    paths = changes if len(changes) <= MOST_PATHSPECS else ()
    status = await checkout.fields("--literal-pathspecs", "status", *options, "--", *paths)
    pending, endangered = dict(changes), set[str]()
    for entry in status:
        fields = entry.split(" ", 10 if entry.startswith("u") else 8)
        if change := changes.get(fields[-1]):
            if fields[1].endswith(".") and fields[7] == change.blob:
                del pending[change.path]
            else:
                endangered.add(change.path)
    endangered |= await trio.to_thread.run_sync(_untracked_in_the_way, checkout.folder, pending)
    _require_none(checkout.folder, endangered)
    return pending


async def require_no_hidden_edits(checkout: Git, changes: dict[str, Change]) -> None:
    """Raise `Blocked` if the move would overwrite an edit that `git status` does not show.

    Git overlooks files that are marked assume-unchanged or skip-worktree.
    """
    suspects = {path: change for path, change in changes.items() if had_file(change)}
    if len(suspects) <= MOST_PATHSPECS:  # reading a few files is quicker than reading the index
        suspects = await trio.to_thread.run_sync(_not_as_committed, checkout.folder, suspects)
    if not suspects:
        return
    paths = suspects if len(suspects) <= MOST_PATHSPECS else ()
    command = ("--literal-pathspecs", "ls-files", "-v", "-z", "--sparse")
    listed = await checkout.fields(*command, "--", *paths)
    marked = filter(None, (suspects.get(entry[2:]) for entry in listed if entry[0] in "hsS"))
    edited = {change.path for change in marked if await _is_edited(checkout, change)}
    _require_none(checkout.folder, edited)


def _not_as_committed(root: Path, changes: dict[str, Change]) -> dict[str, Change]:
    """Leave out the changes whose file is small, and has exactly the bytes of its old blob."""

    def is_as_committed(change: Change) -> bool:
        with suppress(OSError):
            found = (root / change.path).lstat()
            if stat.S_ISREG(found.st_mode) and found.st_size <= _LARGEST_READ:
                blob = b"blob %d\0%b" % (found.st_size, (root / change.path).read_bytes())
                digest = hashlib.sha1 if len(change.old_blob) == 40 else hashlib.sha256
                return digest(blob).hexdigest() == change.old_blob
        return False

    return {path: change for path, change in changes.items() if not is_as_committed(change)}


async def _is_edited(checkout: Git, change: Change) -> bool:
    path = trio.Path(checkout.folder, change.path)
    if await path.is_symlink():
        target = await checkout.text("cat-file", "blob", change.old_blob)
        return change.old_mode != _SYMLINK_MODE or str(await path.readlink()) != str(Path(target))
    if not await path.is_file():
        return await path.exists()
    return await checkout.text("hash-object", "--", change.path) != change.old_blob


def _require_none(checkout: Path, endangered: set[str]) -> None:
    if endangered:
        raise Blocked(
            f"It would overwrite work in {checkout} that is not committed: "
            f"{git.listed(endangered)}. Commit, stash or move that."
        )


def _untracked_in_the_way(root: Path, changes: dict[str, Change]) -> set[str]:
    """Return the untracked files that the move would replace.

    Ignored files count too, although git would overwrite those unasked.
    """
    removed = {path.casefold(): path for path, change in changes.items() if change.letter == "D"}

    def is_going(name: str) -> bool:
        """Whether the move deletes this file.

        On a disk that ignores case, the move may know the file by another spelling.
        """
        if not (old := removed.get(name.casefold())) or not os.path.lexists(root / old):
            return False
        return os.path.samestat((root / old).lstat(), (root / name).lstat())

    added = (path for path, change in changes.items() if is_new(change))
    return {name for path in added for name in _occupants(root, path) if not is_going(name)}


def _occupants(root: Path, path: str) -> list[str]:
    """Return the files that must go before a file can be written at `path`."""
    for each in (*reversed(Path(path).parents[:-1]), Path(path)):
        if not os.path.lexists(root / each):
            return []
        if not is_folder(root / each):
            return [str(each)]
    return [str(each.relative_to(root)) for each in files_in(root / path)]


def _operation_on(branch: str, git_dir: Path) -> str | None:
    rebased = ("rebase-merge/head-name", "rebase-merge/update-refs", "rebase-apply/head-name")
    if any(f"refs/heads/{branch}" in _lines(git_dir / name) for name in rebased):
        return "rebase"
    return "bisect" if branch in _lines(git_dir / "BISECT_START") else None


def _lines(file: Path) -> list[str]:
    try:
        return os.fsdecode(file.read_bytes()).splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []


def _busy(operation: str, branch: str, worktree: Path) -> Blocked:
    return Blocked(f"A {operation} on {branch} is in progress in {worktree}. Finish or abort it.")
