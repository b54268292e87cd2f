"""Who gets which task. There is no I/O here."""

from collections.abc import Iterator
from dataclasses import dataclass

from rhizod.core.agents.roster import Card
from rhizod.work.tasks.records import StoredTask


@dataclass(frozen=True)
class Worker:
    name: str
    card: Card

    def suits(self, task: StoredTask) -> bool:
        if self.name in task.declined_by:
            return False
        return task.targets(self.name, self.card.tags) if task.target else self.card.spawned


def match(ready: list[StoredTask], idle: list[Worker]) -> Iterator[tuple[StoredTask, Worker]]:
    """Tasks with a target choose first, since fewer can take them. Then the oldest does.

    One goes back to its last holder, who has its work, or else to the first that suits it.
    """
    free = list(idle)
    for task in sorted(ready, key=lambda task: (not task.target, task.created_at)):
        if suited := [worker for worker in free if worker.suits(task)]:
            last = task.holdings[-1].agent if task.holdings else None
            free.remove(chosen := min(suited, key=lambda worker: worker.name != last))
            yield task, chosen


def why_stalled(task: StoredTask, alive: list[Worker], most_dispatches: int) -> str | None:
    """For a ready task that nobody holds. One that has yet to be tried waits for a worker."""
    if task.dispatches >= most_dispatches:
        return f"it was dispatched {task.dispatches} times"
    if task.dispatches and not any(worker.suits(task) for worker in alive):
        return "nobody is left to take it"
    return None
