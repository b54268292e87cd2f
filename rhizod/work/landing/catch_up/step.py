"""The merge queue's step that brings the upstream into the landing branch.

All that must outlast a crash is saved before the move, in a form that counts only once the branch
has moved. So the step can simply be taken again.
"""

import shlex
import time
from contextlib import suppress
from dataclasses import dataclass

from rhizod.base import children
from rhizod.base.git import NO_HOOKS, listed, readable
from rhizod.base.rpc.errors import Refused, RhizoError
from rhizod.base.rpc.registry import Model
from rhizod.bus.leases import transactions
from rhizod.bus.leases.transactions import Transaction
from rhizod.bus.mail.message import derive_id
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing.catch_up.new_tip import MergeConflict, NewTip, UpstreamMerge
from rhizod.work.landing.catch_up.records import (
    CatchUpStates,
    Fetched,
    Removal,
    UpstreamConflict,
    projects_of,
)
from rhizod.work.landing.move.branch import Move
from rhizod.work.landing.move.errors import Blocked
from rhizod.work.landing.move.index_repair import guard_index
from rhizod.work.landing.move.recovery import recover
from rhizod.work.landing.publisher import update_submodules
from rhizod.work.landing.records import TOPIC
from rhizod.work.workspace import private_sync
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings, Upstream

FORMER_TIPS = "refs/rhizo/former/"
"""Old tips whose work is all upstream. Only the newest are kept."""
FORMER_TIPS_KEPT = 20
KEPT_TIPS = "refs/rhizo/kept/"
"""Old tips with work that the upstream lacks. Rhizo never deletes these."""
MOST_FILES = 200
CONFLICT = "upstream_conflict"


class _Announced(Model):
    """The empty result of the transaction that emits the event."""


@dataclass(frozen=True)
class CatchUp:
    """Brings in the upstream as it was last fetched. It is used under the queue's lock."""

    daemon: Daemon
    team: TrustedSettings
    lock: children.Lock
    branch: str
    upstream: Upstream

    async def run(self) -> None:
        """Raises `Blocked` if the branch cannot move now, and `Refused` for a conflict."""
        await recover(self.team, self.lock)
        trunk, state = Trunk(self.daemon, self.team), self._states.of(self.team)
        while True:
            tip = await trunk.ensure_branch()
            try:
                new = await UpstreamMerge(self.team, self.upstream, trunk, state, tip).result()
            except MergeConflict as conflict:
                raise await self._note_conflict(tip, state.fetched, conflict) from None
            self._states.update(self.team, conflict=None)
            try:
                await self._move(trunk, tip, new)
                break
            except Blocked:
                if await trunk.tip() == tip:  # else the person has committed meanwhile
                    raise
        self._states.update(self.team, taken=state.fetched.commit)
        await trunk.git.text(*NO_HOOKS, "update-ref", "-d", self.upstream.merge_ref)
        private_sync.share_trunk_with_all(self.daemon, self.team.repository)
        if new.commit != tip:
            await self._announce(state.fetched.commit, tip, new.commit)

    @property
    def _states(self) -> CatchUpStates:
        return self.daemon.service(CatchUpStates)

    async def _move(self, trunk: Trunk, tip: str, new: NewTip) -> None:
        move = Move(self.team, self.lock, self.branch, tip, new.commit)
        if new.commit == tip:
            await self._record(trunk, tip, new)
            return
        await move.check()
        await self._record(trunk, tip, new)
        try:
            moved = await move.make(f"rhizo: catch up with {self.upstream}")
        except Blocked:
            others = [e for e in self._states.of(self.team).removals if e.moved_from != tip]
            self._states.update(self.team, removals=others)
            raise
        trunk.remember(new.commit)
        await guard_index(self.daemon, self.team, self.branch, tip, new.commit, moved)
        with suppress(Blocked, Refused):  # `git status` shows a submodule that stays behind
            await update_submodules(self.team, self.branch, tip)

    async def _record(self, trunk: Trunk, tip: str, new: NewTip) -> None:
        """Note what went upstream, keep a ref to the old tip, and tell the person what leaves."""
        for match in new.merged:
            if not match.is_reverted:
                trunk.note_merged([match.commit], match.merge)
        if new.is_rewritten:
            trunk.note_merged([tip], new.commit)
        if new.loses_commits:
            trunk.note_taken_off(new.forced_off)
        if not (new.is_rewritten or new.removed_files):
            return
        git = trunk.git.with_options(*NO_HOOKS)
        prefix = KEPT_TIPS if new.loses_commits or new.removed_files else FORMER_TIPS
        ref = f"{prefix}{tip[:12]}"
        newest_first = ("for-each-ref", "--format=%(refname)", "--sort=-committerdate")
        others = [
            each for each in (await git.text(*newest_first, FORMER_TIPS)).split() if each != ref
        ]
        await git.text("update-ref", ref, tip)
        for old in others[FORMER_TIPS_KEPT - 1 :]:
            await git.text("update-ref", "-d", old)
        if files := _shown(new.removed_files):
            removal = Removal(
                files=files,
                ref=ref,
                moved_from=tip if new.commit != tip else "",
                is_forced=bool(new.forced_off),
                since=time.time(),
            )
            earlier = [each for each in self._states.of(self.team).removals if each.ref != ref]
            self._states.update(self.team, removals=[*earlier, removal])

    async def _note_conflict(self, tip: str, fetched: Fetched, found: MergeConflict) -> Refused:
        """Store a conflict for `now` to list, and return it as an error."""
        git, ref = self.team.git().with_options(*NO_HOOKS), self.upstream.merge_ref
        if found.commit == fetched.commit:
            await git.text("update-ref", "-d", ref)
            ref = self.upstream.ref
        else:
            await git.text("update-ref", ref, found.commit)
        earlier = self._states.of(self.team).conflict
        conflict = UpstreamConflict(
            tip=tip,
            fetched=fetched,
            commit=found.commit,
            name=ref.removeprefix("refs/remotes/"),
            files=_shown(found.files),
            since=earlier.since if earlier else time.time(),
            task=earlier.task if earlier else "",
        )
        self._states.update(self.team, conflict=conflict)
        if not earlier or earlier.commit != conflict.commit:
            private_sync.share_trunk_with_all(self.daemon, self.team.repository)
        return conflict_error(self.team, conflict)

    async def _announce(self, theirs: str, old: str, new: str) -> None:
        async def emit(transaction: Transaction) -> _Announced:
            transaction.emit("upstream.merged", commit=theirs, tip=new)
            return _Announced()

        once = derive_id("upstream", old, new)
        for project in projects_of(self.daemon, self.team):
            with suppress(RhizoError):  # the branch's reflog says it too
                await transactions.change(self.daemon, project, TOPIC, once, _Announced, emit)


def conflict_error(team: TrustedSettings, conflict: UpstreamConflict) -> Refused:
    """Return the error that describes a conflict, with the fix as its hint."""
    files = listed(conflict.files)
    message = f"{team.upstream} cannot come into {team.branch}. They conflict in: {files}."
    name = shlex.quote(conflict.name)
    hint = (
        f"On a branch that starts from {team.branch}, run `git merge {name}`, "
        "resolve those files, commit the merge, and land it."
    )
    return Refused(CONFLICT, message, hint)


def _shown(files: frozenset[str]) -> list[str]:
    return sorted(map(readable, files))[:MOST_FILES]
