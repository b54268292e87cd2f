"""Bringing a worker's worktree to the code from which its new task starts."""

from dataclasses import dataclass
from pathlib import Path

import trio
from pydantic import Field

from rhizod.base import git
from rhizod.base.git import NO_HOOKS
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.spawned import is_spawned
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.work.tasks import changes, events, spawned_workers
from rhizod.work.tasks.board import TaskParams
from rhizod.work.tasks.changes import TaskChange
from rhizod.work.tasks.records import StoredTask
from rhizod.work.workspace import branches, submodules
from rhizod.work.workspace.snapshots import snapshot
from rhizod.work.workspace.updates import move_to_trunk
from rhizod.work.workspace.worktrees import Worktree

BRANCHES_REMEMBERED = 100
_QUIT_OPERATION = (
    ("rebase", "--quit"),
    ("am", "--quit"),
    ("cherry-pick", "--quit"),
    ("bisect", "reset", "HEAD"),
)
"""Git commands that forget an operation in progress, and change no file. Those that do not apply
fail harmlessly."""


class WorktreeUse(Model):
    """The task that was last begun in a worktree."""

    project_key: str
    task: str
    began_empty: bool = False
    """Rhizo gave the task to an agent there, and the worktree held no other work at the time."""
    branches: dict[str, str] = {}
    """By task, the latest branches that Rhizo has made there. It deletes those that have landed."""


class WorktreeUses:
    def __init__(self, daemon: Daemon) -> None:
        self.table = daemon.database.table("task_worktrees", WorktreeUse)
        """By the worktree's folder."""


@dataclass(frozen=True)
class _EarlierWork:
    """The commits and files that an earlier holder of the task left."""

    head: str
    worktree: Worktree | None = None
    """The worktree that still has this work checked out, if any."""
    is_dirty: bool = False
    branch: str = ""
    """The task's branch, if it is checked out nowhere and so can be used again."""
    files: str = ""
    """A commit on top of `head` in which Rhizo kept the files that were not committed."""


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
        worktree, uses = self.worktree, self.daemon.service(WorktreeUses).table
        former = self._use_of(worktree.folder)
        use = WorktreeUse(project_key=self.worker.project.key, task=self.task.id)
        use.branches = former.branches if former else {}
        before = await worktree.git.commit("HEAD")
        # One worktree may be moving on while another copies from it.
        async with self._lock:
            try:
                work = await self._earlier_work()
                is_switch = self._is_ours and not self._has_latest_work(former, work)
                if is_switch and (branch := await self._switch_branch(former, work)):
                    made = former.branches if former else {}
                    others = [each for each in made.items() if each[0] != self.task.id]
                    use.branches = dict([*others, (self.task.id, branch)][-BRANCHES_REMEMBERED:])
                    self.daemon.spawn(self._delete_finished, set(made.values()))
                if advice := await move_to_trunk(worktree):
                    self.notes.append(advice)
                use.began_empty = await self._begins_empty()
            finally:
                uses[str(worktree.folder)] = use
        if self._is_ours or await worktree.git.commit("HEAD") != before:
            self.notes.extend(await worktree.prepare())

    @property
    def _lock(self) -> trio.Lock:
        return self.daemon.service(Presence).lock(f"worktrees {self.checkout.key}")

    @property
    def _is_ours(self) -> bool:
        """Whether Rhizo made this worktree. No other is moved to another branch."""
        is_on_our_branch = (self.checkout.branch or "").startswith(branches.PREFIX)
        return (
            is_spawned(self.daemon, self.worker)
            and self.worktree.record.owner == "agent"
            and (is_on_our_branch or bool(self._use_of(self.worktree.folder)))
        )

    def _has_latest_work(self, former: WorktreeUse | None, work: _EarlierWork | None) -> bool:
        """Whether the task was last begun in this worktree, and has gone on in no other since."""
        is_elsewhere = work and not (work.worktree and work.worktree.folder == self.worktree.folder)
        return bool(former and former.task == self.task.id and not is_elsewhere)

    async def _begins_empty(self) -> bool:
        """Whether Rhizo dispatched the task to somebody's own worktree with no work in it."""
        worktree, is_given = self.worktree, self.task.attempts and self.task.attempts[-1].dispatched
        if not is_given or worktree.record.owner == "agent" or not await worktree.exists():
            return False
        return await worktree.has_landed() and not await worktree.uncommitted()

    def _use_of(self, folder: Path) -> WorktreeUse | None:
        use = self.daemon.service(WorktreeUses).table.get(str(folder))
        return use if use and use.project_key == self.worker.project.key else None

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
            await there.export(head)
            return _EarlierWork(head, there, bool(files)) if head else None
        branch = (use and use.branches.get(self.task.id)) or last.branch
        if old and old.branch == branch:  # it left nothing, or has another task's work on top
            return None
        return await self._work_on(branch) if branch.startswith(branches.PREFIX) else None

    async def _work_on(self, branch: str) -> _EarlierWork | None:
        repository = self.worktree.trunk.git
        if not (tip := await repository.tip(branch)):
            return None
        reusable = "" if branch in await branches.checked_out(repository) else branch
        shown = await repository.text("rev-list", "-1", "--no-commit-header", "--format=%P %s", tip)
        parent, _, subject = shown.partition(" ")
        if subject == _unfinished_subject(self.task.id):
            return _EarlierWork(parent, is_dirty=True, branch=reusable, files=tip)
        return _EarlierWork(tip, branch=reusable)

    async def _switch_branch(self, former: WorktreeUse | None, work: _EarlierWork | None) -> str:
        """Move to the task's branch, with `work` or else the trunk, and return that branch.

        Returns an empty string if the task is to be done on the branch that is checked out.
        """
        worktree, own, trunk = self.worktree, self.worktree.git, self.worktree.trunk
        if work and not work.is_dirty and await trunk.has(work.head):
            work = None
        if former:
            await self._leave(former)
        elif operation := await own.operation():
            raise Refused("operation_in_progress", f"A {operation} is in progress there.", "")
        await worktree.export()
        head = await own.text("rev-parse", "HEAD")
        if has_landed := await trunk.has(head):
            if not (work or spawned_workers.starts_tasks_afresh.call(self.daemon, self.worker)):
                return ""
        elif not (work or former or await trunk.adds_nothing(head)):
            return ""  # no task came before, so its commits may be meant for this one
        stays = "" if has_landed else f" Your earlier work stays on {await own.branch()}."
        name = f"{self.worker.name}-{self.task.id}"
        branch = (work and work.branch) or await branches.unused_name(own, name)
        await self._check_out(branch, work)
        contents = "the work on it so far" if work else "the landed code"
        self.notes.append(f"Your worktree is now on the branch {branch}, with {contents}.{stays}")
        await _note_branch(
            DaemonActor(self.daemon, self.worker), NoteBranchParams(id=self.task.id, branch=branch)
        )
        return branch

    async def _check_out(self, branch: str, work: _EarlierWork | None) -> None:
        own = self.worktree.git
        head = work.head if work else await self.worktree.trunk.start()
        files = (work and work.files) or head
        if work and (there := work.worktree):
            await submodules.fetch_from(own, there.git)
            if work.is_dirty:
                files = await snapshot(there.git, _unfinished_subject(self.task.id))
                await there.export(files)
        await self.worktree.move(files, branch)
        if files != head:  # what was not committed there is not committed here either
            await own.text(*NO_HOOKS, "reset", "--quiet", head, "--")

    async def _leave(self, former: WorktreeUse) -> None:
        """Commit all that the former task left. Changes in submodules are stashed there instead."""
        own, subject = self.worktree.git.with_options(*NO_HOOKS), _unfinished_subject(former.task)
        operation = await own.operation()
        if operation or not (await own.branch() or "").startswith(branches.PREFIX):
            await self._return_to_branch(former, is_midway=bool(operation))
        if operation or await self.worktree.uncommitted():
            for folder in await submodules.stash(own, subject):
                self.notes.append(f"Your earlier changes in {folder} are in its `git stash`.")
            await own.text("reset", "--quiet", await snapshot(own, subject), "--")
        if operation:
            for command in _QUIT_OPERATION:
                await own.run(*command)

    async def _return_to_branch(self, former: WorktreeUse, *, is_midway: bool) -> None:
        """Put HEAD on a branch of Rhizo's, and leave the files and the index as they are.

        That is the former task's branch, unless an operation is midway or HEAD lacks its commits.
        """
        own, branch = self.worktree.git, former.branches.get(former.task, "")
        tip = await own.tip(branch) if branch and not is_midway else None
        if not (tip and await own.contains("HEAD", tip)):
            branch = await branches.unused_name(own, f"{self.worker.name}-{former.task}-unfinished")
        await self.worktree.put_on_branch(branch)
        if not is_midway:
            former.branches[former.task] = branch

    async def _delete_finished(self, earlier: set[str]) -> None:
        """Delete those of earlier tasks' branches whose work has landed."""
        async with self._lock:
            trunk = self.worktree.trunk
            await branches.delete(trunk.git, await branches.finished(trunk, among=earlier))


def _unfinished_subject(task_id: str) -> str:
    return f"Keep unfinished work on task {task_id}"


class NoteBranchParams(TaskParams):
    branch: str = Field(max_length=1024)


@home_call("task.note_branch")
async def _note_branch(holder: Holder, params: NoteBranchParams) -> None:
    worker = await holder.identify()

    async def decide(this: TaskChange) -> None:
        if this.task.worker == worker.name:
            this.apply(events.Moved(params.branch))

    await changes.change(holder.daemon, worker.project, params.id, decide)
