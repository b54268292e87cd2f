"""The board at one moment, and the questions that dispatch, `task next` and `now` ask of it.

There is no I/O here. No answer takes longer for having more untried tasks on the board.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rhizod.bus.leases.lease import Lease
from rhizod.work.tasks import events
from rhizod.work.tasks.index import TaskIndex
from rhizod.work.tasks.readiness import Situation, Stage, State, Worker
from rhizod.work.tasks.records import StoredTask
from rhizod.work.tasks.state import step

UNWANTED_AFTER = 60
"""Seconds after which a task that no live agent may take is brought to the person."""


@dataclass(frozen=True)
class Problem:
    """Something that keeps tasks from going on until a person acts."""

    task: StoredTask
    text: str
    """What is wrong and what to do, to follow the task's name in a sentence."""
    since: float
    """When it began. It may lie in the future, for a task that has yet to wait long enough."""
    others: int = 0
    """How many more tasks have the same problem."""

    def __str__(self) -> str:
        others = f" So it is with {self.others} more." if self.others else ""
        return f"Task '{self.task.id}' {self.text}{others}"


@dataclass(frozen=True)
class Snapshot:
    index: TaskIndex
    now: float
    most_dispatches: int
    workers: Sequence[Worker] = ()
    """The live agents. They are read only if some answer may depend on them."""
    leases: Mapping[str, Lease] = field(default_factory=dict)
    """By task id."""
    looked_up: Mapping[str, StoredTask] = field(default_factory=dict)
    """The held tasks whose leases were looked up, as the index had them at the time."""
    is_importing: bool = False
    """A plan is on the board only in part, so nothing is given out and nothing is a problem yet."""
    reserved: Collection[str] = ()
    """The ids of tasks that are kept for agents which are about to be started again."""

    def situation(self, task: StoredTask) -> Situation:
        """A task of the index, brought up to date with its lease."""
        if self.looked_up.get(task.id) is task and (
            news := lease_news(task, self.leases.get(task.id))
        ):
            task, _ = step(task, news, self.now)
        is_reserved = task.id in self.reserved
        return Situation(task, self.index.blockers(task), self.most_dispatches, is_reserved)

    def active(self) -> list[Situation]:
        return [self.situation(task) for task in self.index.members("active")]

    def available_to(self, worker: Worker, count: int) -> list[StoredTask]:
        """The tasks that may go to a worker, in order: at least `count` of each target."""
        if self.is_importing:
            return []
        queues = (self.index.queues.get(target, [])[:count] for target in worker.targets)
        untried = [self.situation(self.index.tasks[each.id]) for queue in queues for each in queue]
        found = [each.task for each in (*untried, *self.active()) if each.may_go_to(worker)]
        return sorted(found, key=self.index.rank)

    def counts(self) -> tuple[Counter[State], Counter[Stage]]:
        """How many tasks are in each state, and at each stage."""
        states, stages = Counter[State](), Counter[Stage]()
        alike = (ids for group, ids in self.index.groups.items() if ids and group != "active")
        samples = [(self.situation(self.index.tasks[next(iter(ids))]), len(ids)) for ids in alike]
        for situation, count in [*samples, *((each, 1) for each in self.active())]:
            states[situation.state] += count
            stages[situation.stage(self.workers)] += count
        return states, stages

    def problems(self) -> list[Problem]:
        """What needs the person now. Untried tasks with a common cause make one problem."""
        return [each for each in self._all_problems() if each.since <= self.now]

    def next_problem_in(self) -> float:
        """Seconds until a problem begins, if nothing changes meanwhile."""
        waits = (each.since - self.now for each in self._all_problems())
        return min((wait for wait in waits if wait > 0), default=math.inf)

    def problem_of(self, situation: Situation, others: int = 0) -> Problem | None:
        task = situation.task
        if cause := situation.stall(self.workers):
            advice = f"`rhizoctl task reopen {task.id}` tries again."
            if situation.awaits_resumption:
                advice = "`rhizoctl spawn --team` resumes it."
            elif task.awaits_instructions:
                advice = f"Say what is next with `rhizoctl task reopen {task.id} --note TEXT`."
            since = task.changed_at if cause in task.announced_stalls else self.now
            return Problem(task, f"is stalled: {cause}. {advice}", since, others)
        if situation.state == "BLOCKED":
            return self._lost_dependency(situation, others)
        if situation.stage(self.workers) == "ready":
            return self._lack_of_workers(situation, others)
        return None

    def _all_problems(self) -> Iterator[Problem]:
        if self.is_importing:
            return iter(())
        index = self.index
        active = self.active()
        on_hold = [each for each in active if each.task.on_hold and each.stall(self.workers)]
        cases = {each.task.id: (each, 0) for each in active if not each.task.on_hold}
        if on_hold:
            cases[on_hold[0].task.id] = on_hold[0], len(on_hold) - 1
        for queue in index.queues.values():
            head = index.tasks[queue[0].id]
            cases[head.id] = self.situation(head), len(queue) - 1
        for lost in index.lost_dependencies():
            dependants = index.dependants(lost)
            blocked = (each for each in dependants if each in index.groups["blocked"])
            if first := next(blocked, None):
                untried = len(dependants) - sum(each.task.id in dependants for each in active)
                cases[first] = self.situation(index.tasks[first]), untried - 1
        return filter(None, (self.problem_of(*case) for case in cases.values()))

    def _lost_dependency(self, situation: Situation, others: int) -> Problem | None:
        task, edit = situation.task, "edit this one's --depends-on."
        for need_id in situation.blockers:
            if not (need := self.index.tasks.get(need_id)):
                text = f"waits for '{need_id}', which is not on the board. Create that, or {edit}"
                return Problem(task, text, task.changed_at, others)
            if need.phase == "cancelled":
                reopen = f"`rhizoctl task reopen {need_id}`"
                text = f"waits for '{need_id}', which was cancelled. Run {reopen}, or {edit}"
                return Problem(task, text, max(task.changed_at, need.changed_at), others)
        return None

    def _lack_of_workers(self, situation: Situation, others: int) -> Problem | None:
        if any(map(situation.may_go_to, self.workers)):
            return None
        task, index = situation.task, self.index
        needs = (index.tasks[each] for each in task.depends_on if each in index.tasks)
        ready_at = max(each.changed_at for each in (task, *needs))
        if task.target:
            text = f"is for {task.target}, and no such agent is free to take it. Start one."
            return Problem(task, text, ready_at + UNWANTED_AFTER, others)
        # Agents that help themselves with `task next` are not known until they ask.
        if any(_is_self_service(each.task) for each in self.active()):
            return None
        why = "no agent is spawned"
        if any(worker.is_spawned for worker in self.workers):
            why = "every spawned agent has given it up"
        text = f"has no target, and {why}. Run `rhizoctl spawn`, or edit its --target."
        return Problem(task, text, max(ready_at, index.last_worked_at) + UNWANTED_AFTER, others)


def lease_news(task: StoredTask, lease: Lease | None) -> events.LeaseEnded | events.Renamed | None:
    """What a task has yet to hear of its lease, which ends and is renamed apart from the board."""
    if not task.is_held or (lease and lease.holder == task.worker):
        return None
    return events.Renamed(task.worker, lease.holder) if lease else events.LeaseEnded()


def _is_self_service(task: StoredTask) -> bool:
    return task.is_held and not task.target and not task.attempts[-1].dispatched
