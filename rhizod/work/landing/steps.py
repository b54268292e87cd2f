"""One step of a merge queue: ask the planner what is next, and do that.

A crash may interrupt any step. So each first asks git what has landed, and a saved pass is trusted
only while the branch and the trusted settings are unchanged.
"""

import time
from typing import assert_never

from rhizod.base import children
from rhizod.base.concurrency import gather
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing import planner, protection, review
from rhizod.work.landing.checker import Checker, FailedRun, git_env_of
from rhizod.work.landing.findings import FindingsStore
from rhizod.work.landing.move.errors import Blocked, failures_as_blocked
from rhizod.work.landing.move.recovery import recover
from rhizod.work.landing.planner import Findings
from rhizod.work.landing.publisher import BranchPublisher, Publisher, end_if_landed
from rhizod.work.landing.pull_request_publisher import PullRequestPublisher
from rhizod.work.landing.records import Landings, PassedBatch, StoredLanding
from rhizod.work.landing.waiting_landings import WaitingLandings
from rhizod.work.workspace import runner
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings


class Step:
    """One action of the planner, taken under the queue's lock."""

    def __init__(
        self,
        daemon: Daemon,
        team: TrustedSettings,
        lock: children.Lock,
        queue: WaitingLandings,
    ) -> None:
        self._daemon, self._team, self._lock = daemon, team, lock
        self._queue = queue
        self._records = daemon.service(Landings)
        self._project_key = ""
        self.landings = queue.ids()
        """The landings that the step is about. They are narrowed down as it goes."""

    async def take(self) -> None:
        await recover(self._team, self._lock)
        with failures_as_blocked():
            tip, protected = await gather(
                self._catch_up_with_branch, lambda: protection.patterns_of(self._team)
            )
        if not tip:
            return
        queue = self._queue.for_planner(self._team, tip)
        known = self._daemon.service(FindingsStore).of(self._team)
        findings, action = planner.plan(known, queue, time.time())
        match action:
            case planner.Check():
                self.landings = list(action.changes)
                await self._check(self._checker(queue, protected), findings, action, tip)
            case planner.CheckTip():
                self.landings = list(findings.failure.changes if findings.failure else ())
                await self._check_tip(
                    self._checker(queue, protected), findings, action.commit, queue
                )
            case planner.Blame():
                output, failure = action.output, runner.summary_of(action.output)
                self._records.advance(action.change, "failed", detail=output, failure=failure)
                self._save(findings)
            case planner.Hold():
                assert findings.red
                self._hold(self._records.find(action.change), action.output, findings.red.since)
                self._save(findings)
            case planner.Wait():
                pass
            case _:
                assert_never(action)

    async def _catch_up_with_branch(self) -> str | None:
        """End the landings that are past planning, and return the tip of the landing branch.

        Those have landed just before a crash, or are for a branch that is no longer trusted.
        """
        daemon, team, trunk = self._daemon, self._team, Trunk(self._daemon, self._team)
        tip = await trunk.tip()
        for landing in map(self._records.find, self.landings):
            is_pass_stale = landing.is_open and landing.passed and landing.passed.base != tip
            if landing.branch != team.branch:
                await self._end_for_other_branch(landing)
            elif is_pass_stale and not await end_if_landed(daemon, team, landing, tip):
                self._records.update(landing.id, passed=None)
        remaining = (each for each in map(self._records.find, self.landings) if each.is_open)
        if not tip and (oldest := next(remaining, None)):
            return await trunk.ensure_branch(oldest.worktree)
        return tip

    async def _end_for_other_branch(self, landing: StoredLanding) -> None:
        tip = await self._team.tip_of(landing.branch)
        if not await end_if_landed(self._daemon, self._team, landing, tip):
            detail = f"{landing.branch} is no longer the trusted branch to land on."
            self._records.advance(landing.id, "failed", detail=detail, merged=None)

    async def _check(
        self, checker: Checker, findings: Findings, check: planner.Check, tip: str
    ) -> None:
        """Check a batch, unless it has passed already, and publish it if it passes."""
        if not (passed := await checker.earlier_pass(check)):
            passed = await self._run(checker, findings, check)
        if not passed:
            return
        self.landings = passed.landings
        self._save(findings := planner.after_pass(findings, passed.landings))
        await self._request_reviews(passed)
        members = map(self._records.find, passed.landings)
        is_approved = all(each.state == "queued" and not each.awaits_review for each in members)
        if is_approved and passed.base == tip:
            await self._publish(checker.publisher, findings, passed)

    async def _run(
        self, checker: Checker, findings: Findings, check: planner.Check
    ) -> PassedBatch | None:
        batch = await checker.form_batch(check)
        self.landings = batch.ids
        if not batch.members:
            return None
        if isinstance(result := await checker.run(batch), FailedRun):
            self._save(planner.after_failure(findings, batch.ids, check.base, result.output))
            return None
        if planner.is_flaky(findings, batch.ids, check.base):
            for landing_id in batch.ids:
                self._records.update(landing_id, flaky=True)
        return result

    async def _request_reviews(self, passed: PassedBatch) -> None:
        """Ask for the review that a landing which has passed alone is waiting for, if any."""
        for landing in map(self._records.find, passed.landings):
            # One of its commits may have been rejected in another landing while the gate ran.
            await review.require_if_carrying(self._daemon, self._team, landing, passed.base)
        first, *others = passed.landings
        if not others and self._records.find(first).awaits_review:
            self._records.advance(first, "review_requested")

    async def _publish(self, publisher: Publisher, findings: Findings, batch: PassedBatch) -> None:
        try:
            if await publisher.publish(batch):
                self._save(planner.after_landing(findings, batch.landings, batch.base, batch.head))
        except Blocked:
            self._queue.separate_if_repeated(batch.landings)
            raise

    async def _check_tip(
        self, checker: Checker, findings: Findings, commit: str, queue: planner.Queue
    ) -> None:
        result = await checker.run(await checker.empty_batch(commit))
        if isinstance(result, FailedRun):
            self._save(
                planner.after_tip_failed(findings, commit, result.output, queue, time.time())
            )
        else:
            self._save(planner.after_tip_passed(findings, commit))

    def _hold(self, landing: StoredLanding, output: str, red_since: float) -> None:
        """Hold a landing for a red tip. Its author is told once, however often the tip moves."""
        detail = (
            f"{landing.branch} fails the gate by itself, without this change.\n"
            f"The landing stays queued, and goes on when {landing.branch} passes again. Your user "
            "has been told. Leave that failure alone, unless fixing it is your task.\n"
            f"This is the output with your change merged:\n{output}"
        )
        if landing.held_since:
            self._records.update(landing.id, detail=detail)
        else:
            news = {"held_since": red_since, "failure": runner.summary_of(output)}
            self._records.advance(landing.id, "held", detail=detail, **news)

    def _checker(self, queue: planner.Queue, protected: list[str]) -> Checker:
        """Return a checker that has the git variables of the step's oldest landing."""
        daemon, team, lock = self._daemon, self._team, self._lock
        if oldest := next(map(self._records.find, self.landings or queue.waiting), None):
            team = team.model_copy(update={"git_env": git_env_of(daemon, oldest)})
            self._project_key = oldest.project_key
        publisher: Publisher = BranchPublisher(daemon, team, lock)
        if team.uses_pull_requests:
            publisher = PullRequestPublisher(daemon, team)
        return Checker(daemon, team, lock, publisher, self._queue, protected)

    def _save(self, findings: Findings) -> None:
        self._daemon.service(FindingsStore).save(self._team, findings, self._project_key)
