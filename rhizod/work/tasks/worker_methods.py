"""A worker's side of the board: claiming a task, reporting on it, and ending with it."""

import math
import time

from pydantic import Field

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, method
from rhizod.bus.leases import cancellations
from rhizod.bus.leases.lease import Lease, Resource, Seconds, look
from rhizod.bus.leases.lease_steps import Bidding, Proving, Queueing
from rhizod.bus.leases.renewal import Renewer
from rhizod.bus.leases.transactions import Transaction
from rhizod.bus.mail.gated import Gated, Verdict
from rhizod.core.agents import roster
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import home_call, shared_method
from rhizod.core.sharing.remote_agents import RemoteAgents
from rhizod.core.store.project import Again
from rhizod.work import gate
from rhizod.work.tasks import board, outcome, preparation
from rhizod.work.tasks.records import StoredTask, Task, TaskId

TAKEN_MEANWHILE = ("held", "task_blocked", "task_cancelled", "task_completed", "unknown_task")
LONGEST_LIST = 2000


class Taking(Bidding):
    lease: Seconds = 300
    strand_path: str = Field("", max_length=4096, description="Where the work is done.")


class Claim(Taking):
    id: TaskId


class Taken(Model):
    task: Task
    is_new: bool


@method("task.claim")
async def claim(caller: Caller, params: Claim) -> Task:
    """Lease a task. A worker holds one at a time. It succeeds once for one that it was given."""
    return await _made_ready(caller, params, await _take_named(caller, params))


@home_call("task.claim")
async def _take_named(holder: Holder, params: Claim) -> Taken:
    return await _take(holder, params, params.id)


async def _take(holder: Holder, params: Taking, task_id: str) -> Taken:
    bid = await params.bid(holder, Resource("task", task_id), params.lease)
    daemon, worker = holder.daemon, bid.agent
    await cancellations.require_live(worker.project, params.run_id)
    is_new = False

    async def decide(transaction: Transaction) -> Task:
        nonlocal is_new
        task, lease = await board.find(transaction, task_id)
        if lease and task.offered and lease.holder == worker.name:
            task.offered, is_new = False, False
            if "lease" in params.model_fields_set:
                lease = _renew(transaction, lease, params.lease)
        else:
            await board.require_free(worker, task, lease)
            task.pass_to(preparation.holding_of(worker, holder.workplace))
            transaction.take()
            is_new = True
        task.strand_path = params.strand_path
        board.save(transaction, task)
        return Task.of(task, lease)

    claimed = await board.change(daemon, worker.project, params.request_id, decide, bid)
    if claimed.lease and bid.keep and not is_new:
        token, seconds = claimed.lease.fencing_token, claimed.lease.ttl
        daemon.service(Renewer).renewed(worker.project, token, seconds, keep=True)
    return Taken(task=claimed, is_new=is_new)


async def _made_ready(caller: Caller, params: Taking, taken: Taken) -> Task:
    worker, task = await caller.identify(params.agent), taken.task
    if taken.is_new:
        await preparation.prepare(caller.daemon, worker, task.id, caller.surroundings.checkout)
    notes = caller.daemon.service(preparation.Handovers).take_notes(worker.project, task.id)
    return task.model_copy(update={"notes": notes})


class Next(Taking, Queueing):
    pass


@method("task.next", waits=True)
async def next_task(caller: Caller, params: Next) -> Task:
    """Claim the oldest ready task that targets the caller or nobody."""
    return await _made_ready(caller, params, await _take_next(caller, params))


@home_call("task.next", waits=True)
async def _take_next(holder: Holder, params: Next) -> Taken:
    worker = await holder.agent(params.agent)
    project, since = worker.project, time.time()

    async def attempt() -> Taken | Again:
        await cancellations.require_live(project, params.run_id)
        worker = await holder.identify(params.agent)  # it may be renamed while it waits
        if held := await board.lease_of(worker):  # it was given this one, or this is a repeat
            return await _take(holder, params, held.name)
        for task in await _ready_for(holder.daemon, worker, since):
            try:
                return await _take(holder, params, task.id)
            except Refused as refusal:
                if refusal.code not in TAKEN_MEANWHILE:
                    raise
        return Again()

    topics = [board.TOPIC, *([cancellations.topic_of(params.run_id)] if params.run_id else [])]
    if holder.guest:  # whose tags may be on their way
        topics.append(roster.TOPIC)
    timeout = (params.timeout or math.inf) if params.wait else 0
    with holder.daemon.service(Presence).waiting(worker):
        if taken := await project.wait(topics, attempt, timeout):
            return taken
    hint = "Wait for one with --wait, or see `rhizoctl task list`."
    raise Refused("no_task", f"No task is ready for '{worker.name}'.", hint)


async def _ready_for(daemon: Daemon, worker: Agent, since: float) -> list[StoredTask]:
    known = [
        *await roster.entries(worker.project, worker.name),
        *daemon.service(RemoteAgents).living(worker.project),
    ]
    tags = next((each.card.tags for each in known if each.agent.name == worker.name), [])
    held = {lease.name for lease in await look(worker.project, kind="task")}
    for read in (board.open_tasks, board.all_tasks):
        if ready := [
            task
            for task in await read(board.view(worker.project))
            if task.is_ready and task.id not in held and worker.name not in task.declined_by
            if not task.target
            or task.targets(worker.name, tags)
            or task.targeted(worker.name, since)
        ]:
            return ready
    return []


class Held(Proving):
    id: TaskId


class Progress(Held):
    progress: str | None = Field(None, max_length=4000)
    lease: Seconds | None = Field(None, description="Unset means as long as before.")


@shared_method("task.progress")
async def progress(holder: Holder, params: Progress) -> Task:
    """Say how a held task is going, and renew its lease."""
    project, proof = await holder.project(), await params.proof(holder)

    async def decide(transaction: Transaction) -> Task:
        task, found = await board.find(transaction, params.id)
        lease = board.require_holder(task, found, proof)
        task.progress, task.reports = params.progress or task.progress, task.reports + 1
        _note_place(holder, task, lease.holder)
        board.save(transaction, task, "progressed", agent=lease.holder)
        return Task.of(task, _renew(transaction, lease, params.lease or lease.lease_sec))

    return await board.change(holder.daemon, project, params.request_id, decide)


class Yield(Held):
    reason: str = Field("", max_length=4000)


@shared_method("task.yield")
async def yield_task(holder: Holder, params: Yield) -> Task:
    """Give a held task back, for another worker."""
    project, proof = await holder.project(), await params.proof(holder)

    async def decide(transaction: Transaction) -> Task:
        task, found = await board.find(transaction, params.id)
        transaction.release(lease := board.require_holder(task, found, proof))
        task.worker = ""
        task.progress = f"Yielded: {params.reason}" if params.reason else task.progress
        task.decline(lease.holder)
        _note_place(holder, task, lease.holder)
        board.save(transaction, task, "yielded", agent=lease.holder)
        return Task.of(task, None)

    return await board.change(holder.daemon, project, params.request_id, decide)


class Complete(Held, Gated):
    pass


@method("task.complete")
async def complete(caller: Caller, params: Complete) -> Task:
    """Complete a task that the caller holds, or that nobody has claimed. The gate runs first."""
    given = params.model_dump(include=set(Held.model_fields))
    done, work = Done.model_construct(**given), outcome.Outcome()
    if await _is_completable(caller, Held.model_construct(**given)):  # no gate is run in vain
        done.gate = await gate.clear(caller, params)
        if checkout := caller.surroundings.checkout:
            work = await outcome.outcome_in(caller.daemon, await caller.project(), checkout)
        done.commit, done.uncommitted = work.commit, work.uncommitted[:LONGEST_LIST]
    return (await _complete(caller, done)).model_copy(update={"notes": work.notes})


@home_call("task.is_completable")
async def _is_completable(holder: Holder, params: Held) -> bool:
    """False if it is completed: then the call is a repeat, or is about to be refused."""
    view = board.view(await holder.project())
    if (await board.find(view, params.id))[0].completed:
        return False
    await _end_holding(holder, params, view)
    return True


class Done(Held):
    """What the worker's own host has found out."""

    gate: Verdict | None = None
    commit: str = Field("", pattern=r"^[0-9a-f]{0,64}$")
    uncommitted: str = Field("", max_length=LONGEST_LIST)


@home_call("task.complete")
async def _complete(holder: Holder, params: Done) -> Task:
    agent = await holder.agent(params.agent)

    async def decide(transaction: Transaction) -> Task:
        task = await _end_holding(holder, params, transaction)
        if not task.worker:
            task.pass_to(preparation.holding_of(agent, holder.workplace))
        _note_place(holder, task, agent.name)
        task.worker, task.gate = agent.name, params.gate or ""
        task.commit, task.uncommitted = params.commit, params.uncommitted
        return await board.complete(transaction, task)

    return await board.change(holder.daemon, agent.project, params.request_id, decide)


async def _end_holding(holder: Holder, params: Held, transaction: Transaction) -> StoredTask:
    task, lease = await board.find(transaction, params.id)
    board.require_unblocked(task)
    if task.worker or params.token:
        transaction.release(board.require_holder(task, lease, await params.proof(holder)))
    return task


def _renew(transaction: Transaction, lease: Lease, seconds: int) -> Lease:
    transaction.renew(lease, seconds)
    ends = lease.expires_at - lease.ttl + seconds
    return lease.model_copy(update={"ttl": seconds, "lease_sec": seconds, "expires_at": ends})


def _note_place(holder: Holder, task: StoredTask, name: str) -> None:
    """Its holder may have moved to another branch or worktree, or taken another name."""
    if task.holdings:
        place = holder.workplace.model_dump() if holder.workplace else {}
        task.holdings[-1] = task.holdings[-1].model_copy(update=place | {"agent": name})
