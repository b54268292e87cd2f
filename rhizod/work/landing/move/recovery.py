"""Recovery: ending the move whose folder is still in a repository, whatever stopped it.

The person may have worked in the checkout since. What they have edited, staged or committed stays.
"""

import os
from pathlib import Path

import trio

from rhizod.base import children
from rhizod.base.git import NO_HOOKS, Git
from rhizod.work.landing.move import shelves
from rhizod.work.landing.move.errors import Blocked, failures_as_blocked
from rhizod.work.landing.move.journal import FOLDER, Interference, Journal, duplicate, stamp_of
from rhizod.work.landing.move.locks import IndexLock, RefLocks
from rhizod.work.landing.move.processes import REF_WRITERS, running_git
from rhizod.work.workspace.trusted_settings import TrustedSettings


async def has_unfinished_move(team: TrustedSettings) -> bool:
    return await trio.Path(team.repository, FOLDER).exists()


async def recover(team: TrustedSettings, lock: children.Lock) -> None:
    """Finish or undo the last move, if it is unfinished. Raises `Blocked` if that must wait.

    The caller holds the queue's lock, so no mover is running.
    """
    folder = team.repository / FOLDER
    with trio.CancelScope(shield=True), failures_as_blocked():
        if not await has_unfinished_move(team):
            return
        if journal := await trio.to_thread.run_sync(Journal.load, folder):
            await _remove_ref_locks(team, journal)
            if journal.checkout and not journal.is_settled:
                await _settle(team.git(journal.checkout, lock), journal)
            await trio.to_thread.run_sync(IndexLock(journal).release)
        await trio.to_thread.run_sync(shelves.discard, folder)


async def _remove_ref_locks(team: TrustedSettings, journal: Journal) -> None:
    """Remove the ref locks that a killed mover has left."""
    locks = RefLocks(journal)
    if not await trio.to_thread.run_sync(locks.left_behind):
        return
    worktrees = [each.path for each in await team.git().worktrees()]

    def remove() -> None:
        found = locks.left_behind()
        places = [team.repository, team.checkout, *worktrees]
        if not locks.were_confirmed and (running := running_git(places, REF_WRITERS)):
            raise Blocked(running)  # the locks may be that command's
        for each in set(found) & set(locks.left_behind()):
            each.unlink()
        locks.note_released()

    await trio.to_thread.run_sync(remove)


async def _settle(checkout: Git, journal: Journal) -> None:
    """Finish the move if the branch has the new commit, and otherwise undo it."""
    if not await trio.Path(checkout.folder, ".git").exists():
        return  # the checkout has been removed
    # After a long time, git may have pruned a commit that never landed.
    tip, new = await checkout.commit(journal.ref), await checkout.commit(journal.new)
    if tip and new and await _has_moved(checkout, journal.old, new, tip):
        await trio.to_thread.run_sync(journal.finish)
        return
    try:
        await trio.to_thread.run_sync(IndexLock(journal).acquire)
    except Interference as error:
        raise Blocked(f"A move that was cut short cannot be undone yet: {error}") from None
    await _undo(checkout, journal)


async def _has_moved(git: Git, old: str, new: str, tip: str) -> bool:
    """Whether a branch that is now at `tip` was moved from `old` to `new`, perhaps backwards."""
    if not await git.contains(tip, new):
        return False
    is_backwards = await git.commit(old) and await git.contains(old, new)
    return not (is_backwards and await git.contains(tip, old))


async def _undo(checkout: Git, journal: Journal) -> None:
    """Undo the move at every path where the person has not staged or committed something else."""
    staged = await checkout.raw_diff("diff-index", "--cached", journal.old)
    # An entry is ours if it is that of the new commit, and the person has not committed it.
    if ours := staged.keys() & journal.paths:
        ours &= (await checkout.raw_diff("diff-index", "--cached", "HEAD")).keys()
        ours -= (await checkout.raw_diff("diff-index", "--cached", journal.new)).keys()
    if ours == set(journal.paths) and stamp_of(journal.index_file) == journal.new_index:
        await trio.to_thread.run_sync(journal.restore_index)
    elif ours:
        paths = os.fsencode("".join(f"{path}\0" for path in ours))
        reset = (
            "reset",
            "--quiet",
            "--no-refresh",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        )
        copy = await edited_index(checkout, journal, *reset, journal.old, stdin=paths)
        await trio.Path(copy).rename(journal.index_file)
    await trio.to_thread.run_sync(journal.undo, staged.keys() - ours)


async def edited_index(checkout: Git, journal: Journal, *command: str, stdin: bytes = b"") -> Path:
    """Run a git command on a copy of the index, and return the copy.

    If the command is killed, it leaves no lock on the real index.
    """
    copy = journal.folder / "index.edited"

    def begin() -> None:
        for leftover in (copy, copy.with_name(f"{copy.name}.lock")):
            leftover.unlink(missing_ok=True)
        duplicate(journal.index_file, copy)

    await trio.to_thread.run_sync(begin)
    git = checkout.with_options(*NO_HOOKS, "--literal-pathspecs", "-c", "core.fsync=index")
    await git.with_env(GIT_INDEX_FILE=str(copy)).text(*command, stdin=stdin)
    return copy
