"""The dispatch loop: one pass over a project whenever its board, a session or a landing changes.

Each host follows the tasks of its own sessions, and gives ready tasks to its own idle sessions.
"""

import math

from pydantic import Field

from rhizod.base.rpc.errors import Refused, is_transient
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases.lease import Lease
from rhizod.bus.leases.renewal import Renewer
from rhizod.core.agents import roster
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.store.project import Again, Project
from rhizod.core.store.slices import SLICE, slices
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session, on_change
from rhizod.work.dispatch import assignments, availability, board_changes, budgets, matching
from rhizod.work.dispatch.assignments import Assignments
from rhizod.work.dispatch.matching import Candidate
from rhizod.work.landing import records
from rhizod.work.landing.records import Landings
from rhizod.work.tasks import board, spawned_workers, storage
from rhizod.work.tasks.readiness import Worker
from rhizod.work.tasks.records import StoredTask
from rhizod.work.tasks.worker_notes import WorkerNotes


class WorkloadParams(Params):
    with_notes: list[str]
    """The ids of the tasks on which the asking host keeps notes."""


class Workload(Model):
    held: list[tuple[StoredTask, Lease]]
    closed: list[str]
    """Those of `with_notes` that are no longer open."""
    may_have_ready: bool


@home_call("task.workload")
async def _workload(holder: Holder, params: WorkloadParams) -> Workload:
    snapshot = await board.snapshot(holder.daemon, await holder.project())
    index, active = snapshot.index, [each.task for each in snapshot.active()]
    held = [task for task in active if task.is_held and task.id in snapshot.leases]
    return Workload(
        held=[(task, snapshot.leases[task.id]) for task in held],
        closed=[e for e in params.with_notes if not (e in index.tasks and index.tasks[e].is_open)],
        may_have_ready=bool(index.queues) or len(held) < len(active),
    )


class CandidatesParams(Params):
    workers: list[Worker] = Field(max_length=SLICE)


@home_call("task.candidates")
async def _candidates(holder: Holder, params: CandidatesParams) -> list[Candidate]:
    """It follows `task.workload`, which has just brought the replica up to date."""
    daemon, project = holder.daemon, await holder.project()
    replica = await daemon.service(board.Replicas).of(project)
    snapshot = await board.snapshot_of(replica, daemon, project)
    return matching.candidates(snapshot, params.workers)


@reconciler(assignments.TOPIC, storage.TOPIC, records.TOPIC, roster.TOPIC)
async def dispatch(daemon: Daemon, project: Project) -> Again:
    following, notes = daemon.service(Assignments), daemon.service(WorkerNotes)
    known, with_notes = following.within(project), notes.tasks_in(project)
    sessions, landings = daemon.service(Sessions).within(project), daemon.service(Landings)
    if not (known or with_notes or sessions or landings.under_way(project.key)):
        daemon.service(Renewer).pin(project, set())
        return Again()
    actor = DaemonActor.of_daemon(daemon, project)
    workload = await _workload(actor, WorkloadParams(with_notes=with_notes))
    for task_id in workload.closed:
        notes.forget(project, task_id)
    held = [(board.as_seen_here(daemon, project, task), lease) for task, lease in workload.held]
    due = await following.follow(project, known, held)
    if paused_for := budgets.dispatch_paused_for(daemon, project):
        return Again(min(due, paused_for))
    leases = {lease.holder: lease for _, lease in held}
    busy = {lease.holder for task, lease in held if not _may_set_aside(daemon, project, task)}
    if workload.may_have_ready:
        for some in slices(each for each in sessions if each.agent.name not in busy):
            by_name = {each.agent.name: each for each in some}
            due = min(due, await _give_out_tasks(daemon, project, by_name, leases))
    return Again(due)


def _may_set_aside(daemon: Daemon, project: Project, task: StoredTask) -> bool:
    """Whether a task only waits for its landing, and its holder could begin another meanwhile."""
    holder = Agent(project, task.worker)
    return task.is_submitted and spawned_workers.can_switch_branches.call(daemon, holder)


async def _give_out_tasks(
    daemon: Daemon, project: Project, sessions: dict[str, Session], leases: dict[str, Lease]
) -> float:
    """Give ready tasks to idle sessions, and return the seconds until another may be idle.

    `leases` are by holder. A session that has one sets that task aside for the new one.
    """
    workers = {w.name: w for w in await board.live_workers(daemon, project) if w.name in sessions}
    actor = DaemonActor.of_daemon(daemon, project)
    ready = await _candidates(actor, CandidatesParams(workers=list(workers.values())))
    reserved = spawned_workers.reserved_tasks.call(daemon, project)
    ready = [each for each in ready if each.task.id not in reserved]
    wanted = {name for each in ready for name in each.workers if name in workers}
    free_in = {name: await availability.free_in(sessions[name]) for name in wanted}
    idle = [name for name in wanted if not free_in[name]]
    idle.sort(key=lambda name: (name in leases, sessions[name].state.active_at))
    for task, name in matching.match(ready, idle):
        session = sessions[name]
        try:
            checkout = await session.checkout()
            if lease := leases.get(name):
                await board_changes.set_aside(daemon, project, lease)
            await board_changes.assign(
                daemon, session.agent, session.owner, checkout, task.id, workers[name]
            )
        except Refused as refusal:  # another change came first, and rings for the next pass
            if is_transient(refusal):
                raise
    return min(filter(None, free_in.values()), default=math.inf)


@on_change
def look_again(session: Session) -> None:
    session.agent.project.ring(assignments.TOPIC)
