"""`Move`: advancing the landing branch, and the files of its checkout, without harming any work."""

import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import trio

import rhizod
from rhizod.base import children, git
from rhizod.base.concurrency import gather
from rhizod.base.git import Change, Git
from rhizod.base.rpc.errors import Refused
from rhizod.work.landing.move import obstacles, staging
from rhizod.work.landing.move.errors import Blocked, failures_as_blocked
from rhizod.work.landing.move.journal import FOLDER, Interference, Journal, Stamp, stamp_of
from rhizod.work.landing.move.locks import IndexLock
from rhizod.work.landing.move.recovery import edited_index, recover
from rhizod.work.workspace.trusted_settings import TrustedSettings

PATIENCE = 120
"""Seconds for which a move that has begun may go on after its daemon has ended."""
_SHOWN_BYTES = 2000
# Without `site`, which is slow, Python must be told where the packages are.
_PACKAGES = [str(Path(each.__path__[0]).parent) for each in (rhizod, psutil)]
_MOVER = (
    *(sys.executable, "-I", "-S", "-X", "utf8", "-c"),
    f"import sys; sys.path += {_PACKAGES!r}; "
    "from rhizod.work.landing.move.mover import main; main(*sys.argv[1:])",
)


@dataclass(frozen=True)
class Moved:
    """The result of a move: the checkout that it changed, if any, and the index that it wrote."""

    checkout: Path | None
    index_file: Path
    index_stamp: Stamp | None


@dataclass(frozen=True)
class _CheckoutState:
    """A checkout in which nothing blocks the move. Its stamps predate that check."""

    git: Git
    git_dir: Path
    changes: dict[str, Change]
    stamps: dict[str, Stamp | None]
    index_stamp: Stamp | None


@dataclass(frozen=True)
class Move:
    """A move of `branch` from the commit `old` to `new`, made under the queue's lock."""

    team: TrustedSettings
    lock: children.Lock
    branch: str
    old: str
    new: str

    async def check(self) -> Path | None:
        """Return where the branch is checked out, if anywhere. Raises `Blocked` if it must wait."""
        with failures_as_blocked():
            state = await self._inspect_checkout()
        return state.git.folder if state else None

    async def make(self, reason: str) -> Moved:
        """Move the branch, or raise `Blocked`. It can be cancelled only while files are staged."""
        with failures_as_blocked():
            state = await self._inspect_checkout()
            folder = self.team.repository / FOLDER
            await trio.Path(folder).mkdir()
            try:
                async with self._mover(folder, state, reason) as mover:
                    journal = await self._stage(folder, state)
                    with trio.CancelScope(shield=True):
                        await self._carry_out(mover)
                        if state:
                            await _refresh_index(state.git, journal)
            finally:
                with suppress(Blocked):  # the next move begins with another recovery
                    await recover(self.team, self.lock)
        return Moved(journal.checkout, journal.index_file, journal.new_index)

    async def _inspect_checkout(self) -> _CheckoutState | None:
        """Return the state of the branch's checkout, or None if it is not checked out.

        Raises `Blocked` if anything is in the way.
        """
        await recover(self.team, self.lock)
        checkout, changes, _ = await gather(
            lambda: checkout_of(self.team, self.branch),
            lambda: self.team.git().raw_diff("diff-tree", self.old, self.new),
            lambda: trio.to_thread.run_sync(
                obstacles.require_branch_at_rest, self.team, self.branch
            ),
        )
        if not checkout:
            return None

        def read() -> tuple[Path, Stamp | None, dict[str, Stamp | None]]:
            git_dir = obstacles.git_dir_of(self.team, self.branch, checkout)
            stamps = {path: stamp_of(checkout / path) for path in changes}
            return git_dir, stamp_of(git_dir / "index"), stamps

        git_dir, index_stamp, stamps = await trio.to_thread.run_sync(read)
        git = self.team.git(checkout, self.lock)
        _, pending, _, filters = await gather(
            lambda: obstacles.require_checkout_at_rest(git, git_dir, self.branch),
            lambda: obstacles.pending_changes(git, changes),
            lambda: obstacles.require_no_hidden_edits(git, changes),
            lambda: staging.filters_run_from(git),
        )
        return _CheckoutState(git.with_options(*filters), git_dir, pending, stamps, index_stamp)

    async def _stage(self, folder: Path, state: _CheckoutState | None) -> Journal:
        """Stage the new files, if the branch is checked out, and save the journal."""
        ref = f"refs/heads/{self.branch}"
        journal = Journal(folder, ref, self.old, self.new, self.team.repository)
        if state:
            journal = journal._replace(
                git_dir=state.git_dir, checkout=state.git.folder, old_index=state.index_stamp
            )
            journal = await staging.stage(state.git, journal, state.changes, state.stamps)
        await trio.to_thread.run_sync(journal.save)
        return journal

    @asynccontextmanager
    async def _mover(
        self, folder: Path, state: _CheckoutState | None, reason: str
    ) -> AsyncIterator[trio.Process]:
        """Start the mover early, so that it is ready when the files are."""
        async with children.start(
            [*_MOVER, folder, reason],
            cwd=state.git.folder if state else self.team.repository,
            env=self.team.git_env,
            stdin=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            lock=self.lock,
            umask=self.team.umask,
            patience=PATIENCE,
        ) as mover:
            try:
                yield mover
            finally:
                assert mover.stdin
                with trio.move_on_after(1, shield=True):
                    await mover.stdin.aclose()  # ends a mover that has not begun
                    await mover.wait()

    async def _carry_out(self, mover: trio.Process) -> None:
        """Tell the mover to begin, and wait for it. Raises `Blocked` if it fails."""
        assert mover.stdin and mover.stdout
        output = b""
        with trio.move_on_after(git.TIMEOUT):
            with suppress(trio.BrokenResourceError):
                await mover.stdin.send_all(b"staged\n")
            async for data in mover.stdout:
                output = (output + data)[-_SHOWN_BYTES:]
            await mover.wait()
        if mover.returncode != 0:
            cause = output.decode(errors="replace").strip() or "The move was cut short."
            raise Blocked(f"Cannot move {self.branch} yet: {cause}")


async def checkout_of(team: TrustedSettings, branch: str) -> Path | None:
    """The worktree in which a branch is checked out, if any."""
    worktrees = await team.git().worktrees()
    paths = [each.path for each in worktrees if each.branch == branch and not each.is_gone]
    if len(paths) > 1:
        where = " and ".join(map(str, paths))
        raise Blocked(f"{branch} is checked out in {where}. Keep it in only one.")
    # With --separate-git-dir, git names its own folder as the main worktree.
    return team.checkout if paths == [team.repository] else next(iter(paths), None)


async def _refresh_index(checkout: Git, journal: Journal) -> None:
    """Update the index's record of the moved files, if `git diff-files` would take them for edited.

    A rename sets a file's ctime, which git compares in whole seconds.
    """

    def is_stale() -> bool:
        added = (checkout.folder / each.path for each in journal.steps if each.action == "add")
        times = (each.lstat() for each in added)
        has_copies = any(journal.folder.glob("shelf-*"))
        return has_copies or any(int(each.st_ctime) != int(each.st_mtime) for each in times)

    def install(refreshed: Path) -> None:
        with IndexLock(journal).held():
            if stamp_of(journal.index_file) == journal.new_index:
                refreshed.rename(journal.index_file)

    with suppress(Interference, OSError, Refused):  # the person's next `git status` does it too
        if await trio.to_thread.run_sync(is_stale):
            refreshed = await edited_index(checkout, journal, "update-index", "-q", "--refresh")
            await trio.to_thread.run_sync(install, refreshed)
