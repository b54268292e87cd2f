"""A batch: landings that are merged one by one into the branch's tip, and checked together.

All of this happens in the gate's worktree, so the person's and the agents' files are not touched.
"""

import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import trio

from rhizod.base.git import Change, listed
from rhizod.base.rpc.errors import Refused
from rhizod.work.landing import commits, submodule_checks
from rhizod.work.landing.commits import Conflict, Merge, MergeSettings
from rhizod.work.landing.move.errors import failures_as_blocked
from rhizod.work.landing.records import StoredLanding
from rhizod.work.landing.runs import GateRuns
from rhizod.work.workspace import gate_sandbox
from rhizod.work.workspace.gate_worktree import GateWorktree
from rhizod.work.workspace.included import INCLUDE_FILE
from rhizod.work.workspace.merges import merge_trees
from rhizod.work.workspace.trunk import Work


@dataclass(frozen=True)
class Member:
    """One landing, put on top of those before it in a batch."""

    landing: StoredLanding
    work: Work
    base: str
    result: str
    """The commit with the landing's work. For a merge it is only a tree until `Batch.add`."""
    changes: dict[str, Change]
    """How `result` differs from `base`."""
    merge: Merge | None = None
    """Set if the commit comes from git's plumbing, so that no hook has seen it."""
    is_alone: bool = False
    """The landing cannot share a batch."""


class Batch:
    """Builds a chain of landings on the commit `base`, and runs the gate on its head."""

    def __init__(self, worktree: GateWorktree, base: str) -> None:
        self.worktree, self.base = worktree, base
        self.members: list[Member] = []
        self._settings: MergeSettings | None = None

    @property
    def head(self) -> str:
        return self.members[-1].result if self.members else self.base

    @property
    def ids(self) -> list[str]:
        return [each.landing.id for each in self.members]

    async def try_on_top(
        self, landing: StoredLanding, work: Work, env: Mapping[str, str]
    ) -> Member | None:
        """Return the landing as the batch's next member, or None if it must wait for a later one.

        Raises `Conflict` only for a conflict with `base`, since the other members may never land.
        """
        _require_landable(landing, work)
        try:
            member = await (self._as_next if self.members else self._as_first)(landing, work, env)
        except Conflict as conflict:
            conflict.advice = _advice_on_conflict(landing, work)
            raise
        return None if member and member.is_alone and self.members else member

    async def add(self, member: Member) -> None:
        if merge := member.merge:
            settings = await self._merge_settings()
            signs = settings.signs and settings.is_plain  # else `git merge` makes the real commit
            signs &= not self.worktree.team.uses_pull_requests  # whose merge is only for the gate
            commit = await merge.with_plumbing(member.base, member.result, signs=signs)
            member = replace(member, result=commit)
        self.members.append(member)

    async def check(
        self, runs: GateRuns, *after_gate: Callable[["Batch"], Awaitable[None]]
    ) -> None:
        """Raise unless a fresh clone could check out the head, and would pass any gate there."""
        if self.worktree.team.gate or self.worktree.team.settings.worktree_setup:
            await gate_sandbox.require_available(
                self.worktree
            )  # or each retry would count as a run
        self.worktree.authors = ", ".join(dict.fromkeys(e.landing.agent for e in self.members))
        async with runs.recording(self.worktree, self.head, self.ids) as run:
            with self.worktree.step("Running git and its hooks"):
                await self._apply_hooks()
                run.commit = self.head
                await self._run_gate()
                for step in after_gate:
                    await step(self)

    async def _apply_hooks(self) -> None:
        """Make the merge commits again with `git merge`, if git hooks must see them."""
        worktree, team = self.worktree, self.worktree.team
        if team.uses_pull_requests or not any(each.merge for each in self.members):
            return
        is_plain = (await self._merge_settings()).is_plain
        if team.settings.worktree_setup or await trio.Path(team.checkout, INCLUDE_FILE).exists():
            # Hooks may need what setup makes, and setup may install them.
            await worktree.reset(self.head)
            await worktree.prepare()
            await worktree.require_intact()
            is_plain = (
                is_plain and (await MergeSettings.read(worktree.git, team.repository)).is_plain
            )
        elif not is_plain:
            await worktree.remove_leftovers()
        if not is_plain:
            self.members = [each async for each in self._merged_with_hooks()]

    async def _run_gate(self) -> None:
        worktree, gate = self.worktree, self.worktree.team.gate
        changes = self.members[0].changes if self.members else {}  # only a lone one has submodules
        has_submodules = submodule_checks.are_needed(changes)
        # With no gate, setup still runs for a merge, so the tip alone must show if it fails there.
        prepares = gate or (worktree.team.settings.worktree_setup and not self.members)
        if prepares or has_submodules:
            await worktree.reset(self.head)
        if has_submodules:
            await submodule_checks.require_valid(worktree, self.base, changes)
        if prepares:
            await worktree.prepare()
        if gate:
            await worktree.run_gate()

    async def _as_first(self, landing: StoredLanding, work: Work, env: Mapping[str, str]) -> Member:
        member = partial(self._member, landing, work)
        if work.is_fast_forward:
            return await member(landing.commit)
        if work.left_out:  # a merge would bring those commits back
            copies = await member(await commits.copy(self.worktree, work.own, self.base))
            if not copies.changes:
                raise nothing_to_land_error(landing.branch, work)
            return replace(copies, is_alone=True)
        merge, settings = Merge(self.worktree, landing, env), await self._merge_settings()
        tree, conflicts = await merge_trees(self.worktree.git, self.base, landing.commit)
        if not conflicts:
            return replace(await member(tree), merge=merge)
        if not settings.has_own_strategy:
            raise Conflict(conflicts)
        await self.worktree.remove_leftovers()
        return replace(await member(await merge.with_hooks(self.base)), is_alone=True)

    async def _as_next(
        self, landing: StoredLanding, work: Work, env: Mapping[str, str]
    ) -> Member | None:
        earlier = {commit.id for each in self.members for commit in each.work.own}
        if work.left_out or landing.commit in earlier:
            return None
        if any(self.head in each.parents for each in work.own):
            return await self._member(landing, work, landing.commit)
        git, settings = self.worktree.git, await self._merge_settings()
        tree, conflicts = await merge_trees(git, self.head, landing.commit)
        if not conflicts:
            member = await self._member(landing, work, tree)
            return replace(member, merge=Merge(self.worktree, landing, env))
        _, conflicts = await merge_trees(git, self.base, landing.commit)
        if conflicts and not settings.has_own_strategy:
            raise Conflict(conflicts)
        return None

    async def _member(self, landing: StoredLanding, work: Work, result: str) -> Member:
        changes = await self.worktree.team.git().raw_diff("diff-tree", self.head, result)
        # Attributes decide how later changes merge, and submodules are checked change by change.
        is_alone = submodule_checks.are_needed(changes) or any(
            path.endswith(".gitattributes") for path in changes
        )
        return Member(landing, work, self.head, result, changes, is_alone=is_alone)

    async def _merge_settings(self) -> MergeSettings:
        """Read the settings for merging, with `base` checked out for its .gitattributes."""
        if not self._settings:
            worktree = self.worktree
            with failures_as_blocked():  # no landing is to blame if the tip cannot be checked out
                await worktree.reset(self.base)
            self._settings = await MergeSettings.read(worktree.git, worktree.team.repository)
        return self._settings

    async def _merged_with_hooks(self) -> AsyncIterator[Member]:
        """Yield each member with the commit that `git merge` makes for it."""
        base = self.base
        for member in self.members:
            try:
                commit = await member.merge.with_hooks(base) if member.merge else member.result
            except Conflict as conflict:  # only if the repository has a merge strategy of its own
                message = f"`git merge` finds conflicts in: {listed(conflict.files)}."
                advice = _advice_on_conflict(member.landing, member.work)
                raise Refused("conflict", message, advice) from None
            yield replace(member, base=base, result=commit, merge=None)
            base = commit


def _require_landable(landing: StoredLanding, work: Work) -> None:
    if not work.own:
        raise nothing_to_land_error(landing.branch, work)
    if work.restored_files:
        raise Refused(
            "restores_removed",
            f"It amends a commit that was taken off {landing.branch}, and would bring back its "
            f"changes to: {listed(work.restored_files)}.",
            "Take those changes out, unless your user wants them back. Then make it a commit "
            "of your own with `git commit --amend --reset-author`, and land again.",
        )


def _advice_on_conflict(landing: StoredLanding, work: Work) -> str:
    if landing.reverts:
        return (
            f"Later changes build on {landing.reverts}. On a new branch from {landing.branch}, run "
            f"`git cherry-pick {landing.commit[:12]}`, resolve these files, and land that."
        )
    return (
        f"Run `{work.command_to_move_onto(landing.branch)}`, resolve these files, and land again."
    )


def nothing_to_land_error(branch: str, work: Work) -> Refused:
    """Return the refusal for a landing whose only changes were taken off the branch earlier."""
    commits = listed(each.id[:12] for each in work.left_out)
    return Refused(
        "nothing_to_land",
        f"It changes nothing but for commits that have been on {branch} before: {commits}.",
        "If your user wants those back, make new commits of them with "
        f"`git rebase --reapply-cherry-picks --reset-author-date {shlex.quote(branch)}`, "
        "and land again.",
    )


def explain(refusal: Refused) -> str:
    """Say why a check failed. The hint is left out when the message is a command's output."""
    is_output = refusal.code in ("gate_failed", "setup_failed", "git_failed")
    return refusal.message if is_output else f"{refusal.message}\n{refusal.hint}".strip()
