"""Which idle worker gets which task. There is no I/O here."""

from collections.abc import Iterator, Sequence

from rhizod.base.names import Who
from rhizod.base.rpc.registry import Model
from rhizod.work.tasks.index import Rank
from rhizod.work.tasks.readiness import Worker
from rhizod.work.tasks.records import StoredTask
from rhizod.work.tasks.snapshot import Snapshot


class Candidate(Model):
    """A task that is ready, and the workers to whom it may go."""

    task: StoredTask
    rank: Rank
    workers: list[Who]


def candidates(snapshot: Snapshot, workers: Sequence[Worker]) -> list[Candidate]:
    """Enough of the ready tasks that no worker is left without one which it could have had."""
    found: dict[str, Candidate] = {}
    for worker in workers:
        for task in snapshot.available_to(worker, len(workers)):
            new = Candidate(task=task, rank=snapshot.index.rank(task), workers=[])
            found.setdefault(task.id, new).workers.append(worker.name)
    return list(found.values())


def match(ready: Sequence[Candidate], idle: Sequence[str]) -> Iterator[tuple[StoredTask, str]]:
    """Pair tasks with the names of idle workers.

    Tasks that have come back choose first, and then the most urgent. Among equals those with a
    target do, since fewer can take them, and then they go by rank. A task goes back to its last
    holder, who has its work, or else to the first in `idle` that may take it, sparing those whom
    another task has as its target.
    """
    free = list(idle)
    waiting = sorted(ready, key=_precedence)
    for place, each in enumerate(waiting):
        if suited := [name for name in free if name in each.workers]:
            last = each.task.attempts[-1].agent if each.task.attempts else ""
            later = waiting[place + 1 :]
            targeted = {name for other in later if other.task.target for name in other.workers}
            free.remove(chosen := min(suited, key=lambda name: (name != last, name in targeted)))
            yield each.task, chosen


def _precedence(candidate: Candidate) -> tuple[bool, int, bool, Rank]:
    rank = candidate.rank
    return rank.is_new_work, rank.priority, not candidate.task.target, rank
