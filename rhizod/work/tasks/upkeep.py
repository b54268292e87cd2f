"""Recording what happens to tasks by itself: a lease ends, or a stall begins.

Readers derive all of this for themselves. It is recorded for the history and the event log.
"""

import math

import trio

from rhizod.core.agents import attention, roster
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.work.tasks import board, changes, events, storage
from rhizod.work.tasks.snapshot import Snapshot

GATHER_FOR = 0.2
"""Seconds before each pass, so that dispatch goes first and a burst of changes costs one pass."""
STALLS_AFTER = 3
"""Seconds that a stall must last to be announced. After the machine has slept, agents look dead
until their next heartbeat."""


class StallTimer:
    """Decides when a stall has lasted long enough to announce."""

    def __init__(self) -> None:
        self._first_seen: dict[tuple[str, str], float] = {}

    def due(self, snapshot: Snapshot) -> tuple[dict[str, str], float]:
        """Return the causes to announce now, by task id, and the seconds until another is due."""
        stalls = ((each.task, each.stall(snapshot.workers)) for each in snapshot.active())
        news = [
            (task.id, cause) for task, cause in stalls if cause not in ("", *task.announced_stalls)
        ]
        self._first_seen = {each: self._first_seen.get(each, snapshot.now) for each in news}
        waits = {each: at + STALLS_AFTER - snapshot.now for each, at in self._first_seen.items()}
        later = min((wait for wait in waits.values() if wait > 0), default=math.inf)
        return dict(each for each, wait in waits.items() if wait <= 0), later


class StallTimers(dict[str, StallTimer]):
    """By project key."""

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()


@reconciler(storage.TOPIC, roster.TOPIC)
async def record_what_happened(daemon: Daemon, project: Project) -> Again:
    await trio.sleep(GATHER_FOR)
    snapshot = await board.snapshot(daemon, project, with_workers=True)
    timer = daemon.service(StallTimers).setdefault(project.key, StallTimer())
    stalls, next_stall_in = timer.due(snapshot)
    has_problems, next_problem_in = snapshot.problems(), snapshot.next_problem_in()
    for task in [task for task in snapshot.looked_up.values() if task.id not in snapshot.leases]:
        await changes.report(daemon, project, task.id)
    for task_id, cause in stalls.items():
        await changes.report(daemon, project, task_id, events.StallAnnounced(cause))
    if has_problems:  # one may have come just by waiting, which nothing else would signal
        attention.changed(project)
    return Again(min(next_stall_in, next_problem_in))
