"""The output of a worker's command, kept for a submitter that ran `enqueue --wait`."""

import math
from typing import Literal

from pydantic import Field

from rhizod.base.names import Id
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases import lease_steps, transactions
from rhizod.bus.leases.forgery import StrictReader
from rhizod.bus.leases.lease import Resource
from rhizod.bus.leases.transactions import Transaction
from rhizod.bus.queues import job_trace, jobs
from rhizod.bus.queues.methods import ClaimedTaskParams
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import shared_method
from rhizod.core.store.project import Again

OUTPUT_TTL = 3600


class TaskOutput(Model):
    output: str = ""
    cut: bool = Field(default=False, description="It wrote more than `max_body_bytes`.")
    exit_code: int | None = Field(default=None, description="Unset if no command reported one.")
    attempt: int = 0


class ReportParams(ClaimedTaskParams):
    output: str
    cut: bool = False
    exit_code: int
    attempt: int


class ReportResult(Model):
    id: str


@shared_method("queue.report", ordered=True)
async def report(holder: Holder, params: ReportParams) -> ReportResult:
    """Keep a claimed task's output for `queue.wait`, for an hour. Then ack or nack it."""
    project, proof = await holder.project(), await params.proof(holder)
    resource, limit = await params.resource(holder), project.settings.max_body_bytes
    output = TaskOutput(**params.model_dump(include=set(TaskOutput.model_fields)))
    output.output, output.cut = output.output[:limit], output.cut or len(output.output) > limit

    async def decide(transaction: Transaction) -> ReportResult:
        lease = (await transaction.leases(resource)).get(resource)
        if not lease or not lease_steps.proves(proof, lease):
            raise lease_steps.not_held(resource, proof, lease)
        transaction.put(output, "output")
        transaction.expire_in(OUTPUT_TTL)
        return ReportResult(id=params.id)

    collection, once = _collection(resource.scope, params.id), params.request_id
    return await transactions.change(holder.daemon, project, collection, once, ReportResult, decide)


class WaitParams(Params):
    queue: str
    id: Id
    timeout: float | None = Field(None, ge=0, description="Seconds to wait; 0 or unset, for ever.")


class EndedTask(TaskOutput):
    id: str
    queue: str
    state: Literal["done", "dead"]


@shared_method("queue.wait", waits=True)
async def wait(holder: Holder, params: WaitParams) -> EndedTask:
    """Wait until a task is acked or dead. It has output if it was added as `awaited`."""
    project = await holder.project()
    queue = jobs.queue_of(jobs.parse_line(project, params.queue))
    resource, failures = Resource("job", queue, params.id), 0

    async def attempt() -> EndedTask | Again:
        nonlocal failures
        job = await job_trace.find_job(project, queue, params.id)
        if not job or job.get("ended", "acked") != "acked":
            message = f"The {resource.label} is gone: it expired, was purged or was never added."
            raise Refused("task_gone", message, "Enqueue it again.")
        if job.get("line") == queue and job["attempt"] > failures:
            failures = job["attempt"]
            await holder.warn(f"Attempt {failures} failed. The task waits for another.")
        if job.get("line") == queue or job["claimed"]:
            return Again()
        records = Transaction(project, _collection(queue, params.id))
        reader = StrictReader(records, f"The output of {resource.label}", "Enqueue it again.")
        found = await reader.get(TaskOutput, "output")
        output = found if found and found.attempt == job["attempt"] else TaskOutput()
        state: Literal["done", "dead"] = "dead" if job.get("line") else "done"
        return EndedTask(**output.__dict__, id=params.id, queue=queue, state=state)

    if ended := await project.wait([f"lease/{resource}"], attempt, params.timeout or math.inf):
        return ended
    hint = f"It stays enqueued: see `rhizoctl trace {params.id}`."
    raise Refused("timed_out", f"Timed out while waiting for {resource.label}.", hint)


def _collection(line: str, task_id: str) -> str:
    """Return the name of the collection that stores a task's output."""
    return f"output/{jobs.queue_of(line)}/{task_id}"
