"""Carrying out the planner's checks: forming a batch, and running the gate on it."""

from collections.abc import Iterable
from dataclasses import dataclass

from rhizod.base import children
from rhizod.base.rpc.errors import Refused
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing import planner, protection, review
from rhizod.work.landing.batches import Batch, Member, explain
from rhizod.work.landing.commits import Conflict
from rhizod.work.landing.move.errors import Blocked
from rhizod.work.landing.publisher import Publisher, end_if_landed
from rhizod.work.landing.records import Landings, PassedBatch, StoredLanding
from rhizod.work.landing.runs import GateRuns
from rhizod.work.landing.waiting_landings import WaitingLandings, require_own_fault
from rhizod.work.workspace import runner
from rhizod.work.workspace.gate_worktree import GateWorktree
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings, TrustedSettingsStore

MAX_CONFLICT_FILES = 200


@dataclass(frozen=True)
class FailedRun:
    """A run that did not pass."""

    output: str


@dataclass(frozen=True)
class Checker:
    """Checks landings and tips in the gate's worktree. It is used under the queue's lock."""

    daemon: Daemon
    team: TrustedSettings
    lock: children.Lock
    publisher: Publisher
    queue: WaitingLandings
    protected: list[str]
    """The patterns of the protected paths."""

    async def earlier_pass(self, check: planner.Check) -> PassedBatch | None:
        """Return a batch of the planned landings that has passed already, and is still valid."""
        batch = self._landings.find(check.changes[0]).passed
        if not batch or (batch.base, batch.settings) != (check.base, self.team.digest):
            return None
        if not set(batch.landings) <= set(check.changes):
            return None
        members = list(map(self._landings.find, batch.landings))
        is_intact = all(each.passed == batch for each in members)
        if not (is_intact and await self.team.git().commit(batch.head)):
            return None
        # It may have landed just before a crash, and been taken off the branch since.
        if (await Trunk(self.daemon, self.team).work_in(batch.head, batch.base)).left_out:
            return None
        return batch if len(members) == 1 or await self._is_clear(batch.base, batch.head) else None

    async def form_batch(self, check: planner.Check) -> Batch:
        """Merge the planned landings. Those that cannot go on are ended, blocked or passed over."""
        batch = await self._form_batch(check, finds_blocked=False)
        if len(batch.members) > 1 and not await self._is_clear(batch.base, batch.head):
            # One landing that is blocked would waste the run for them all.
            return await self._form_batch(check, finds_blocked=True)
        return batch

    async def run(self, batch: Batch) -> PassedBatch | FailedRun:
        """Run the gate on a batch. A pass is saved on its landings."""
        self._save(batch, None)
        try:
            await batch.check(self.daemon.service(GateRuns), self.publisher.check_further)
        except Refused as refusal:
            await require_own_fault(self.daemon, self.team.repository, refusal)
            return FailedRun(explain(refusal))
        passed = PassedBatch(
            landings=batch.ids, base=batch.base, head=batch.head, settings=self.team.digest
        )
        self._save(batch, passed)
        return passed

    async def empty_batch(self, base: str) -> Batch:
        return Batch(await GateWorktree.of(self.daemon, self.team, self.lock), base)

    async def _form_batch(self, check: planner.Check, *, finds_blocked: bool) -> Batch:
        batch = await self.empty_batch(check.base)
        waiting = set(self.queue.ids())
        for landing in map(self._landings.find, check.changes):
            if landing.state != "queued" or landing.id not in waiting:
                continue
            try:
                await self._add_or_end(batch, landing, finds_blocked=finds_blocked)
            except Blocked as blocked:
                self.queue.block([landing.id], str(blocked), blocked.retry_after)
            if len(batch.members) == check.size or any(each.is_alone for each in batch.members):
                break
        return batch

    async def _add_or_end(
        self, batch: Batch, landing: StoredLanding, *, finds_blocked: bool
    ) -> None:
        try:
            if member := await self._admit(batch, landing):
                if landing.blocked or finds_blocked:
                    await self.publisher.require_clear(batch.base, member.result)
                await batch.add(member)
        except Conflict as conflict:
            files = conflict.files[:MAX_CONFLICT_FILES]
            self._landings.advance(landing.id, "conflicted", files=files, detail=conflict.advice)
        except Refused as refusal:
            await require_own_fault(self.daemon, self.team.repository, refusal)
            if not batch.members:  # else it is tried again, with no other change beneath it
                self._landings.advance(landing.id, "failed", detail=explain(refusal), merged=None)

    async def _admit(self, batch: Batch, landing: StoredLanding) -> Member | None:
        """Return the landing as the next member, or else end it or send it for review if due."""
        daemon, team = self.daemon, self.team
        work = await batch.worktree.trunk.work_in(landing.commit, batch.base)
        if not work.own and await end_if_landed(daemon, team, landing, batch.base):
            return None
        if await review.require_if_carrying(daemon, team, landing, batch.base):
            return None
        if not (member := await batch.try_on_top(landing, work, git_env_of(daemon, landing))):
            return None
        if not (member := await self.publisher.as_published(batch, member)):
            return None
        # A merge can reach paths that the submitted commits did not name, by following a rename.
        paths = await protection.among(await self._own_changes(batch, member), self.protected)
        return None if await review.require_if_protected(daemon, team, landing, paths) else member

    async def _own_changes(self, batch: Batch, member: Member) -> Iterable[str]:
        """Return the files that a member changes, other than by merging the upstream."""
        trunk = batch.worktree.trunk
        base = await trunk.with_upstream(member.base, member.landing.commit)
        return (
            member.changes if base == member.base else await trunk.git.changed(base, member.result)
        )

    async def _is_clear(self, base: str, head: str) -> bool:
        try:
            await self.publisher.require_clear(base, head)
        except Blocked:
            return False
        return True

    def _save(self, batch: Batch, passed: PassedBatch | None) -> None:
        """Record each member's place in the batch, and whether the batch has passed."""
        gate = runner.name_of(self.team.gate) if passed and self.team.gate else ""
        for member in batch.members:
            self._landings.update(
                member.landing.id,
                base=member.base,
                merged=member.result,
                is_copy=bool(member.work.left_out),
                passed=passed,
                gate=gate,
                blocked="",
            )

    @property
    def _landings(self) -> Landings:
        return self.daemon.service(Landings)


def git_env_of(daemon: Daemon, landing: StoredLanding) -> dict[str, str]:
    """Return git's trusted variables, with those of whoever submitted the landing."""
    trusted = daemon.service(TrustedSettingsStore)[landing.repository].git_env
    return trusted | daemon.service(Landings).git_envs.get(landing.id, {})
