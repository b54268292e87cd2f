"""The merge queue of one repository: merge, gate and move, one landing at a time.

Any step may be cut short. An attempt therefore begins by asking git whether the commit has landed,
and trusts a saved result only while the branch and the gate are what they were.
"""

import logging
import math
import time
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

import trio

from rhizoctl.gate import name_of
from rhizod import children
from rhizod.daemon.runtime import Daemon
from rhizod.landing import review
from rhizod.landing.mending import guard_index
from rhizod.landing.merging import Conflict, Workbench, folder_for
from rhizod.landing.moving import Blocked, Move
from rhizod.landing.records import Landings, StoredLanding
from rhizod.rpc.errors import Refused, may_pass
from rhizod.workspace.teams import Team, Teams
from rhizod.workspace.updating import ensure_branch

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 0.25, 5
"""Seconds between attempts at a landing that is blocked."""
MOST_FILES = 200


class MergeQueue:
    def __init__(self, daemon: Daemon, repository: Path) -> None:
        self._daemon = daemon
        self._repository = repository
        self._landings = daemon.part(Landings)
        self._news = trio.Event()
        self._attempts: dict[str, tuple[trio.CancelScope, trio.Event]] = {}
        self._withdrawing: set[str] = set()
        self._retries: dict[str, tuple[float, float]] = {}
        """When each blocked landing is due again, and the pause before that."""
        daemon.insist(self._work)

    def wake(self) -> None:
        self._news.set()

    async def cancel(self, landing_id: str, by: str) -> None:
        """Withdraw a landing, unless it turns out to have ended."""
        self._withdrawing.add(landing_id)
        try:
            if attempt := self._attempts.get(landing_id):
                attempt[0].cancel()
                await attempt[1].wait()
            if (landing := self._landings.find(landing_id)).passed and landing.is_open:
                if not self._attempts:  # a dead daemon's child may be moving the branch just now
                    async with self._exclusive():
                        pass
                with suppress(Refused):
                    await self._note_if_landed(landing)
            if self._landings.find(landing_id).is_open:
                self._landings.enter(landing_id, "cancelled", decided_by=by)
        finally:
            self._withdrawing.discard(landing_id)
            self.wake()

    async def _work(self) -> None:
        while True:
            self._news = trio.Event()
            queued = self._landings.in_repository(self._repository, "queued")
            self._retries = {q.id: self._retries[q.id] for q in queued if q.id in self._retries}
            due = {
                landing.id: self._retries.get(landing.id, (-math.inf, 0))[0]
                for landing in queued
                if landing.id not in self._withdrawing
            }
            if first := next((each for each in due if due[each] <= trio.current_time()), None):
                await self._take(first)
            else:
                with trio.move_on_at(min(due.values(), default=math.inf)):
                    await self._news.wait()

    async def _take(self, landing_id: str) -> None:
        async with self._exclusive() as lock:
            landing = self._landings.find(landing_id)
            if landing.state != "queued" or landing_id in self._withdrawing:
                return
            scope, ended = self._attempts[landing_id] = trio.CancelScope(), trio.Event()
            try:
                with scope:
                    await self._settle(landing, lock)
            finally:
                del self._attempts[landing_id]
                ended.set()

    async def _settle(self, landing: StoredLanding, lock: children.Lock) -> None:
        try:
            await self._attempt(landing, lock)
        except Blocked as blocked:
            self._hold_back(landing, str(blocked))
        except Conflict as conflict:
            self._landings.enter(landing.id, "conflict", files=conflict.files[:MOST_FILES])
        except Refused as refusal:
            if may_pass(refusal):
                raise
            self._landings.enter(landing.id, "failed", detail=refusal.message)
        except Exception as error:  # the landings behind it must not wait for ever
            if not isinstance(error, OSError):
                log.exception("landing %s failed", landing.id)
            self._hold_back(landing, f"Rhizo could not go on: {error}")

    async def _attempt(self, landing: StoredLanding, lock: children.Lock) -> None:
        """Returns with the landing still queued if the branch has moved meanwhile."""
        team = self._team
        if await self._note_if_landed(landing):
            return
        if team.branch != landing.branch:
            message = f"{landing.branch} is no longer the trusted land.branch."
            raise Refused("branch_changed", message)
        tip = await ensure_branch(team, landing.worktree)
        landing = await self._merge_and_check(landing, team, lock, tip)
        if await review.send_back_if_needed(self._daemon, team, landing, tip):
            return
        assert landing.merged
        try:
            await Move(team, lock, landing.branch, tip, landing.merged).make(f"rhizo: {landing.id}")
        except Blocked:
            if await team.git().tip(landing.branch) == tip:
                raise
            return
        await guard_index(self._daemon, team, landing.branch, tip, landing.merged)
        self._landings.enter(landing.id, "landed", tip=landing.merged)
        with suppress(Refused):
            for carried in self._landings.in_repository(self._repository, "in_review"):
                await self._note_if_landed(carried)

    async def _merge_and_check(
        self, landing: StoredLanding, team: Team, lock: children.Lock, tip: str
    ) -> StoredLanding:
        gate = name_of(team.gate) if team.gate else ""
        if landing.base == tip and landing.merged:
            if landing.passed and landing.gate == gate:
                return landing
            if landing.blocked:
                await Move(team, lock, landing.branch, tip, landing.merged).check()
        workbench = Workbench(self._daemon, team, lock)
        merged = await workbench.merge(landing, tip)
        self._landings.update(landing.id, base=tip, merged=merged, passed=False, gate="")
        if landing.blocked:  # no gate is run again until that is cleared up
            await Move(team, lock, landing.branch, tip, merged).check()
            self._landings.update(landing.id, blocked="")
        await workbench.check(merged)
        return self._landings.update(landing.id, passed=True, gate=gate)

    async def _note_if_landed(self, landing: StoredLanding) -> bool:
        """It may have landed just before a crash, inside another landing, or by hand."""
        git = self._team.git()
        try:
            tip = await git.tip(landing.branch)
        except Refused as refusal:
            if landing.id not in self._attempts:
                raise
            raise Blocked(f"{refusal.message}\n{refusal.hint}") from None
        if not tip or not await git.contains(tip, landing.commit):
            return False
        if landing.passed and landing.merged and await git.contains(tip, landing.merged):
            assert landing.base
            await guard_index(
                self._daemon, self._team, landing.branch, landing.base, landing.merged
            )
            outcome = {"tip": landing.merged}
        else:
            outcome = {"tip": tip, "gate": "", "detail": "It was on the branch already."}
        if self._landings.find(landing.id).is_open:
            self._landings.enter(landing.id, "landed", **outcome)
        return True

    def _hold_back(self, landing: StoredLanding, reason: str) -> None:
        pause = min(2 * self._retries.get(landing.id, (0, FIRST_RETRY / 2))[1], LAST_RETRY)
        self._retries[landing.id] = (trio.current_time() + pause, pause)
        now = self._landings.find(landing.id)
        if now.is_open and now.blocked != reason:
            since = now.changed_at if now.blocked else time.time()
            self._landings.update(landing.id, blocked=reason, changed_at=since)

    @property
    def _team(self) -> Team:
        return self._daemon.part(Teams)[self._repository]

    def _exclusive(self) -> AbstractAsyncContextManager[children.Lock]:
        return children.exclusive(folder_for(self._daemon, self._repository) / "lock")


class MergeQueues:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._queues: dict[Path, MergeQueue] = {}

    def of(self, repository: Path) -> MergeQueue:
        """It runs from the first time that it is asked for."""
        if repository not in self._queues:
            self._queues[repository] = MergeQueue(self._daemon, repository)
        return self._queues[repository]
