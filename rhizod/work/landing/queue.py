"""A repository's merge queue: the background task that takes one step after another."""

import logging
import math
import time
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import trio

from rhizod.base import children
from rhizod.base.rpc.errors import Refused, RhizoError, is_transient
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing import planner, refs
from rhizod.work.landing.catch_up.records import CatchUpStates
from rhizod.work.landing.catch_up.step import CatchUp
from rhizod.work.landing.findings import FindingsStore
from rhizod.work.landing.move.errors import Blocked
from rhizod.work.landing.move.recovery import has_unfinished_move, recover
from rhizod.work.landing.publisher import end_if_landed
from rhizod.work.landing.records import Landings
from rhizod.work.landing.steps import Step
from rhizod.work.landing.waiting_landings import MAX_RETRY_DELAY, WaitingLandings
from rhizod.work.workspace.gate_worktree import lock_file
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings, TrustedSettingsStore

log = logging.getLogger(__name__)


@dataclass
class _Running:
    """A step that is being taken, and the means to stop it."""

    step: Step
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    ended: trio.Event = field(default_factory=trio.Event)


@dataclass
class _CatchUpRequest:
    """A request to bring in the upstream, for those who wait for its result."""

    ended: trio.Event = field(default_factory=trio.Event)
    error: Exception | None = None


class MergeQueue:
    """Checks and publishes one repository's queued landings, one run of the gate at a time.

    A blocked landing is retried with backoff, and does not hold up the landings behind it.
    """

    def __init__(self, daemon: Daemon, repository: Path) -> None:
        self._daemon = daemon
        self._repository = repository
        self._landings = daemon.service(Landings)
        self._findings = daemon.service(FindingsStore)
        self._waiting = WaitingLandings(self._landings, repository)
        self._wakeup = trio.Event()
        self._running: _Running | None = None
        self._catch_up: _CatchUpRequest | None = None
        daemon.run_with_retries(self._run)

    def wake(self) -> None:
        self._wakeup.set()

    def retry_blocked(self) -> None:
        """Look at the blocked landings now, since something that they may wait for has ended."""
        self._waiting.retry_at = trio.current_time()
        self.wake()

    async def catch_up(self) -> None:
        """Bring in the upstream, as it was last fetched, between two steps. Raises `Refused`."""
        request = self._catch_up = self._catch_up or _CatchUpRequest()
        self.wake()
        await request.ended.wait()
        if request.error:
            raise request.error

    async def interrupt(self, landing_id: str) -> None:
        """Stop any step that involves a landing. Other landings in it are planned again."""
        if (running := self._running) and landing_id in running.step.landings:
            running.scope.cancel()
            await running.ended.wait()

    async def cancel(self, landing_id: str, by: str) -> None:
        """Stop any check of a landing and withdraw it, unless it turns out to have ended."""
        self._waiting.withdrawing.add(landing_id)
        try:
            await self.interrupt(landing_id)
            if not self._running:
                await self._try_to_recover()
            if (landing := self._landings.find(landing_id)).passed and landing.is_open:
                if not self._running:  # a dead daemon's child may be moving the branch just now
                    async with self._exclusive():
                        pass
                with suppress(Refused):
                    tip = await self._team.tip_of(landing.branch)
                    await end_if_landed(self._daemon, self._team, landing, tip)
            self._landings.advance(landing_id, "withdrawn", decided_by=by)
        finally:
            self._waiting.withdrawing.discard(landing_id)
            self.wake()

    async def _run(self) -> None:
        await self._try_to_recover()  # first, as an interrupted move may have left refs locked
        with suppress(Refused):
            await refs.repair(self._team.git(), self._landings)
        while True:
            self._wakeup = trio.Event()
            if await self._is_catch_up_due():
                await self._take_catch_up_step()
            if await self._has_work() and await self._take_step():
                continue
            # Only looking shows that a red tip has moved, or that a move can now be recovered.
            must_look = self._findings.of(self._team).red or not await self._try_to_recover()
            look_at = trio.current_time() + MAX_RETRY_DELAY if must_look else math.inf
            with trio.move_on_at(min(look_at, self._waiting.retry_at)):
                await self._wakeup.wait()

    async def _is_catch_up_due(self) -> bool:
        """Whether to bring in the upstream now: on request, or as a conflict may be resolved."""
        team = self._team
        conflict = self._daemon.service(CatchUpStates).of(team).conflict
        if not (self._catch_up or conflict):
            return False
        with suppress(Refused):  # the step itself reports what is wrong
            if tip := await Trunk(self._daemon, team).tip():
                if conflict and conflict.tip == tip and not self._catch_up:
                    return False
                queue = self._waiting.for_planner(team, tip)
                return planner.may_move_tip(self._findings.of(team), queue, time.time())
        return True

    async def _take_catch_up_step(self) -> None:
        request, self._catch_up = self._catch_up or _CatchUpRequest(), None
        try:
            async with self._exclusive() as lock:
                team = self._team
                if team.branch and team.upstream and not team.uses_pull_requests:
                    await CatchUp(self._daemon, team, lock, team.branch, team.upstream).run()
        except (Blocked, OSError) as error:
            message = f"{self._team.upstream} cannot come into {self._team.branch} yet. {error}"
            hint = "`rhizoctl land sync` tries again at once."
            request.error = Refused("upstream_blocked", message, hint)
        except Exception as error:
            if not isinstance(error, RhizoError):
                log.exception("bringing the upstream into %s failed", self._repository)
            request.error = error
        finally:
            request.ended.set()

    async def _has_work(self) -> bool:
        """Whether there is a step to take. It takes no lock, so a red tip is cheap to watch."""
        team = self._team
        if (findings := self._findings.of(team)).red:
            with suppress(Refused):
                if tip := await Trunk(self._daemon, team).tip():
                    queue = self._waiting.for_planner(team, tip)
                    _, action = planner.plan(findings, queue, time.time())
                    return not isinstance(action, planner.Wait)
                self._findings.save(
                    team, planner.Findings()
                )  # the branch is gone, or landing is off
        return bool(self._waiting.ids())

    async def _take_step(self) -> bool:
        """Take one step under the gate's lock, and return whether to go on at once.

        An unexpected error blocks the step's landings, so that the others do not wait for ever.
        """
        step = None
        try:
            async with self._exclusive() as lock:
                step = Step(self._daemon, self._team, lock, self._waiting)
                await self._take_unless_interrupted(step)
        except Blocked as blocked:
            reason = str(blocked)
        except Exception as error:
            if isinstance(error, RhizoError) and is_transient(error):
                raise
            if not isinstance(error, OSError | Refused):
                log.exception("the merge queue of %s failed", self._repository)
            if step:
                self._waiting.separate_if_repeated(step.landings[: self._team.settings.land_batch])
            reason = f"Rhizo could not go on: {error}"
        else:
            return True
        affected = step.landings if step else self._waiting.ids()
        self._waiting.block(affected, reason)
        return bool(affected)

    async def _take_unless_interrupted(self, step: Step) -> None:
        running = self._running = _Running(step)
        try:
            with running.scope:
                await step.take()
        finally:
            self._running = None
            running.ended.set()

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
