"""Bringing a worker's worktree to the code from which its new task starts."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from rhizod.base import git
from rhizod.base.git import NO_HOOKS, Git
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.spawned import is_spawned
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.work.tasks import changes, events
from rhizod.work.tasks.board import TaskParams
from rhizod.work.tasks.changes import TaskChange
from rhizod.work.tasks.records import StoredTask
from rhizod.work.workspace import branches, submodules
from rhizod.work.workspace.snapshots import snapshot
from rhizod.work.workspace.updates import move_to_trunk
from rhizod.work.workspace.worktrees import Worktree


class WorktreeUse(Model):
    """The task that was last begun in a worktree."""

    project_key: str
    task: str
    began_empty: bool = False
    """Rhizo gave the task to an agent there, and the worktree held no other work at the time."""


class WorktreeUses:
    def __init__(self, daemon: Daemon) -> None:
        self.table = daemon.database.table("task_worktrees", WorktreeUse)
        """By the worktree's folder."""


@dataclass(frozen=True)
class _EarlierWork:
    """The commits and files that an earlier holder of the task left."""

    head: str
    worktree: Git | None = None
    """The worktree that still has this work checked out, if any."""
    is_dirty: bool = False


@dataclass(frozen=True)
class WorktreePreparation:
    """Puts a worktree on the right code for one task. `notes` collects what to tell its agent."""

    daemon: Daemon
    worker: Agent
    task: StoredTask
    checkout: Checkout
    worktree: Worktree
    notes: list[str]

    async def run(self) -> None:
        worktree, use = (
            self.worktree,
            WorktreeUse(project_key=self.worker.project.key, task=self.task.id),
        )
        before = await worktree.git.commit("HEAD")
        # One worktree may be moving on while another copies from it.
        async with self.daemon.service(Presence).lock(f"worktrees {self.checkout.key}"):
            try:
                work = await self._earlier_work()
                if self._is_ours and self._task_in(worktree.folder) != self.task.id:
                    await self._start_branch(work)
                if advice := await move_to_trunk(worktree):
                    self.notes.append(advice)
                use.began_empty = await self._begins_empty()
            finally:
                self.daemon.service(WorktreeUses).table[str(worktree.folder)] = use
        if self._is_ours or await worktree.git.commit("HEAD") != before:
            self.notes.extend(await worktree.prepare())

    @property
    def _is_ours(self) -> bool:
        """Whether Rhizo made this worktree. No other is moved to another branch."""
        return (
            is_spawned(self.daemon, self.worker)
            and self.worktree.record.owner == "agent"
            and (self.checkout.branch or "").startswith(branches.PREFIX)
        )

    async def _begins_empty(self) -> bool:
        """Whether Rhizo dispatched the task to somebody's own worktree with no work in it."""
        worktree, is_given = self.worktree, self.task.attempts and self.task.attempts[-1].dispatched
        if not is_given or worktree.record.owner == "agent" or not await worktree.exists():
            return False
        return await worktree.has_landed() and not await worktree.uncommitted()

    def _use_of(self, folder: Path) -> WorktreeUse | None:
        use = self.daemon.service(WorktreeUses).table.get(str(folder))
        return use if use and use.project_key == self.worker.project.key else None

    def _task_in(self, folder: Path) -> str | None:
        return use.task if (use := self._use_of(folder)) else None

    async def _earlier_work(self) -> _EarlierWork | None:
        """What the last holder left, if that is surely its work on this task and nobody else's."""
        last = self.task.attempts[-2] if len(self.task.attempts) > 1 else None
        if not (last and last.worktree and last.daemon == self.worker.project.member.daemon):
            return None
        folder = Path(last.worktree)
        old, use = await Checkout.at(folder), self._use_of(folder)
        is_main = old and old.repository.git_dir == old.repository.common_dir
        if is_main or (old and old.key != self.checkout.key):
            return None
        if old and (not use or use.task == self.task.id):
            there = await Worktree.of_checkout(self.daemon, old)
            if files := await there.uncommitted():
                self.notes.append(f"Not committed in {folder}: {git.listed(files)}.")
            if there.record.owner != "agent" and not (use and use.began_empty):
                return None
            head = await there.git.commit("HEAD")
            return _EarlierWork(head, there.git, bool(files)) if head else None
        if old and old.branch == last.branch:  # it left nothing, or has another task's work on top
            return None
        is_ours = last.branch.startswith(branches.PREFIX)
        head = await self.worktree.git.tip(last.branch) if is_ours else None
        return _EarlierWork(head) if head else None

    async def _commit_unfinished_work(self, message: str) -> None:
        """Commit the worktree's changes. Those in submodules are stashed there instead."""
        own = self.worktree.git
        for folder in await submodules.stash(own, message):
            self.notes.append(f"Your earlier changes in {folder} are in its `git stash`.")
        await own.text(*NO_HOOKS, "reset", "--quiet", await snapshot(own, message), "--")

    async def _start_branch(self, work: _EarlierWork | None) -> None:
        """Start a new branch for the task, from a copy of `work` or else from the trunk."""
        worktree, former = self.worktree, self._task_in(self.worktree.folder)
        own, trunk = worktree.git, worktree.trunk
        if work and not work.is_dirty and await trunk.has(work.head):
            work = None
        is_dirty = bool(former and await worktree.uncommitted())
        if not (work or is_dirty):
            # If no task came before, commits in the worktree may be meant for this task.
            head = await own.text("rev-parse", "HEAD")
            if await trunk.has(head) or not (former or await trunk.adds_nothing(head)):
                return
        if operation := await own.operation():
            raise Refused("operation_in_progress", f"A {operation} is in progress there.", "")
        if former and is_dirty:
            await self._commit_unfinished_work(f"Keep unfinished work on task {former}")
        head = files = work.head if work else await trunk.start()
        if work and work.worktree:
            await submodules.fetch_from(own, work.worktree)
            if work.is_dirty:
                files = await snapshot(work.worktree, f"Copy work on task {self.task.id}")
        branch = await branches.unused_name(own, f"{self.worker.name}-{self.task.id}")
        await worktree.move(files, branch)
        if files != head:  # what was not committed there is not committed here either
            await own.text(*NO_HOOKS, "reset", "--quiet", head, "--")
        contents = "a copy of that work" if work else "the landed code"
        stays = f" Your earlier work stays on {self.checkout.branch}." if former else ""
        self.notes.append(
            f"Your worktree is now on the new branch {branch}, with {contents}.{stays}"
        )
        await _note_branch(
            DaemonActor(self.daemon, self.worker), NoteBranchParams(id=self.task.id, branch=branch)
        )


class NoteBranchParams(TaskParams):
    branch: str = Field(max_length=1024)


@home_call("task.note_branch")
async def _note_branch(holder: Holder, params: NoteBranchParams) -> None:
    worker = await holder.identify()

    async def decide(this: TaskChange) -> None:
        if this.task.worker == worker.name:
            this.apply(events.Moved(params.branch))

    await changes.change(holder.daemon, worker.project, params.id, decide)
