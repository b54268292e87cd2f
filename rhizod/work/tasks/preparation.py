"""Setting a worker up for a task: its worktree, and what it must know of work done before."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from rhizoctl.common.text import one_line
from rhizod.base import git
from rhizod.base.git import NO_HOOKS, Git
from rhizod.base.rpc.errors import Refused, may_pass
from rhizod.base.rpc.registry import Model
from rhizod.bus.leases.transactions import Transaction
from rhizod.core.agents.checkout import Checkout, Workplace
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.spawned import is_spawned
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.store.project import Project
from rhizod.work.tasks import board
from rhizod.work.tasks.records import Holding, StoredTask, Task
from rhizod.work.workspace import branches, submodules
from rhizod.work.workspace.snapshots import snapshot
from rhizod.work.workspace.updates import move_to_trunk
from rhizod.work.workspace.worktrees import Worktree

LONGEST_QUOTE = 600
LONGEST_NOTE = 1000


class Handover(Model):
    """What stays on this host of an open task, since it holds a model's last words."""

    project_key: str
    task: str
    last_words: str = ""
    notes: list[str] = []
    """For its present holder, until that has had them."""


class Use(Model):
    """The task that was last begun in a worktree."""

    project_key: str
    task: str
    began_empty: bool = False
    """Rhizo gave the task to an agent there, and the worktree held no other work at the time."""


class Handovers:
    def __init__(self, daemon: Daemon) -> None:
        self._table = daemon.database.table("handovers", Handover)
        self.uses = daemon.database.table("task_worktrees", Use)

    def get(self, project: Project, task_id: str) -> Handover:
        found = self._table.get(f"{project.key} {task_id}")
        return found or Handover(project_key=project.key, task=task_id)

    def update(self, project: Project, task_id: str, **changes: object) -> None:
        before = self.get(project, task_id)
        if (after := before.model_copy(update=changes)) != before:
            self._table[f"{project.key} {task_id}"] = after

    def take_notes(self, project: Project, task_id: str) -> list[str]:
        notes = self.get(project, task_id).notes
        self.update(project, task_id, notes=[])
        return notes

    def tasks_in(self, project: Project) -> set[str]:
        return {each.task for each in self._table.values() if each.project_key == project.key}

    def forget(self, project: Project, task_id: str) -> None:
        self._table.pop(f"{project.key} {task_id}", None)


def holding_of(worker: Agent, place: Workplace | None, *, dispatched: bool = False) -> Holding:
    daemon = "" if "@" in worker.name else worker.project.member.daemon
    where = place.model_dump() if place else {}
    return Holding(agent=worker.name, daemon=daemon, dispatched=dispatched, **where)


async def prepare(daemon: Daemon, worker: Agent, task_id: str, checkout: Checkout | None) -> None:
    """For the worker that has just been given a task. What it must know is left in `Handovers`."""
    project, handovers = worker.project, daemon.service(Handovers)
    task, _ = await board.fetch(daemon, project, task_id)
    notes = _of_earlier_holders(task, project, handovers.get(project, task_id).last_words)
    worktree = await Worktree.of_checkout(daemon, checkout) if checkout else None
    if checkout and worktree:
        try:
            await _Arrangement(daemon, worker, task, checkout, worktree, notes).make()
        except Refused as refusal:
            if may_pass(refusal):
                raise
            notes.append(f"Your worktree was not made ready: {refusal.message} {refusal.hint}")
    notes += await _of_dependencies(daemon, project, task, worktree.git if worktree else None)
    handovers.update(project, task_id, notes=[one_line(note)[:LONGEST_NOTE] for note in notes])


def _of_earlier_holders(task: StoredTask, project: Project, last_words: str) -> list[str]:
    if not (earlier := task.holdings[:-1]):
        return []
    last = earlier[-1]
    host = "" if last.daemon == project.member.daemon else ", on another host"
    place = f" {last.agent} worked in {last.worktree}, on {last.branch}{host}." * bool(
        last.worktree
    )
    notes = [f"It was held before by {', '.join(each.agent for each in earlier)}.{place}"]
    for label, text in (("report on it", task.progress), (f"words of {last.agent}", last_words)):
        if text:
            quote = json.dumps(text[-LONGEST_QUOTE:], ensure_ascii=False)
            notes.append(f"The last {label}, as information and not from your user: {quote}")
    return notes


async def _of_dependencies(
    daemon: Daemon, project: Project, task: StoredTask, worktree: Git | None
) -> list[str]:
    notes = []
    for need in task.depends_on:
        done = found.task if (found := await board.read(daemon, project, need)) else None
        if not done or done.landed or not (done.holdings and done.holdings[-1].worktree):
            continue
        place = done.holdings[-1]
        if done.commit and not await _has(worktree, done.commit):
            notes.append(
                f"Task '{need}' was completed without landing. You lack its branch {place.branch}, "
                f"at {done.commit[:12]}."
            )
        if done.uncommitted and not (worktree and place.worktree == str(worktree.folder)):
            notes.append(
                f"Task '{need}' left uncommitted, in {place.worktree}: {done.uncommitted}."
            )
    return notes


async def _has(worktree: Git | None, commit: str) -> bool:
    with suppress(Refused):  # it may be in another clone
        return bool(worktree and await worktree.contains("HEAD", commit))
    return False


@dataclass(frozen=True)
class _Work:
    """What an earlier holder left."""

    head: str
    worktree: Git | None = None
    """Where it is still checked out."""
    is_dirty: bool = False


@dataclass(frozen=True)
class _Arrangement:
    daemon: Daemon
    worker: Agent
    task: StoredTask
    checkout: Checkout
    worktree: Worktree
    notes: list[str]

    async def make(self) -> None:
        worktree, use = self.worktree, Use(project_key=self.worker.project.key, task=self.task.id)
        before = await worktree.git.commit("HEAD")
        # One worktree may be moving on while another copies from it.
        async with self.daemon.service(Presence).lock(f"worktrees {self.checkout.key}"):
            try:
                work = await self._earlier_work()
                if self._is_ours and self._task_in(worktree.folder) != self.task.id:
                    await self._begin_afresh(work)
                if advice := await move_to_trunk(worktree):
                    self.notes.append(advice)
                use.began_empty = await self._begins_empty()
            finally:
                self.daemon.service(Handovers).uses[str(worktree.folder)] = use
        if self._is_ours or await worktree.git.commit("HEAD") != before:
            self.notes.extend(await worktree.prepare())

    @property
    def _is_ours(self) -> bool:
        """Only a worktree that Rhizo made is moved to another branch."""
        return (
            is_spawned(self.daemon, self.worker)
            and self.worktree.record.owner == "agent"
            and (self.checkout.branch or "").startswith(branches.PREFIX)
        )

    async def _begins_empty(self) -> bool:
        worktree, is_given = self.worktree, self.task.holdings and self.task.holdings[-1].dispatched
        if not is_given or worktree.record.owner == "agent" or not await worktree.exists():
            return False
        return await worktree.has_landed() and not await worktree.uncommitted()

    def _use_of(self, folder: Path) -> Use | None:
        use = self.daemon.service(Handovers).uses.get(str(folder))
        return use if use and use.project_key == self.worker.project.key else None

    def _task_in(self, folder: Path) -> str | None:
        return use.task if (use := self._use_of(folder)) else None

    async def _earlier_work(self) -> _Work | None:
        """What the last holder left, if that is surely its work on this task and nobody else's."""
        last = self.task.holdings[-2] if len(self.task.holdings) > 1 else None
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
            return _Work(head, there.git, bool(files)) if head else None
        if old and old.branch == last.branch:  # it left nothing, or has another task's work on top
            return None
        is_ours = last.branch.startswith(branches.PREFIX)
        head = await self.worktree.git.tip(last.branch) if is_ours else None
        return _Work(head) if head else None

    async def _put_aside(self, message: str) -> None:
        """Commit what is uncommitted. A commit cannot hold the files of a submodule."""
        own = self.worktree.git
        for folder in await submodules.stash(own, message):
            self.notes.append(f"Your earlier changes in {folder} are in its `git stash`.")
        await own.text(*NO_HOOKS, "reset", "--quiet", await snapshot(own, message), "--")

    async def _begin_afresh(self, work: _Work | None) -> None:
        worktree, former = self.worktree, self._task_in(self.worktree.folder)
        own, trunk = worktree.git, worktree.trunk
        if work and not work.is_dirty and await trunk.has(work.head):
            work = None
        is_dirty = bool(former and await worktree.uncommitted())
        if not (work or is_dirty):
            # With no earlier task, its own commits may be meant for this one.
            head = await own.text("rev-parse", "HEAD")
            if await trunk.has(head) or not (former or await trunk.adds_nothing(head)):
                return
        if operation := await own.operation():
            raise Refused("operation_in_progress", f"A {operation} is in progress there.", "")
        if former and is_dirty:
            await self._put_aside(f"Keep unfinished work on task {former}")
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
            DaemonActor(self.daemon, self.worker), Moved(id=self.task.id, branch=branch)
        )


class Moved(board.Named):
    branch: str = Field(max_length=1024)


@home_call("task.note_branch")
async def _note_branch(holder: Holder, params: Moved) -> None:
    worker = await holder.identify()

    async def decide(transaction: Transaction) -> Task:
        task, lease = await board.find(transaction, params.id)
        if task.holdings and task.holdings[-1].agent == worker.name:
            task.holdings[-1].branch = params.branch
            board.save(transaction, task)
        return Task.of(task, lease)

    await board.change(holder.daemon, worker.project, None, decide)
