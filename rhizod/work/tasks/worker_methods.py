"""The methods of a worker: claiming a task, reporting on it, and yielding it."""

import math
import time

from pydantic import Field

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, method
from rhizod.bus.leases import cancellations
from rhizod.bus.leases.lease import Resource, Seconds
from rhizod.bus.leases.lease_steps import BidParams, ProofParams, WaitingBidParams
from rhizod.bus.leases.renewal import Renewer
from rhizod.core.agents import roster
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import home_call, shared_method
from rhizod.core.sharing.remote_agents import RemoteAgents
from rhizod.core.store.project import Again
from rhizod.work.tasks import board, changes, claims, events, preparation, storage
from rhizod.work.tasks.changes import TaskChange
from rhizod.work.tasks.readiness import Worker
from rhizod.work.tasks.records import TaskId
from rhizod.work.tasks.views import Task
from rhizod.work.tasks.worker_notes import WorkerNotes

TAKEN_MEANWHILE = ("held", "not_ready", "unknown_task")


class TaskLeaseParams(BidParams):
    lease: Seconds = 300
    strand_path: str = Field("", max_length=4096, description="Where the work is done.")


class ClaimTaskParams(TaskLeaseParams):
    id: TaskId


class ClaimedTask(Model):
    task: Task
    is_new: bool
    """False if Rhizo had already claimed the task for this worker."""
    left: str = ""
    """The task that the worker held until now, and has left to its pull request."""


@method("task.claim")
async def claim(caller: Caller, params: ClaimTaskParams) -> Task:
    """Lease a task. A worker holds one at a time. It succeeds once for one that it was given."""
    return await _prepared(caller, params, await _claim_named(caller, params))


@home_call("task.claim")
async def _claim_named(holder: Holder, params: ClaimTaskParams) -> ClaimedTask:
    agent = await holder.agent(params.agent)
    left = await claims.leave_to_pull_request(holder.daemon, agent, wanted=params.id)
    return (await _claim(holder, params, params.id)).model_copy(update={"left": left})


async def _claim(
    holder: Holder, params: TaskLeaseParams, task_id: str, chosen_for: Worker | None = None
) -> ClaimedTask:
    bid = await params.bid(holder, Resource("task", task_id), params.lease)
    daemon, project = holder.daemon, bid.agent.project
    await cancellations.require_live(project, params.run_id)
    attempt, is_new = claims.attempt_of(bid.agent, holder.workplace), False

    async def decide(this: TaskChange) -> None:
        nonlocal is_new
        is_new = not this.lease
        await claims.claim(this, bid.agent, attempt, chosen_for, params.strand_path)
        if not is_new and "lease" in params.model_fields_set:
            this.renew(params.lease)

    task = await changes.change(
        daemon, project, task_id, decide, request_id=params.request_id, bid=bid
    )
    if task.lease and bid.keep and not is_new:
        token, seconds = task.lease.fencing_token, task.lease.ttl
        daemon.service(Renewer).renewed(project, token, seconds, keep=True)
    return ClaimedTask(task=await changes.with_spec(project, task), is_new=is_new)


async def _prepared(caller: Caller, params: TaskLeaseParams, claimed: ClaimedTask) -> Task:
    """Get the caller's worktree ready, and add what it should know to the task."""
    worker, task = await caller.identify(params.agent), claimed.task
    if claimed.is_new:
        found = await board.fetch(caller.daemon, worker.project, task.id)
        checkout = caller.folder_context.checkout
        token = task.lease.fencing_token if task.lease else 0
        with (
            caller.daemon.service(Renewer).renewing(worker.project, token),
            caller.following(checkout and checkout.repository.worktree),
        ):
            await preparation.prepare(caller.daemon, worker, found.task, checkout)
    notes = caller.daemon.service(WorkerNotes).take(worker.project, task.id)
    if claimed.left:
        notes.append(
            f"Task '{claimed.left}' is in a pull request. Do this one on a new branch from the "
            "upstream, or its own pull request has to wait for that one."
        )
    return task.model_copy(update={"notes": notes})


class NextTaskParams(TaskLeaseParams, WaitingBidParams):
    pass


@method("task.next", waits=True)
async def next_task(caller: Caller, params: NextTaskParams) -> Task:
    """Claim the most urgent ready task that targets the caller or nobody."""
    return await _prepared(caller, params, await _claim_next(caller, params))


@home_call("task.next", waits=True)
async def _claim_next(holder: Holder, params: NextTaskParams) -> ClaimedTask:
    daemon, agent = holder.daemon, await holder.agent(params.agent)
    project, since = agent.project, time.time()
    left = await claims.leave_to_pull_request(daemon, agent)

    async def attempt() -> ClaimedTask | Again:
        await cancellations.require_live(project, params.run_id)
        agent = await holder.identify(params.agent)  # it may be renamed while it waits
        if held := await board.lease_of(agent):  # it was given this one, or this is a repeat
            return await _claim(holder, params, held.name)
        tags = await _tags_of(daemon, agent)
        while True:
            snapshot = await board.snapshot(daemon, project)
            new_name = snapshot.index.new_name(agent.name, since)
            worker = Worker(name=agent.name, tags=tags, is_asking=True, new_name=new_name)
            if not (tasks := snapshot.available_to(worker, 1)):
                return Again()
            try:
                return await _claim(holder, params, tasks[0].id, worker)
            except Refused as refusal:
                if refusal.code not in TAKEN_MEANWHILE:
                    raise

    topics = [storage.TOPIC, *([cancellations.topic_of(params.run_id)] if params.run_id else [])]
    if holder.guest:  # whose tags may be on their way
        topics.append(roster.TOPIC)
    timeout = (params.timeout or math.inf) if params.wait else 0
    with daemon.service(Presence).waiting(agent):
        if claimed := await project.wait(topics, attempt, timeout):
            return claimed.model_copy(update={"left": left})
    hint = "`rhizoctl task list` shows the board. In a shell, --wait waits for one."
    raise Refused("no_task", f"No task is ready for '{agent.name}'.", hint)


async def _tags_of(daemon: Daemon, agent: Agent) -> list[str]:
    known = [
        *await roster.entries(agent.project, agent.name),
        *daemon.service(RemoteAgents).living(agent.project),
    ]
    return next((each.card.tags for each in known if each.agent.name == agent.name), [])


class HeldTaskParams(ProofParams):
    id: TaskId


class TaskProgressParams(HeldTaskParams):
    progress: str | None = Field(None, max_length=4000)
    lease: Seconds | None = Field(None, description="Unset means as long as before.")


@shared_method("task.progress")
async def progress(holder: Holder, params: TaskProgressParams) -> Task:
    """Say how a held task is going, and renew its lease."""
    proof = await params.proof(holder)

    async def decide(this: TaskChange) -> None:
        lease = this.found.require_holder(proof)
        claims.note_place(this, holder)
        this.apply(events.Progressed(params.progress or ""))
        this.renew(params.lease or lease.lease_sec)

    return await changes.command(holder, params, decide)


class YieldTaskParams(HeldTaskParams):
    reason: str = Field("", max_length=4000)


@shared_method("task.yield")
async def yield_task(holder: Holder, params: YieldTaskParams) -> Task:
    """Give a held task back, for another worker."""
    proof = await params.proof(holder)

    async def decide(this: TaskChange) -> None:
        this.found.require_holder(proof)
        claims.note_place(this, holder)
        this.apply(events.Yielded(params.reason))

    return await changes.command(holder, params, decide)
