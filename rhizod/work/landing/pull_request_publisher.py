"""Publishing a landing as a pull request.

The queue only decides what is to be pushed, and checks that. The repository's poller then pushes
it, so a slow or absent network never holds up the gate.
"""

import hashlib
import re
from dataclasses import dataclass

from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing import pre_push, rework, stacked_work
from rhizod.work.landing.batches import Batch, Member
from rhizod.work.landing.publisher import end_as_landed_before
from rhizod.work.landing.pull_requests import PullRequests
from rhizod.work.landing.records import Landings, PassedBatch, Push, StoredLanding
from rhizod.work.workspace import branches, private_sync
from rhizod.work.workspace.trusted_settings import TrustedSettings

_NOT_IN_A_NAME = re.compile(r"[^a-z0-9]+")
_LONGEST_NAME = 40


@dataclass(frozen=True)
class PullRequestPublisher:
    """Hands each landing that has passed to the poller. It is used under the queue's lock."""

    daemon: Daemon
    team: TrustedSettings

    async def as_published(self, batch: Batch, member: Member) -> Member | None:
        landing, git = member.landing, self.team.git()
        if not member.changes:  # there would be nothing to review
            end_as_landed_before(self._landings, landing, batch.base)
            return None
        work = member.result if member.work.left_out else landing.commit
        push = Push(branch=_branch_for(landing), work=work, commit=work)
        landing = landing.model_copy(update={"push": push, "base": batch.base})
        known = await self.daemon.service(PullRequests).continued_by(landing, git)
        await stacked_work.require_independent(self.daemon, git, member, known)
        if known:
            if known.head != known.push.commit:  # a conflict would have the author merge it
                await private_sync.share_branch_with_all(
                    self.daemon, landing.repository, known.remote_branch
                )
            commit = await rework.on_top_of(known, landing, work, batch.base, batch.worktree)
            push = Push(branch=known.branch, work=work, commit=commit, onto=known.head)
            # The last commit of mended work says little, and its author may have forgotten --task.
            kept = {"subject"} if landing.task else {"subject", "task", "task_revision"}
            self._landings.update(landing.id, **known.landing.model_dump(include=kept))
        landing = self._landings.update(landing.id, push=push, base=batch.base)
        if push.commit == work:
            return member
        mended = landing.model_copy(update={"commit": push.commit})
        if not (all_work := await batch.worktree.trunk.work_in(push.commit, batch.base)).own:
            end_as_landed_before(self._landings, landing, batch.base)
            return None
        return await batch.try_on_top(mended, all_work, self.team.git_env)

    async def require_clear(self, base: str, head: str) -> None:
        """Nothing of the person's is ever in the way of a pull request."""

    async def check_further(self, batch: Batch) -> None:
        for push in filter(None, (self._landings.find(each).push for each in batch.ids)):
            if not self.team.gate:
                await batch.worktree.reset(batch.head)
                await batch.worktree.prepare()
            await pre_push.run(batch.worktree, push)

    async def publish(self, batch: PassedBatch) -> bool:
        for landing_id in batch.landings:
            not_held = {"held_since": None, "detail": "", "failure": "", "blocked": ""}
            self._landings.update(landing_id, awaits_push=True, **not_held)
        return False

    @property
    def _landings(self) -> Landings:
        return self.daemon.service(Landings)


def _branch_for(landing: StoredLanding) -> str:
    """Return the name of a new pull request's branch. A requeued landing gets another."""
    words = _NOT_IN_A_NAME.sub("-", (landing.task or landing.subject).lower())[:_LONGEST_NAME]
    unique = hashlib.sha256(f"{landing.id} {landing.round}".encode()).hexdigest()[:8]
    parts = (words.strip("-"), unique)
    return branches.PREFIX + "-".join(filter(None, parts))
