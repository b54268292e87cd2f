"""Which idle worker gets which task. There is no I/O here."""

from collections.abc import Iterator, Sequence

from rhizod.base.names import Who
from rhizod.base.rpc.registry import Model
from rhizod.work.tasks.readiness import Worker
from rhizod.work.tasks.records import StoredTask
from rhizod.work.tasks.snapshot import Snapshot


class Candidate(Model):
    """A task that is ready, and the workers to whom it may go."""

    task: StoredTask
    workers: list[Who]


def candidates(snapshot: Snapshot, workers: Sequence[Worker]) -> list[Candidate]:
    """Enough of the ready tasks that no worker is left without one which it could have had."""
    found: dict[str, Candidate] = {}
    for worker in workers:
        for task in snapshot.available_to(worker, len(workers)):
            found.setdefault(task.id, Candidate(task=task, workers=[])).workers.append(worker.name)
    return list(found.values())


def match(ready: Sequence[Candidate], idle: Sequence[str]) -> Iterator[tuple[StoredTask, str]]:
    """Pair tasks with the names of idle workers.

    Tasks with a target choose first, since fewer can take them, and then the oldest. A task goes
    back to its last holder, who has its work, or else to the first in `idle` that may take it.
    """
    free = list(idle)
    for each in sorted(ready, key=lambda each: (not each.task.target, each.task.created_at)):
        if suited := [name for name in free if name in each.workers]:
            last = each.task.attempts[-1].agent if each.task.attempts else ""
            free.remove(chosen := last if last in suited else suited[0])
            yield each.task, chosen
