"""The git repository behind a worktree: the person's own, or a private one.

A worktree begins linked to the person's repository. That of an unattended agent is given a private
repository, which the agent may write to, and Rhizo copies commits between the two.
"""

from dataclasses import replace
from pathlib import Path

import trio

from rhizod.base import disk
from rhizod.base.git import NO_HOOKS
from rhizod.base.private_repositories import PrivateRepository
from rhizod.base.repository import Repository
from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.presence import Presence
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.workspace import (
    branches,
    files,
    linked,
    private,
    unsaved,
)
from rhizod.work.workspace.exports import Exports
from rhizod.work.workspace.imports import Imports
from rhizod.work.workspace.records import WorktreeRecord, WorktreeRecords
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings

REPAIR = "`git worktree repair` in its new place or, if you deleted it, `git worktree prune`"


class WorktreeRepository:
    """The part of `Worktree` that depends on which kind of repository the worktree has."""

    def __init__(self, daemon: Daemon, team: TrustedSettings, record: WorktreeRecord) -> None:
        self.daemon, self.team, self.record = daemon, team, record
        self.git = team.git(record.folder)
        self.trunk = Trunk(daemon, team, self.git)
        self._records = daemon.service(WorktreeRecords)

    @property
    def folder(self) -> Path:
        return self.record.folder

    async def exists(self) -> bool:
        """Whether the folder is a worktree of the repository, other than the main one.

        Without its `.git`, git would work on whichever repository lies around the folder.
        """
        if self.record.is_private:
            return await self._is_attached()
        return bool(await self._linked_git_dir())

    async def make_private(self) -> None:
        """Give the worktree a private repository in place of the person's, if it has none yet."""
        if self.record.owner != "agent":
            hint = "Spawn the agent without --here, so that it gets a worktree of its own."
            message = f"Rhizo did not make {self.folder}, so it cannot have a private repository."
            raise Refused("not_own_worktree", message, hint)
        async with self._private_lock:
            self.record = self._records.at(self.folder) or self.record
            if self.record.is_private:
                await private.configure(self.team, self._private)
            else:
                await self._convert()
        await self.share_trunk(with_tags=True)

    async def git_paths(self) -> tuple[list[Path], list[Path]]:
        """The folders outside the worktree that its git writes to, and what must stay read-only."""
        if self.record.is_private:
            protected = self._private.protected
            return [self._private.git_dir], [e for e in protected if await trio.Path(e).exists()]
        found = await disk.read(self.folder, Repository.at, self.folder)
        return await disk.read(self.folder, linked.written_by_commits, found) if found else [], []

    async def export(self, commit: str | None = None) -> None:
        """Give the person's repository the branch that is checked out here, and `commit` if set.

        A linked worktree shares both with it already.
        """
        if (found := await self.git.private()) and found.common_dir == self.team.repository:
            async with self._private_lock:
                await Exports(self.daemon, self.team, found).export(commit)

    async def share_trunk(self, *, with_tags: bool = False) -> list[str]:
        """Bring a private repository's copy of the trunk's branch up to date.

        It stays behind a change that the agent's sandbox could not check out. The changed files are
        then returned.
        """
        if not self.record.is_private:
            return []
        async with self._private_lock:
            if not self._records.at(self.folder):  # it was removed meanwhile
                return []
            imports = Imports(self.team, self._private)
            await imports.pin(tip := await self.trunk.start())
            if not (branch := self.trunk.branch or await self.trunk.git.branch()):
                return []
            if with_tags:
                await imports.show_tags(branch, tip)
            if (upstream := self.team.upstream) and not self.team.uses_pull_requests:
                await imports.show_refs([upstream.ref, upstream.merge_ref])
            return await imports.show_trunk(branch, tip)

    async def share_ref(self, ref: str) -> None:
        """Give a private repository one of the person's `refs/remotes/` refs, with its objects.

        A linked worktree shares those already.
        """
        async with self._private_lock:
            if self.record.is_private and self._records.at(self.folder):
                await Imports(self.team, self._private).show_refs([ref])

    async def follow_move(self) -> None:
        """Find the worktree again if the person has moved its folder."""
        if await self.exists() or not (found := await self._find_moved()):
            return
        if self.record.is_private:
            self._update(folder=found)
            await private.attach(self._private)
        # Git may have given the same git folder to a new worktree of the person's.
        elif (await self.git.at(found).branch() or "").startswith(branches.PREFIX):
            await self.team.git().text("worktree", "repair", str(found))
            self._update(folder=found)

    async def branch(self) -> str:
        """The branch that is checked out, even if the folder is gone. Empty if there is none."""
        if self.record.is_private:
            return await Imports(self.team, self._private).git.branch() or ""
        listed = await self.team.git().worktrees()
        return next((each.branch for each in listed if each.path == self.folder), "")

    @property
    def _private(self) -> PrivateRepository:
        """The private repository that it has, or would get."""
        return self._records.private_of(self.record)

    @property
    def _private_lock(self) -> trio.Lock:
        return self.daemon.service(Presence).lock(f"private repository {self.record.id}")

    async def _is_attached(self) -> bool:
        return await disk.read(self.folder, private.is_attached, self._private)

    async def _linked_git_dir(self) -> Path | None:
        return await disk.read(self.folder, linked.git_dir_of, self.folder, self.team.repository)

    async def _convert(self) -> None:
        """Replace the link to the person's repository. If cut short, it can be run again."""
        team, target = self.team, self._private
        if not await self._is_attached():
            if not (git_dir := await self._linked_git_dir()):
                message = f"{self.folder} is no longer a worktree of this repository."
                raise Refused("worktree_missing", message, f"Run {REPAIR}.")
            self._update(git_dir=git_dir)
            exports = Exports(self.daemon, team, target)
            for branch in await private.copy_linked(
                team, target, git_dir, await self.trunk.start()
            ):
                exports.give(branch, await team.git().tip(branch) or "")
            await private.attach(target)
        assert self.record.git_dir
        await private.drop_linked(self.git, target, self.record.git_dir)
        self._update(git_dir=target.git_dir, is_private=True)

    async def _finish_conversion(self) -> None:
        """Finish a `make_private` that was cut short after it had replaced `.git`."""
        if (
            self.record.owner == "agent"
            and not self.record.is_private
            and await self._is_attached()
        ):
            await self.make_private()

    async def _switch_private(self, branch: str, commit: str, changed: set[str]) -> list[str]:
        """Switch as `branches.switch` does, in both repositories alike, and return warnings."""
        warnings = []
        git, imports = self.git.with_options(*NO_HOOKS), Imports(self.team, self._private)
        exports = Exports(self.daemon, self.team, self._private)
        async with self._private_lock:
            # The branch that is checked out may be one that the agent has named after another's.
            is_new = branch != await git.branch()
            if is_new and branch in await branches.checked_out(self.team.git()):
                message = f"The branch {branch} is checked out in another worktree."
                raise Refused("branch_in_use", message, "Switch that one to another branch.")
            await exports.export()
            await imports.pin(tip := await self.trunk.start())
            if commit != tip:
                await imports.copy([commit])
            old = await git.tip(branch) if is_new else None
            is_reset = old and not await git.contains(commit, old)
            if old and is_reset and (kept := await imports.keep_if_alone(branch, old)):
                warnings.append(
                    f"{branch} was changed elsewhere, and lacks commits that were made on it here. "
                    f"Run `git merge {kept}` to bring them back."
                )
            await branches.switch(git, branch, commit, changed)
            if is_new:
                exports.give(branch)
            await exports.export()
        await self.share_trunk()
        return warnings

    async def _find_moved(self) -> Path | None:
        if not (git_dir := self.record.git_dir):
            return None
        near = [self.folder.parent, self.team.checkout.parent]
        return await disk.read(git_dir, linked.find_moved, git_dir, self.team.repository, near)

    async def _unsaved_without_folder(self) -> str | None:
        if await trio.to_thread.run_sync(files.is_occupied, self.folder):
            return "it is no longer a worktree of this repository"
        if found := await self._find_moved():
            return f"it seems to have been moved to {found}"
        if self.record.is_private:
            git = Imports(self.team, self._private).git
            lost = await unsaved.in_private_repository(git, self.team.git())
            lost = lost or await unsaved.in_former_submodules(git)
            return lost and f"{lost}, and its folder is gone (`rhizoctl spawn` makes that again)"
        listed = (each.path for each in await self.team.git().worktrees())
        return f"it is not there (run {REPAIR})" if self.folder in listed else None

    async def _has_stranded_commits(self) -> bool:
        """Whether git's record of the missing worktree has more than a branch holds."""
        entries = [each for each in await self.team.git().worktrees() if each.path == self.folder]
        # Git does not count a locked one as gone, since its disk may only be unmounted.
        if any(not (each.branch and each.is_gone) for each in entries):
            return True
        git_dir = self.record.git_dir
        return bool(entries and git_dir and await trio.Path(git_dir, "modules").exists())

    def _update(self, **changes: object) -> None:
        self.record = self._records.save(self.record.model_copy(update=changes))
        self.git = replace(self.git, folder=self.folder)
        self.trunk = Trunk(self.daemon, self.team, self.git)
