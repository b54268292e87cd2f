"""One pass over a project's board, made whenever it, a session or a landing changes."""

import math
import time

from rhizod.base.rpc.errors import Refused, may_pass
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases.lease import Lease, look
from rhizod.core.agents import attention, roster
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.sharing.homes import Homes
from rhizod.core.sharing.remote_agents import everyone_living
from rhizod.core.store.project import Again, Project
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session, on_change
from rhizod.work.dispatch import assignments, availability, board_changes, matching
from rhizod.work.dispatch.assignments import Stints
from rhizod.work.dispatch.matching import Worker
from rhizod.work.landing import records
from rhizod.work.landing.records import Landings
from rhizod.work.tasks import board
from rhizod.work.tasks.preparation import Handovers
from rhizod.work.tasks.records import StoredTask

STALLS_AFTER = 3
"""Seconds that its cause must last. After a sleep, agents look dead until their next heartbeat."""
UNWANTED_AFTER = 60
"""Seconds after which a task that no live agent suits is brought to the person."""


class Stalling(dict[str, dict[str, float]]):
    """By project and task, since when it has had cause to stall."""

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()


class OpenTasks(Model):
    tasks: list[StoredTask] = []
    leases: list[Lease] = []
    landing: list[str | None] = []
    most_dispatches: int = 0


@home_call("task.open")
async def _open_tasks(holder: Holder, params: Params) -> OpenTasks:
    if not (tasks := await board.open_tasks(board.view(project := await holder.project()))):
        return OpenTasks()
    landing = [each.task for each in holder.daemon.service(Landings).under_way(project.key)]
    leases, most = await look(project, kind="task"), project.settings.max_attempts
    return OpenTasks(tasks=tasks, leases=leases, landing=landing, most_dispatches=most)


@reconciler(assignments.TOPIC, board.TOPIC, records.TOPIC, roster.TOPIC)
async def dispatch(daemon: Daemon, project: Project) -> Again:
    """Each host gives tasks to its own sessions. Only the home sees when one has stalled."""
    following, handovers = daemon.service(Stints), daemon.service(Handovers)
    handed_over, is_guest = handovers.tasks_in(project), daemon.service(Homes).of(project)
    if is_guest and not (
        handed_over or following.within(project) or daemon.service(Sessions).within(project)
    ):
        return Again()
    found = await _open_tasks(DaemonActor.of_daemon(daemon, project), Params())
    tasks, leases = found.tasks, {lease.name: lease for lease in found.leases}
    for closed in handed_over - {task.id for task in tasks}:
        handovers.forget(project, closed)
    due = await following.follow(project, [(t, leases[t.id]) for t in tasks if t.id in leases])
    ready = [t for t in tasks if t.creator and t.is_ready and t.id not in (*leases, *found.landing)]
    if not ready:
        daemon.service(Stalling).pop(project.key, None)
        return Again(due)
    alive = await live_workers(daemon, project)
    if is_guest:
        ready = [task for task in ready if task.dispatches < found.most_dispatches]
    else:
        ready, stalls_in = await _stall(daemon, project, ready, alive)
        due = min(due, stalls_in, _unwanted_in(project, ready, alive))
    busy = {lease.holder for lease in leases.values()}
    frees_in = await _assign(daemon, project, ready, [w for w in alive if w.name not in busy])
    return Again(min(due, frees_in))


async def live_workers(daemon: Daemon, project: Project) -> list[Worker]:
    return [Worker(e.agent.name, e.card) for e in await everyone_living(daemon, project)]


async def _stall(
    daemon: Daemon, project: Project, ready: list[StoredTask], alive: list[Worker]
) -> tuple[list[StoredTask], float]:
    """Returns the tasks that may be dispatched, and when to look at the others again."""
    before, now = daemon.service(Stalling).get(project.key, {}), time.monotonic()
    since = daemon.service(Stalling)[project.key] = {}
    for task in ready:
        if reason := matching.why_stalled(task, alive, project.settings.max_attempts):
            since[task.id] = before.get(task.id, now)
            if since[task.id] + STALLS_AFTER <= now:
                await board_changes.stall(daemon, project, task, reason)
    due = min(since.values(), default=math.inf) + STALLS_AFTER - now
    return [task for task in ready if task.id not in since], max(due, 0)


async def _assign(
    daemon: Daemon, project: Project, ready: list[StoredTask], workers: list[Worker]
) -> float:
    """Returns the seconds until a session that was left alone may be free."""
    sessions, due = dict[str, Session](), math.inf
    for worker in workers:
        session = daemon.service(Sessions).of(roster.Agent(project, worker.name))
        if session and any(map(worker.suits, ready)):
            if left := await availability.free_in(session):
                due = min(due, left)
            else:
                sessions[worker.name] = session
    idle = [worker for worker in workers if worker.name in sessions]
    idle.sort(key=lambda worker: sessions[worker.name].state.active_at)
    for task, worker in matching.match(ready, idle):
        session = sessions[worker.name]
        try:
            checkout = await session.checkout()
            await board_changes.assign(
                daemon, session.agent, session.owner, checkout, task.id, task
            )
        except Refused as refusal:  # another was quicker, which rings for the next pass
            if may_pass(refusal):
                raise
    return due


def _unwanted_in(project: Project, ready: list[StoredTask], alive: list[Worker]) -> float:
    """Nothing else happens at the moment that such a task becomes an item."""
    waits = [
        task.changed_at + UNWANTED_AFTER - time.time()
        for task in ready
        if not any(worker.suits(task) for worker in alive)
    ]
    if any(left <= 0 for left in waits):
        attention.changed(project)
    return min((left for left in waits if left > 0), default=math.inf)


@on_change
def look_again(session: Session) -> None:
    session.agent.project.ring(assignments.TOPIC)
