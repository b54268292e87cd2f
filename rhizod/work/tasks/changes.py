"""Changing a task: run `step`, and commit the task together with its effects."""

import secrets
import time
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import Protocol, assert_never

from rhizod.base.names import HUMAN
from rhizod.bus.leases import transactions
from rhizod.bus.leases.lease import Bid, Lease
from rhizod.bus.leases.transactions import Transaction
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import Holder
from rhizod.core.store.project import Project
from rhizod.work.tasks import board, events, notices, storage
from rhizod.work.tasks.board import FoundTask, Replicas
from rhizod.work.tasks.events import Effect, Event
from rhizod.work.tasks.index import TaskIndex
from rhizod.work.tasks.readiness import Situation
from rhizod.work.tasks.records import StoredTask
from rhizod.work.tasks.snapshot import lease_news
from rhizod.work.tasks.state import step, unknown_task
from rhizod.work.tasks.storage import Replica, Round
from rhizod.work.tasks.views import Task

CLOSED_KEPT = 1000
REMOVED_AT_ONCE = 2
"""More than one, so that a backlog of old tasks shrinks."""


class TaskChange:
    """One task within a transaction. Nothing is stored until the transaction commits."""

    def __init__(
        self,
        transaction: Transaction,
        replica: Replica,
        task: StoredTask,
        lease: Lease | None,
        *,
        publishes: bool = True,
    ) -> None:
        self._publishes = publishes
        self.transaction = transaction
        self.task = task
        self.lease = lease
        self._replica = replica
        self._before = task
        self._closed_by = ""

    @property
    def index(self) -> TaskIndex:
        return self._replica.index

    @property
    def blockers(self) -> list[str]:
        return self.index.blockers(self.task)

    @property
    def situation(self) -> Situation:
        return Situation(self.task, self.blockers, self.transaction.project.settings.max_attempts)

    @property
    def found(self) -> FoundTask:
        return FoundTask(task=self.task, lease=self.lease, blockers=self.blockers)

    @property
    def round_to_join(self) -> int:
        return self._replica.round_to_join

    def apply(self, event: Event) -> None:
        self.task, effects = step(self.task, event, time.time())
        for effect in effects:
            self._carry_out(effect)

    def renew(self, seconds: int) -> None:
        lease = self.lease
        assert lease
        self.transaction.renew(lease, seconds)
        ends_at = lease.expires_at - lease.ttl + seconds
        self.lease = lease.model_copy(
            update={"ttl": seconds, "lease_sec": seconds, "expires_at": ends_at}
        )

    def _carry_out(self, effect: Effect) -> None:
        transaction, task_id = self.transaction, self.task.id
        match effect:
            case events.GrantLease():
                transaction.take()
            case events.EndLease():
                assert self.lease, "a task is held only while it has a lease"
                transaction.release(self.lease, "released" if effect.is_expected else "freed")
                self.lease = None
            case events.AddToHistory():
                storage.write_history(transaction, task_id, effect.number, effect.entry)
            case events.StoreResult():
                storage.write_result(transaction, task_id, effect.text)
            case events.Publish():
                agent = {"agent": effect.agent} if effect.agent else {}
                if self._publishes:
                    transaction.emit(f"task.{effect.kind}", id=task_id, **agent)
                if effect.kind == self.task.phase:
                    self._closed_by = effect.agent
            case events.Notify():
                notices.queue(transaction, effect)
            case _:
                assert_never(effect)

    def save(self) -> None:
        if self.task == self._before:
            return
        this_round, removed = self._round_after(), []
        if self._closed_by and not self._replica.head.pending_import:
            surplus = len(self.index.removable) + 1 - CLOSED_KEPT
            oldest = (each for each in self.index.removable if each != self.task.id)
            removed = list(islice(oldest, min(max(surplus, 0), REMOVED_AT_ONCE)))
            if this_round.completed and not self._replica.open_count_with([self.task]):
                self._announce_finished_board(this_round)
        self._replica.write(self.transaction, [self.task], this_round, removed)

    def unblocked(self) -> list[str]:
        """The ids of the tasks for which this change completes the last dependency."""
        if self.task.phase != "completed" or not self._closed_by:
            return []
        dependants = map(self.index.tasks.__getitem__, self.index.dependants(self.task.id))
        return [
            each.id
            for each in dependants
            if not each.is_under_way and self.index.blockers(each) == [self.task.id]
        ]

    def _round_after(self) -> Round:
        before, task, this_round = self._before, self.task, self._replica.head.round
        if task.round > this_round.number:
            this_round = Round(number=task.round)
        completed = this_round.completed
        if (before.phase, before.round) == ("completed", this_round.number):
            completed -= 1
        if (task.phase, task.round) == ("completed", this_round.number):
            completed += 1
        creators = set(this_round.creators)
        if task.tells_creator and task.round == this_round.number:
            creators.add(task.creator)
        return Round(
            number=this_round.number, creators=sorted(creators), completed=max(completed, 0)
        )

    def _announce_finished_board(self, this_round: Round) -> None:
        cancelled = {each.id for each in cancelled_in(self.index, this_round)} - {self.task.id}
        count = len(cancelled) + (self.task.phase == "cancelled")
        body = f"Completed: {this_round.completed}. Cancelled: {count}."
        for name in {*this_round.creators, HUMAN}:
            subject, wakes = notices.BOARD_FINISHED, name != self._closed_by
            notice = events.Notify(name, subject, body, "board" if wakes else "notice")
            notices.queue(self.transaction, notice)


def cancelled_in(index: TaskIndex, this_round: Round) -> list[StoredTask]:
    return [task for task in index.members("cancelled") if task.round == this_round.number]


async def change(
    daemon: Daemon,
    project: Project,
    task_id: str,
    decide: Callable[[TaskChange], Awaitable[None]],
    *,
    request_id: str | None = None,
    bid: Bid | None = None,
    creates: bool = False,
) -> Task:
    """Commit what `decide` does to a task, and return the task without its spec and history.

    `decide` runs again if the board changed meanwhile. A change that may grant a lease needs `bid`.
    """
    replica = await daemon.service(Replicas).of(project)

    async def run(transaction: Transaction) -> Task:
        await replica.catch_up(transaction)
        task, lease = replica.index.tasks.get(task_id), None
        if task:
            lease = (await transaction.leases(task.resource)).get(task.resource)
        elif not creates:
            raise unknown_task(task_id)
        this = TaskChange(transaction, replica, task or StoredTask(id=task_id), lease)
        if news := lease_news(this.task, lease):
            this.apply(news)
        await decide(this)
        workers = await board.workers_for(daemon, project, this.task)
        this.save()
        shown = Task.of(this.situation, this.lease, workers)
        return shown.model_copy(update={"unblocked": this.unblocked()})

    once = request_id or secrets.token_hex(12)
    task = await transactions.change(daemon, project, storage.COLLECTION, once, Task, run, bid)
    if bid and task.lease:
        task.lease_until = str(task.lease.expires_at)
    return task


class _Command(Protocol):
    id: str
    request_id: str


async def command(
    holder: Holder, params: _Command, decide: Callable[[TaskChange], Awaitable[None]]
) -> Task:
    """Like `change`, for a caller's command: it takes effect once, and its result has the spec."""
    project = await holder.project()
    task = await change(holder.daemon, project, params.id, decide, request_id=params.request_id)
    return await with_spec(project, task)


async def report(daemon: Daemon, project: Project, task_id: str, *news: Event) -> Task:
    """Apply events that need no checks. With none, this only records what the lease says."""

    async def decide(this: TaskChange) -> None:
        for event in news:
            this.apply(event)

    return await change(daemon, project, task_id, decide)


async def with_spec(project: Project, task: Task) -> Task:
    """Add the spec to a change's result. It is left out of the commit, which Redis remembers."""
    spec = await storage.read_spec(board.records_of(project), task.id)
    return task.model_copy(update={"spec": spec.text})
