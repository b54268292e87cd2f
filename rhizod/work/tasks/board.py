"""Reading the board. `changes` has the other half, and `storage` the records behind both."""

import time

import trio

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases import lease_steps
from rhizod.bus.leases.lease import Lease, held_by, look
from rhizod.bus.leases.transactions import Transaction, Warn
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.sharing.homes import Homes
from rhizod.core.sharing.remote_agents import all_live_agents
from rhizod.core.store.project import Project
from rhizod.work.tasks import migration, spawned_workers, state, storage
from rhizod.work.tasks.readiness import Worker
from rhizod.work.tasks.records import HistoryEntry, StoredTask, TaskId
from rhizod.work.tasks.snapshot import Snapshot
from rhizod.work.tasks.storage import Replica


class Replicas:
    """This daemon's copy of each project's board."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._replicas: dict[str, Replica] = {}
        self._migrating: dict[str, trio.Lock] = {}

    async def of(self, project: Project) -> Replica:
        """The copy as it last stood. The first use of a board migrates it."""
        if project.key not in self._replicas:
            async with self._migrating.setdefault(project.key, trio.Lock()):
                if project.key not in self._replicas:
                    await migration.migrate(self._daemon, project, replica := Replica())
                    self._replicas[project.key] = replica
        return self._replicas[project.key]


def records_of(project: Project, warn: Warn | None = None) -> Transaction:
    return Transaction(project, storage.COLLECTION, warn=warn)


async def current(daemon: Daemon, project: Project, warn: Warn | None = None) -> Replica:
    replica = await daemon.service(Replicas).of(project)
    await replica.catch_up(records_of(project))
    if warn and replica.has_forged_tasks:
        await warn("[RHIZO SECURITY] Left out the tasks that failed verification.")
    return replica


async def snapshot(
    daemon: Daemon, project: Project, warn: Warn | None = None, *, with_workers: bool = False
) -> Snapshot:
    """The board with its leases. `with_workers` is needed for anything that can be stalled."""
    replica = await current(daemon, project, warn)
    return await snapshot_of(replica, daemon, project, with_workers=with_workers)


async def snapshot_of(
    replica: Replica, daemon: Daemon, project: Project, *, with_workers: bool = False
) -> Snapshot:
    """Like `snapshot`, for a replica that is known to be fresh enough."""
    held = {task.id: task for task in replica.index.members("active") if task.is_held}
    leases = await look(project, *(task.resource for task in held.values())) if held else []
    if len(leases) < len(held):  # a lease may be gone only because its task was just completed
        await replica.catch_up(records_of(project))
    has_use_for_workers = with_workers and replica.index.open_count
    has_lost_holder = len(leases) < len(held) or any(
        task.phase == "open" and task.last_release and task.last_release.reason == "lost"
        for task in replica.index.members("active")
    )
    return Snapshot(
        reserved=spawned_workers.reserved_tasks.call(daemon, project) if has_lost_holder else (),
        workers=await live_workers(daemon, project) if has_use_for_workers else [],
        index=replica.index,
        now=time.time(),
        most_dispatches=project.settings.max_attempts,
        leases={lease.name: lease for lease in leases},
        looked_up=held,
        is_importing=bool(replica.head.pending_import),
    )


async def snapshot_with(
    task_id: str, daemon: Daemon, project: Project, warn: Warn | None = None
) -> tuple[Snapshot, StoredTask | None]:
    """A snapshot that has the lease of one task even if it was claimed just now, and that task."""
    while True:
        board = await snapshot(daemon, project, warn)
        task = board.index.tasks.get(task_id)
        if not (task and task.is_held) or board.looked_up.get(task_id) is task:
            return board, task


async def live_workers(daemon: Daemon, project: Project) -> list[Worker]:
    return [
        Worker(name=each.agent.name, tags=each.card.tags, is_spawned=each.card.spawned)
        for each in await all_live_agents(daemon, project)
    ]


async def workers_for(daemon: Daemon, project: Project, task: StoredTask) -> list[Worker]:
    """The live agents, if they can make a difference to whether this one task is stalled."""
    may_be_stalled = task.phase == "open" and task.last_release
    return await live_workers(daemon, project) if may_be_stalled else []


async def lease_of(worker: Agent) -> Lease | None:
    """The lease on the task that a worker holds."""
    return next((lease for lease in await held_by(worker) if lease.kind == "task"), None)


class TaskParams(Params):
    id: TaskId


class ReadParams(TaskParams):
    with_spec: bool = False
    with_history: bool = False


class FoundTask(Model):
    """A task as any of the project's hosts can read it. Spec and history come on request."""

    task: StoredTask
    lease: Lease | None
    blockers: list[str]
    spec: str = ""
    history: list[HistoryEntry] = []

    def require_holder(self, proof: dict[str, str]) -> Lease:
        self._require_open_and_unblocked()
        if not self.lease or not lease_steps.proves(proof, self.lease):
            raise lease_steps.not_held(self.task.resource, proof, self.lease)
        return self.lease

    def require_completable(self, proof: dict[str, str]) -> None:
        """Refuse unless `proof` is the holder's, or nobody has claimed the task."""
        if self.task.worker or "token" in proof:
            self.require_holder(proof)
        else:
            self._require_open_and_unblocked()

    def _require_open_and_unblocked(self) -> None:
        state.require_phase(self.task, state.OPEN)
        state.require_unblocked(self.task, self.blockers)


@home_call("task.read")
async def _read(holder: Holder, params: ReadParams) -> FoundTask | None:
    project = await holder.project()
    board, task = await snapshot_with(params.id, holder.daemon, project)
    if not task:
        return None
    situation, lease = board.situation(task), board.leases.get(task.id) if task.is_held else None
    found = FoundTask(task=situation.task, lease=lease, blockers=list(situation.blockers))
    if params.with_spec:
        spec = await storage.read_spec(records_of(project), task.id)
        # A spec that was edited just now must not pass for the words of the earlier author.
        if spec.revision > task.revision:
            if (await current(holder.daemon, project)).index.tasks.get(task.id) is not task:
                return await _read(holder, params)
            found.task = found.task.model_copy(update={"person_on": None})
        found.spec = spec.text
    if params.with_history:
        found.history = await storage.read_history(records_of(project), task.id)
    return found


async def read(
    daemon: Daemon,
    project: Project,
    task_id: str,
    *,
    with_spec: bool = False,
    with_history: bool = False,
) -> FoundTask | None:
    actor = DaemonActor.of_daemon(daemon, project)
    found = await _read(
        actor, ReadParams(id=task_id, with_spec=with_spec, with_history=with_history)
    )
    if found:
        found.task = as_seen_here(daemon, project, found.task)
    return found


async def fetch(
    daemon: Daemon,
    project: Project,
    task_id: str,
    *,
    with_spec: bool = False,
    with_history: bool = False,
) -> FoundTask:
    """Like `read`, for a task that must exist."""
    if not (
        found := await read(
            daemon, project, task_id, with_spec=with_spec, with_history=with_history
        )
    ):
        raise state.unknown_task(task_id)
    return found


def as_seen_here(daemon: Daemon, project: Project, task: StoredTask) -> StoredTask:
    """A task from the project's home, without the claims that a guest must not take on trust.

    The home's word does not make a task the words of this host's person, or a folder local.
    """
    if not daemon.service(Homes).of(project):
        return task
    attempts = tuple(
        each.model_copy(update={"daemon": "" if "@" in each.agent else project.member.daemon})
        for each in task.attempts
    )
    return task.model_copy(update={"person_on": None, "attempts": attempts})


async def require_idle(worker: Agent) -> None:
    """Refuse if the worker holds a task, since it may hold only one."""
    if other := await lease_of(worker):
        message = f"'{worker.name}' already holds task '{other.name}'."
        raise Refused("worker_busy", message, "Complete or yield that one first.")
