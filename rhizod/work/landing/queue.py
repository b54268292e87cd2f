"""A repository's merge queue: the background task that asks the planner, and does as it says.

A crash may interrupt any step. So each step first asks git what has landed, and trusts a saved pass
only while the branch and the trusted settings are unchanged.
"""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import assert_never

import trio

from rhizod.base import children
from rhizod.base.rpc.errors import Refused, RhizoError, is_transient
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing import planner, refs, review
from rhizod.work.landing.blocking import MAX_RETRY_DELAY, BlockedLandings
from rhizod.work.landing.checker import Checker, settings_for
from rhizod.work.landing.findings import FindingsStore
from rhizod.work.landing.move.errors import Blocked, failures_as_blocked
from rhizod.work.landing.move.recovery import has_unfinished_move, recover
from rhizod.work.landing.planner import Findings
from rhizod.work.landing.publisher import BranchPublisher, end_if_landed
from rhizod.work.landing.records import Landings, PassedBatch, StoredLanding
from rhizod.work.workspace.gate_worktree import lock_file
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings, TrustedSettingsStore

log = logging.getLogger(__name__)


@dataclass
class _Step:
    """The step that the queue is taking."""

    landings: list[str]
    """Those that it is about. The step is stopped if one of them is withdrawn."""
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    ended: trio.Event = field(default_factory=trio.Event)


class MergeQueue:
    """Checks and publishes one repository's queued landings, one run of the gate at a time.

    A blocked landing is retried with backoff, and does not hold up the landings behind it.
    """

    def __init__(self, daemon: Daemon, repository: Path) -> None:
        self._daemon = daemon
        self._repository = repository
        self._landings = daemon.service(Landings)
        self._findings = daemon.service(FindingsStore)
        self._blocked = BlockedLandings(self._landings)
        self._wakeup = trio.Event()
        self._step: _Step | None = None
        self._withdrawing: set[str] = set()
        self._separated: set[str] = set()
        """Landings of a batch that met an error which none of them can be told apart by."""
        daemon.run_with_retries(self._run)

    def wake(self) -> None:
        self._wakeup.set()

    async def interrupt(self, landing_id: str) -> None:
        """Stop any step that involves a landing. Other landings in it are planned again."""
        if (step := self._step) and landing_id in step.landings:
            step.scope.cancel()
            await step.ended.wait()

    async def cancel(self, landing_id: str, by: str) -> None:
        """Stop any check of a landing and withdraw it, unless it turns out to have ended."""
        self._withdrawing.add(landing_id)
        try:
            await self.interrupt(landing_id)
            if not self._step:
                await self._try_to_recover()
            if (landing := self._landings.find(landing_id)).passed and landing.is_open:
                if not self._step:  # a dead daemon's child may be moving the branch just now
                    async with self._exclusive():
                        pass
                with suppress(Refused):
                    tip = await self._team.git().tip(landing.branch)
                    await end_if_landed(self._daemon, self._team, landing, tip)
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
            if await self._has_work() and await self._take_step():
                continue
            # Only looking shows that a red tip has moved, or that a move can now be recovered.
            must_look = self._findings.of(self._team).red or not await self._try_to_recover()
            look_at = trio.current_time() + MAX_RETRY_DELAY if must_look else math.inf
            with trio.move_on_at(min(look_at, self._blocked.retry_at)):
                await self._wakeup.wait()

    async def _has_work(self) -> bool:
        """Whether there is a step to take. It takes no lock, so a red tip is cheap to watch."""
        team = self._team
        if not (findings := self._findings.of(team)).red:
            return bool(self._waiting())
        with suppress(Refused):
            if not (tip := await Trunk(self._daemon, team).tip()):
                self._findings.save(team, Findings())  # the branch is gone, or landing is off
                return bool(self._waiting())
            _, action = planner.plan(findings, self._as_planned(tip), time.time())
            return not isinstance(action, planner.Wait)
        return False

    async def _take_step(self) -> bool:
        """Take one step under the gate's lock, and return whether to go on at once.

        An unexpected error blocks the step's landings, so that the others do not wait for ever.
        """
        step = _Step(self._waiting())
        try:
            async with self._exclusive() as lock:
                self._step, step.landings = step, self._waiting()
                with step.scope:
                    await self._plan_and_act(step, lock)
        except Blocked as blocked:
            self._blocked.block(step.landings, str(blocked))
            return bool(step.landings)
        except Exception as error:
            if isinstance(error, RhizoError) and is_transient(error):
                raise
            if not isinstance(error, OSError | Refused):
                log.exception("the merge queue failed on %s", step.landings)
            if self._step:
                self._separated.update(step.landings)
            self._blocked.block(step.landings, f"Rhizo could not go on: {error}")
            return bool(step.landings)
        finally:
            self._step = None
            step.ended.set()
        return True

    async def _plan_and_act(self, step: _Step, lock: children.Lock) -> None:
        team = self._team
        await recover(team, lock)
        if not (tip := await self._tip_after_ending_what_has_landed(team)):
            return
        queue = self._as_planned(tip)
        findings, action = planner.plan(self._findings.of(team), queue, time.time())
        match action:
            case planner.Check():
                step.landings = list(action.changes)
                await self._check(step, self._checker(step, lock), findings, action, queue)
            case planner.CheckTip():
                step.landings = list(findings.failure.changes if findings.failure else ())
                await self._check_tip(self._checker(step, lock), findings, action.commit, queue)
            case planner.Blame():
                self._landings.advance(action.change, "failed", detail=action.output)
                self._findings.save(team, findings)
            case planner.Hold():
                assert findings.red
                self._hold(self._landings.find(action.change), action.output, findings.red.since)
                self._findings.save(team, findings)
            case planner.Wait():
                pass
            case _:
                assert_never(action)

    async def _tip_after_ending_what_has_landed(self, team: TrustedSettings) -> str | None:
        """Return the tip of the landing branch, after ending the landings that are past planning.

        Those have landed just before a crash, or are for a branch that is no longer trusted.
        """
        trunk = Trunk(self._daemon, team)
        with failures_as_blocked():
            tip = await trunk.tip()
            for landing in map(self._landings.find, self._waiting()):
                if landing.branch != team.branch:
                    await self._end_for_other_branch(team, landing)
                elif landing.is_open and landing.passed and landing.passed.base != tip:
                    await self._end_or_forget_pass(team, landing, tip)
            if not tip and (waiting := self._waiting()):
                return await trunk.ensure_branch(self._landings.find(waiting[0]).worktree)
        return tip

    async def _end_or_forget_pass(
        self, team: TrustedSettings, landing: StoredLanding, tip: str | None
    ) -> None:
        if not await end_if_landed(self._daemon, team, landing, tip):
            self._landings.update(landing.id, passed=None)

    async def _end_for_other_branch(self, team: TrustedSettings, landing: StoredLanding) -> None:
        tip = await team.git().tip(landing.branch)
        if not await end_if_landed(self._daemon, team, landing, tip):
            detail = f"{landing.branch} is no longer the trusted land.branch."
            self._landings.advance(landing.id, "failed", detail=detail, merged=None)

    async def _check(
        self,
        step: _Step,
        checker: Checker,
        findings: Findings,
        check: planner.Check,
        queue: planner.Queue,
    ) -> None:
        """Check a batch, unless it has passed already, and go on with it if it passes."""
        result: PassedBatch | str | None = await checker.earlier_pass(check)
        if not result:
            batch = await checker.form_batch(check)
            step.landings = batch.ids
            if not batch.members:
                return
            result = await checker.run(batch)
            if not isinstance(result, str) and planner.is_flaky(
                findings, result.landings, check.base
            ):
                for landing_id in result.landings:
                    self._landings.update(landing_id, flaky=True)
        if isinstance(result, str):
            self._save(checker, planner.after_failure(findings, step.landings, check.base, result))
            return
        step.landings = result.landings
        self._save(checker, findings := planner.after_pass(findings, result.landings))
        if await self._may_publish(checker.team, result) and result.base == queue.tip:
            await self._publish(checker, findings, result)

    async def _may_publish(self, team: TrustedSettings, batch: PassedBatch) -> bool:
        """Whether a batch that has passed needs no more reviews. If one is due, ask for it."""
        for landing_id in batch.landings:
            # One of its commits may have been rejected in another landing while the gate ran.
            landing = self._landings.find(landing_id)
            await review.require_if_carrying(self._daemon, team, landing, batch.base)
        members = list(map(self._landings.find, batch.landings))
        if len(members) == 1 and members[0].awaits_review:
            self._landings.advance(members[0].id, "review_requested")
        return all(each.state == "queued" and not each.awaits_review for each in members)

    async def _publish(self, checker: Checker, findings: Findings, batch: PassedBatch) -> None:
        try:
            if await checker.publisher.publish(batch):
                landed = planner.after_landing(findings, batch.landings, batch.base, batch.head)
                self._save(checker, landed)
        except Blocked:
            # Nothing was seen in the way of this second attempt, so one member may be the cause.
            if self._landings.find(batch.landings[0]).blocked:
                self._separated.update(batch.landings)
            raise

    async def _check_tip(
        self, checker: Checker, findings: Findings, commit: str, queue: planner.Queue
    ) -> None:
        result = await checker.run(await checker.empty_batch(commit))
        if isinstance(result, str):
            findings = planner.after_tip_failed(findings, commit, result, queue, time.time())
        else:
            findings = planner.after_tip_passed(findings, commit)
        self._save(checker, findings)

    def _hold(self, landing: StoredLanding, output: str, red_since: float) -> None:
        """Hold a landing for a red tip. Its author is told once, however often the tip moves."""
        detail = (
            f"{landing.branch} fails the gate by itself, without this change.\n"
            f"The landing stays queued, and goes on when {landing.branch} passes again. Your user "
            "has been told. Leave that failure alone, unless fixing it is your task.\n"
            f"This is the output with your change merged:\n{output}"
        )
        if landing.held_since:
            self._landings.update(landing.id, detail=detail)
        else:
            self._landings.advance(landing.id, "held", held_since=red_since, detail=detail)

    def _waiting(self) -> list[str]:
        """Return the ids of the queued landings that can be checked now, oldest first."""
        left_out = self._blocked.not_yet_due() | self._withdrawing
        queued = self._landings.in_repository(self._repository, "queued")
        return [each.id for each in queued if each.id not in left_out]

    def _as_planned(self, tip: str) -> planner.Queue:
        queued, settings = (
            self._landings.in_repository(self._repository, "queued"),
            self._team.settings,
        )
        self._separated &= {each.id for each in queued}
        alone = frozenset(self._separated | {each.id for each in queued if each.awaits_review})
        return planner.Queue(
            self._waiting(), alone, tip, settings.land_batch, settings.gate_retries
        )

    def _checker(self, step: _Step, lock: children.Lock) -> Checker:
        """Return a checker that has the git variables of the step's oldest landing."""
        daemon, oldest = self._daemon, self._oldest(step.landings)
        team = settings_for(daemon, oldest) if oldest else self._team
        return Checker(daemon, team, lock, BranchPublisher(daemon, team, lock), self._blocked)

    def _save(self, checker: Checker, findings: Findings) -> None:
        oldest = self._oldest(findings.failure.changes if findings.failure else ())
        self._findings.save(checker.team, findings, oldest.project_key if oldest else "")

    def _oldest(self, landing_ids: Sequence[str]) -> StoredLanding | None:
        """Return the first of these landings, or else the oldest that waits."""
        return next(map(self._landings.find, landing_ids or self._waiting()), None)

    async def _try_to_recover(self) -> bool:
        """Finish or undo an interrupted move of the branch. Return False if one still remains."""
        try:
            if await has_unfinished_move(self._team):
                async with self._exclusive() as lock:
                    await recover(self._team, lock)
        except (Blocked, OSError):
            return False
        return True

    @property
    def _team(self) -> TrustedSettings:
        return self._daemon.service(TrustedSettingsStore)[self._repository]

    def _exclusive(self) -> AbstractAsyncContextManager[children.Lock]:
        return children.exclusive(lock_file(self._daemon, self._repository))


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
