"""A project's tasks in memory, indexed so that no common question has to visit them all.

Most tasks of a large board are *untried*: nobody has held them, so whether one is ready depends
only on its dependencies, and all ready ones with the same target are alike but for their rank. The
index keeps those in one queue for each target. The few *active* ones are looked at one by one.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from rhizod.work.tasks.chains import ChainLengths
from rhizod.work.tasks.records import StoredTask

Group = Literal["ready", "blocked", "active", "completed", "cancelled"]


class Rank(NamedTuple):
    """A task's place in the order in which ready tasks are given out. The least goes first."""

    is_new_work: bool
    priority: int
    negated_chain_length: int
    created_at: float
    id: str


class TaskIndex:
    def __init__(self) -> None:
        self.tasks: dict[str, StoredTask] = {}
        self.groups: dict[Group, set[str]] = defaultdict(set)
        """The ids in each group. `ready` and `blocked` hold only untried tasks."""
        self.queues: dict[str, list[Rank]] = {}
        """For each target, its `ready` tasks in order."""
        self.plans: dict[str, set[str]] = {}
        """For the key of each imported plan, the ids of its tasks."""
        self.removable: dict[str, None] = {}
        """The closed tasks on which no open task depends, longest closed first."""
        self.last_worked_at = 0.0
        """When a task with no target was last changed after somebody had taken it."""
        self._chains = ChainLengths()
        self._queued: dict[str, Rank] = {}
        self._lost: set[str] = set()
        self._renames: dict[str, tuple[float, str]] = {}
        self._dependants: dict[str, dict[str, None]] = {}

    @property
    def open_count(self) -> int:
        return len(self.tasks) - len(self.groups["completed"]) - len(self.groups["cancelled"])

    def members(self, group: Group) -> list[StoredTask]:
        """The tasks of a group, oldest first."""
        return sorted(map(self.tasks.__getitem__, self.groups[group]), key=age_order)

    def rank(self, task: StoredTask) -> Rank:
        chain = self._chains[task.id]
        return Rank(not task.has_come_back, task.priority, -chain, task.created_at, task.id)

    def blockers(self, task: StoredTask) -> list[str]:
        """The ids of a task's dependencies that are not completed."""
        return [
            each
            for each in self.unfinished(task.depends_on)
            if each in self.tasks or each not in task.once_completed
        ]

    def unfinished(self, ids: Sequence[str]) -> list[str]:
        return [each for each in ids if each not in self.groups["completed"]]

    def new_name(self, former_name: str, since: float) -> str | None:
        """The name to which tasks have followed an agent that was renamed after `since`."""
        renamed_at, name = self._renames.get(former_name, (0, ""))
        return name if renamed_at >= since else None

    def dependants(self, task_id: str) -> Collection[str]:
        """The ids of the open tasks that depend on a task."""
        return self._dependants.get(task_id, ())

    def lost_dependencies(self) -> list[str]:
        """The ids on which open tasks depend, but that are cancelled or not on the board."""
        return sorted(self._lost)

    def put(self, *tasks: StoredTask) -> None:
        for task in tasks:
            self._replace(task.id, task)
            if task.retargeted:
                former_name, renamed_at = task.retargeted
                known = self._renames.get(former_name, (0, ""))
                self._renames[former_name] = max(known, (renamed_at, task.target))
            if task.attempts and not task.target:
                self.last_worked_at = max(self.last_worked_at, task.changed_at)
        self._rerank()

    def remove(self, task_id: str) -> None:
        self._replace(task_id, None)
        self._rerank()

    def _rerank(self) -> None:
        for task_id in self._chains.recount():
            if task_id in self._queued:
                self._leave_group(self.tasks[task_id])
                self._join_group(self.tasks[task_id])

    def _replace(self, task_id: str, new: StoredTask | None) -> None:
        old = self.tasks.get(task_id)
        if old:
            self._leave_group(old)
            del self.tasks[task_id]
        if old and old.origin:
            self.plans[old.origin.plan].remove(task_id)
            if not self.plans[old.origin.plan]:
                del self.plans[old.origin.plan]
        if new:
            self.tasks[task_id] = new
            self._join_group(new)
        if new and new.origin:
            self.plans.setdefault(new.origin.plan, set()).add(task_id)
        self._relink(task_id, _open_dependencies(old), _open_dependencies(new))
        self._note_dependants(task_id)
        if not (old and new) or (old.phase == "completed") != (new.phase == "completed"):
            for dependant in map(self.tasks.__getitem__, self.dependants(task_id)):
                self._leave_group(dependant)
                self._join_group(dependant)

    def _relink(self, task_id: str, before: set[str], after: set[str]) -> None:
        self._chains.link(task_id, after)
        for need in after - before:
            self._dependants.setdefault(need, {})[task_id] = None
        for need in before - after:
            del self._dependants[need][task_id]
            if not self._dependants[need]:
                del self._dependants[need]
        for need in before ^ after:
            self._note_dependants(need)

    def _note_dependants(self, task_id: str) -> None:
        """Update the two sets that depend on whether any open task needs this one."""
        task, is_needed = self.tasks.get(task_id), bool(self.dependants(task_id))
        if task and not task.is_open and not is_needed:
            self.removable[task_id] = None
        else:
            self.removable.pop(task_id, None)
        if is_needed and (not task or task.phase == "cancelled"):
            self._lost.add(task_id)
        else:
            self._lost.discard(task_id)

    def _join_group(self, task: StoredTask) -> None:
        self.groups[group := self._group_of(task)].add(task.id)
        if group == "ready":
            self._queued[task.id] = self.rank(task)
            insort(self.queues.setdefault(task.target, []), self._queued[task.id])

    def _leave_group(self, task: StoredTask) -> None:
        if rank := self._queued.pop(task.id, None):
            queue = self.queues[task.target]
            del queue[bisect_left(queue, rank)]
            if not queue:
                del self.queues[task.target]
        for members in self.groups.values():
            members.discard(task.id)

    def _group_of(self, task: StoredTask) -> Group:
        if task.phase == "completed" or task.phase == "cancelled":
            return task.phase
        if not _is_untried(task):
            return "active"
        return "blocked" if self.blockers(task) else "ready"


def age_order(task: StoredTask) -> tuple[float, str]:
    return task.created_at, task.id


def _is_untried(task: StoredTask) -> bool:
    """Whether nothing but its target and its dependencies bears on who may take a task."""
    return not (
        task.worker
        or task.landings
        or task.dispatches
        or task.failed_landings
        or task.declined_by
        or task.on_hold
        or task.halted_for
        or task.awaits_instructions
    )


def _open_dependencies(task: StoredTask | None) -> set[str]:
    return set(task.depends_on) if task and task.is_open else set()
