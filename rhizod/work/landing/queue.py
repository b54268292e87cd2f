"""A repository's merge queue: merge, run the gate and move the branch, one landing at a time.

A crash may interrupt any step. So each attempt first asks git whether the commit has landed, and
trusts a saved gate result only while the branch and the gate are unchanged.
"""

import errno
import logging
import math
import os
import shutil
import time
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

import trio

from rhizod.base import children, disk
from rhizod.base.rpc.errors import Refused, RhizoError, is_transient
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing import refs, review
from rhizod.work.landing.candidates import Candidate, explain, nothing_to_land_error
from rhizod.work.landing.commits import Conflict
from rhizod.work.landing.move.branch import Move, Moved, checkout_of
from rhizod.work.landing.move.errors import Blocked
from rhizod.work.landing.move.index_repair import guard_index
from rhizod.work.landing.move.recovery import has_unfinished_move, recover
from rhizod.work.landing.records import Landings, StoredLanding
from rhizod.work.workspace import runner, submodules
from rhizod.work.workspace.gate_worktree import GateWorktree, lock_file
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings, TrustedSettingsStore

log = logging.getLogger(__name__)

MIN_RETRY_DELAY, MAX_RETRY_DELAY = 0.25, 5
"""The shortest and longest delay, in seconds, between attempts at a blocked landing."""
MAX_CONFLICT_FILES = 200
_DISK_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "Out of diskspace")
_FREE_SPACE = "Free some space on that disk."


class MergeQueue:
    """Lands one repository's queued landings, oldest first, in a background task.

    A blocked landing is retried with backoff, and does not hold up the landings behind it.
    """

    def __init__(self, daemon: Daemon, repository: Path) -> None:
        self._daemon = daemon
        self._repository = repository
        self._landings = daemon.service(Landings)
        self._wakeup = trio.Event()
        self._attempts: dict[str, tuple[trio.CancelScope, trio.Event]] = {}
        self._withdrawing: set[str] = set()
        self._retries: dict[str, tuple[float, float]] = {}
        """By blocked landing: the time of its next attempt, and its current backoff delay."""
        daemon.run_with_retries(self._run)

    def wake(self) -> None:
        self._wakeup.set()

    async def cancel(self, landing_id: str, by: str) -> None:
        """Stop any attempt at a landing and withdraw it, unless it turns out to have ended."""
        self._withdrawing.add(landing_id)
        try:
            if attempt := self._attempts.get(landing_id):
                attempt[0].cancel()
                await attempt[1].wait()
            if not self._attempts:
                await self._try_to_recover()
            if (landing := self._landings.find(landing_id)).passed and landing.is_open:
                if not self._attempts:  # a dead daemon's child may be moving the branch just now
                    async with self._exclusive():
                        pass
                with suppress(Refused):
                    await self._mark_if_landed(landing, await self._tip_of(landing))
            self._landings.advance(landing_id, "withdrawn", decided_by=by)
        finally:
            self._withdrawing.discard(landing_id)
            self.wake()

    async def _run(self) -> None:
        await self._try_to_recover()  # first, as an interrupted move may have left refs locked
        with suppress(Refused):
            await refs.repair(self._team.git(), self._landings)
        while True:
            self._wakeup = trio.Event()
            queued = self._landings.in_repository(self._repository, "queued")
            self._retries = {q.id: self._retries[q.id] for q in queued if q.id in self._retries}
            due = {
                landing.id: self._retries.get(landing.id, (-math.inf, 0))[0]
                for landing in queued
                if landing.id not in self._withdrawing
            }
            if first := next((each for each in due if due[each] <= trio.current_time()), None):
                await self._process(first)
            elif not due and not await self._try_to_recover():
                # A cancelled landing left a move that cannot be recovered yet.
                with trio.move_on_after(MAX_RETRY_DELAY):
                    await self._wakeup.wait()
            else:
                with trio.move_on_at(min(due.values(), default=math.inf)):
                    await self._wakeup.wait()

    async def _try_to_recover(self) -> bool:
        """Finish or undo an interrupted move of the branch. Return False if one still remains."""
        try:
            if await has_unfinished_move(self._team):
                async with self._exclusive() as lock:
                    await recover(self._team, lock)
        except (Blocked, OSError):
            return False
        return True

    async def _process(self, landing_id: str) -> None:
        """Attempt a landing under the gate's lock. An unexpected error marks it as blocked."""
        try:
            async with self._exclusive() as lock:
                await self._attempt_unless_withdrawn(landing_id, lock)
        except Exception as error:  # later landings must not wait for ever
            if isinstance(error, RhizoError) and is_transient(error):
                raise
            if not isinstance(error, OSError):
                log.exception("landing %s failed", landing_id)
            self._mark_blocked(self._landings.find(landing_id), f"Rhizo could not go on: {error}")

    async def _attempt_unless_withdrawn(self, landing_id: str, lock: children.Lock) -> None:
        landing = self._landings.find(landing_id)
        if landing.state != "queued" or landing_id in self._withdrawing:
            return
        scope, ended = self._attempts[landing_id] = trio.CancelScope(), trio.Event()
        try:
            with scope:
                await self._attempt_and_record(landing, lock)
        finally:
            del self._attempts[landing_id]
            ended.set()

    async def _attempt_and_record(self, landing: StoredLanding, lock: children.Lock) -> None:
        """Attempt a landing, and record a block, a conflict or a failure on it."""
        try:
            await self._attempt(landing, lock)
        except Blocked as blocked:
            is_full = any(text in str(blocked) for text in _DISK_FULL)
            self._mark_blocked(landing, f"{blocked}\n{_FREE_SPACE}" if is_full else str(blocked))
        except Conflict as conflict:
            files = conflict.files[:MAX_CONFLICT_FILES]
            self._landings.advance(landing.id, "conflicted", files=files, detail=conflict.advice)
        except Refused as refusal:
            if is_transient(refusal):
                raise
            if await self._is_disk_full(refusal):
                self._mark_blocked(landing, f"{refusal.message}\n{_FREE_SPACE}")
            else:
                self._landings.advance(landing.id, "failed", detail=explain(refusal))

    async def _is_disk_full(self, refusal: Refused) -> bool:
        """Whether a full disk caused the refusal, in which case the landing should not fail."""
        if refusal.code in ("git_failed", "commit_failed"):  # git seldom says why
            for folder in (self._repository, self._daemon.home.data):
                with suppress(Refused):
                    if (await disk.read(folder, shutil.disk_usage, folder)).free < children.MIB:
                        return True
        return refusal.code != "gate_failed" and any(t in refusal.message for t in _DISK_FULL)

    async def _attempt(self, landing: StoredLanding, lock: children.Lock) -> None:
        """Merge the landing, check the result, and move the branch to it.

        If the branch moves meanwhile, the landing stays queued and is attempted again.
        """
        team = self._team
        if git_env := self._landings.git_envs.get(landing.id):
            team = team.model_copy(update={"git_env": team.git_env | git_env})
        await recover(team, lock)
        try:
            tip = await self._tip_of(landing)
        except Refused as refusal:
            raise Blocked(f"{refusal.message}\n{refusal.hint}") from None
        if await self._mark_if_landed(landing, tip):
            return
        if team.branch != landing.branch:
            message = f"{landing.branch} is no longer the trusted land.branch."
            raise Refused("branch_changed", message)
        trunk = Trunk(self._daemon, team)
        trunk.remember(tip := tip or await trunk.ensure_branch(landing.worktree))
        landing = await self._merge_and_check(landing, team, lock, tip)
        if await review.send_back_if_needed(self._daemon, team, landing, tip):
            return
        assert landing.merged
        move = Move(team, lock, landing.branch, tip, landing.merged)
        try:
            moved = await move.make(f"rhizo: {landing.id}")
        except Blocked:
            if await team.git().tip(landing.branch) == tip:
                raise
            return
        await self._finish(landing, moved)
        with suppress(Refused):
            for carried in self._landings.in_repository(self._repository, "in_review"):
                await self._mark_if_landed(carried, await self._tip_of(carried))

    async def _merge_and_check(
        self, landing: StoredLanding, team: TrustedSettings, lock: children.Lock, tip: str
    ) -> StoredLanding:
        """Build the candidate on `tip` and run the gate, unless a saved result is still valid."""
        gate = runner.name_of(team.gate) if team.gate else ""
        if landing.passed and landing.checked_with != team.digest:
            landing = self._landings.update(landing.id, passed=False)
        if landing.base == tip and landing.merged and await team.git().commit(landing.merged):
            # The candidate may have landed just before a crash, and been taken off since.
            work = await Trunk(self._daemon, team).work_in(landing.merged, tip)
            if landing.passed and landing.gate == gate and not work.left_out:
                return landing
            if landing.blocked:
                await Move(team, lock, landing.branch, tip, landing.merged).check()
        candidate = Candidate(await GateWorktree.of(self._daemon, team, lock))
        if not (work := await candidate.worktree.trunk.work_in(landing.commit, tip)).own:
            raise nothing_to_land_error(landing.branch, work)
        merged = await candidate.build(landing, work, tip)
        facts = {"base": tip, "merged": merged, "is_copy": bool(work.left_out)}
        self._landings.update(landing.id, **facts, passed=False, gate="")
        if landing.blocked:  # do not run the gate again while the move is still blocked
            await Move(team, lock, landing.branch, tip, merged).check()
            self._landings.update(landing.id, blocked="")
        await candidate.check(merged, tip)
        return self._landings.update(landing.id, passed=True, gate=gate, checked_with=team.digest)

    async def _tip_of(self, landing: StoredLanding) -> str | None:
        return await self._team.git().tip(landing.branch)

    async def _mark_if_landed(self, landing: StoredLanding, tip: str | None) -> bool:
        """Mark the landing as landed if `tip` contains it. Return whether the landing has ended.

        It may have landed just before a crash, as part of another landing, or by hand.
        """
        git, merged = self._team.git(), landing.passed and landing.merged
        if tip and merged and await git.commit(merged) and await git.contains(tip, merged):
            await self._finish(landing)
        elif tip and await git.contains(tip, landing.commit):
            self._landings.advance(
                landing.id,
                "reached_branch",
                tip=tip,
                gate="",
                detail="It was on the branch already.",
            )
        return not self._landings.find(landing.id).is_open

    async def _finish(self, landing: StoredLanding, moved: Moved | None = None) -> None:
        """Update the checkout's index and submodules after a move, and mark the landing as landed.

        After a crash this runs again, without `moved`.
        """
        assert landing.base and landing.merged
        team, notes = self._team, []
        await guard_index(self._daemon, team, landing.branch, landing.base, landing.merged, moved)
        if team.branch == landing.branch:
            (trunk := Trunk(self._daemon, team)).remember(landing.merged)
            if landing.is_copy:
                trunk.remember(landing.commit)
        if landing.is_copy:
            notes.append(
                "Copies of its own commits were landed, without those that had been on "
                f"{landing.branch} before. Start new work from {landing.branch}."
            )
        try:
            await _update_submodules(team, landing.branch, landing.base)
        except (Blocked, Refused) as error:
            notes.append(f"Run `git submodule update` in the main checkout, which failed: {error}")
        if notes:
            notes.insert(0, landing.verdict)
        self._landings.advance(
            landing.id, "reached_branch", tip=landing.merged, detail=" ".join(notes)
        )

    def _mark_blocked(self, landing: StoredLanding, reason: str) -> None:
        """Record why the landing is blocked, and schedule its next attempt with backoff."""
        pause = min(2 * self._retries.get(landing.id, (0, MIN_RETRY_DELAY / 2))[1], MAX_RETRY_DELAY)
        self._retries[landing.id] = (trio.current_time() + pause, pause)
        now = self._landings.find(landing.id)
        if now.is_open and now.blocked != reason:
            since = now.changed_at if now.blocked else time.time()
            self._landings.update(landing.id, blocked=reason, changed_at=since)

    @property
    def _team(self) -> TrustedSettings:
        return self._daemon.service(TrustedSettingsStore)[self._repository]

    def _exclusive(self) -> AbstractAsyncContextManager[children.Lock]:
        return children.exclusive(lock_file(self._daemon, self._repository))


async def _update_submodules(team: TrustedSettings, branch: str, old: str) -> None:
    """Update the submodules in the branch's checkout, after the branch moved from `old`."""
    markers = (trio.Path(team.repository, "modules"), trio.Path(team.checkout, ".gitmodules"))
    if any([await each.exists() for each in markers]) and (
        checkout := await checkout_of(team, branch)
    ):
        await submodules.follow(team.git(checkout), old)


class MergeQueues:
    """The daemon's merge queues, one for each repository."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._queues: dict[Path, MergeQueue] = {}

    def of(self, repository: Path) -> MergeQueue:
        """Return the repository's queue, starting it on first use."""
        if repository not in self._queues:
            self._queues[repository] = MergeQueue(self._daemon, repository)
        return self._queues[repository]
