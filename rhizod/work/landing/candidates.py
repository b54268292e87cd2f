"""Building and checking the candidate: the commit that a landing would put on the branch.

All of this happens in the gate's worktree, so the person's and the agents' files are not touched.
"""

import shlex
from dataclasses import dataclass
from functools import partial

from rhizod.base.concurrency import gather
from rhizod.base.git import listed
from rhizod.base.rpc.errors import Refused
from rhizod.work.landing import commits, submodule_checks
from rhizod.work.landing.commits import Conflict
from rhizod.work.landing.records import StoredLanding
from rhizod.work.workspace.gate_worktree import GateWorktree
from rhizod.work.workspace.trunk import Work


@dataclass(frozen=True)
class Candidate:
    """Builds and checks candidate commits in the gate's worktree."""

    worktree: GateWorktree

    async def build(self, landing: StoredLanding, work: Work, tip: str) -> str:
        """Return the commit that has the landing's work on top of `tip`. Raises `Conflict`."""
        if work.restored_files:
            raise Refused(
                "restores_removed",
                f"It amends a commit that was taken off {landing.branch}, and would bring back its "
                f"changes to: {listed(work.restored_files)}.",
                "Take those changes out, unless your user wants them back. Then make it a commit "
                "of your own with `git commit --amend --reset-author`, and land again.",
            )
        if work.is_fast_forward:
            return landing.commit
        try:
            if not work.left_out:
                return await commits.Merge(self.worktree, landing, tip).make()
            # A merge would bring back the commits that are to be left out.
            head = await commits.copy(self.worktree, work.own, tip)
        except Conflict as conflict:
            way = work.command_to_move_onto(landing.branch)
            conflict.advice = f"Run `{way}`, resolve these files, and land again."
            raise
        if not await self.worktree.git.changed(tip, head):
            raise nothing_to_land_error(landing.branch, work)
        return head

    async def check(self, commit: str, tip: str) -> None:
        """Raise unless a fresh clone could check out `commit`, and would pass any gate there."""
        worktree, team = self.worktree, self.worktree.team
        compare = partial(team.git().raw_diff, "diff-tree", tip, commit)
        reset = partial(worktree.reset, commit)
        changes, *_ = await (gather(compare, reset) if team.gate else gather(compare))
        if submodule_checks.are_needed(changes):
            if not team.gate:
                await reset()
            await submodule_checks.require_valid(worktree, tip, changes)
        if team.gate:
            await worktree.prepare()
            await worktree.run_gate()


def nothing_to_land_error(branch: str, work: Work) -> Refused:
    """Return the refusal for a landing whose only changes were taken off the branch earlier."""
    commits = listed(each.id[:12] for each in work.left_out)
    return Refused(
        "nothing_to_land",
        f"It changes nothing but for commits that have been on {branch} before: {commits}.",
        "If your user wants those back, make new commits of them with "
        f"`git rebase --reset-author-date {shlex.quote(branch)}`, and land again.",
    )


def explain(refusal: Refused) -> str:
    """Say why a candidate failed. The hint is left out when the message is a command's output."""
    is_output = refusal.code in ("gate_failed", "setup_failed", "git_failed")
    return refusal.message if is_output else f"{refusal.message}\n{refusal.hint}".strip()
