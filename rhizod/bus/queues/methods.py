"""The methods that add a task to a queue, claim it under a lease, and finish with it."""

import math
from typing import Literal, Self

from pydantic import Field

from rhizod.base.names import Id
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.base.rpc.registry import Model
from rhizod.bus.leases import lease_steps
from rhizod.bus.leases.lease import Lease, Resource, Seconds
from rhizod.bus.leases.lease_steps import BidParams, ProofParams
from rhizod.bus.leases.scripts import ack as end_claim
from rhizod.bus.mail.message import Envelope
from rhizod.bus.mail.receive_methods import Timeout
from rhizod.bus.mail.send_methods import MessageParams, Subject
from rhizod.bus.queues import jobs, scripts
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import shared_method
from rhizod.core.store.project import Again, Project

DEFAULT_LEASE = 120
SUBJECT_FROM_BODY = 80
"""The most characters of the body that are used as a default subject."""


class NewTask(MessageParams):
    subject: Subject | None = Field(None, description="Unset means the start of the body.")
    tags: list[str] = Field([], max_length=64)
    lease: Seconds | None = Field(None, description="For a claim that asks for no length.")
    awaited: bool = Field(False, description="Have the worker's output kept for `queue.wait`.")


class Enqueued(Model):
    id: str
    queue: str
    depth: int
    duplicate: bool = Field(description="This id was added before, so nothing new was stored.")


class Add(NewTask):
    queue: str


@shared_method("queue.add", ordered=True)
async def add(holder: Holder, params: Add) -> Enqueued:
    """Put a task at the back of a queue."""
    sender = await holder.agent(params.agent)
    project = sender.project
    if jobs.is_dead(queue := jobs.parse_line(project, params.queue)):
        hint = f"Enqueue it in '{jobs.queue_of(queue)}'."
        raise Invalid("invalid_name", f"'{queue}' holds only dead letters.", hint)
    first_line = params.body.lstrip()[:SUBJECT_FROM_BODY].partition("\n")[0].strip()
    message = params.to_message(
        sender,
        to=f"queue:{queue}",
        subject=params.subject or first_line or "Task",
        tags=[project.normalise(tag, "tag") for tag in params.tags] or None,
    )
    found = await scripts.enqueue(
        project,
        params.request_id,
        queue=queue,
        id=message.id,
        record=jobs.seal(project, queue, jobs.Job(**message.__dict__, awaited=params.awaited)),
        ttl=project.settings.message_ttl * 1000,
        lease=params.lease and params.lease * 1000,
        limit=project.settings.max_queue_tasks,
    )
    if found["outcome"] == "full":
        hint = "Wait until workers take some, or raise max_queue_tasks."
        raise Refused("queue_full", f"Queue '{queue}' is full: {found['depth']} tasks.", hint)
    if duplicate := found["outcome"] == "duplicate":
        await holder.warn(f"'{message.id}' was added before, and is not queued again.")
    return Enqueued(id=message.id, queue=queue, depth=found["depth"], duplicate=duplicate)


class ClaimParams(BidParams):
    queue: str = Field(description="A queue, or `dlq:` and a queue for its dead letters.")
    lease: Seconds | None = Field(None, description="Unset means the task's own, else 120 seconds.")
    timeout: Timeout = None
    wait: bool = Field(True, description="False answers at once if the queue is empty.")

    def effective_timeout(self, project: Project) -> float:
        return project.settings.listen_timeout if self.timeout is None else self.timeout

    async def for_home(self, holder: Holder) -> Self:
        """Fill in the timeout from this host's settings before the call goes to the home."""
        return self.model_copy(update={"timeout": self.effective_timeout(await holder.project())})


class Claimed(Envelope):
    queue: str
    fencing_token: int
    lease_sec: int
    resource: str = Field(description="What `lease.watch` and events call the claim.")
    output_limit: int = Field(0, description="Bytes to give `queue.report`, if it is awaited.")


@shared_method("queue.claim", waits=True)
async def claim(holder: Holder, params: ClaimParams) -> Claimed | None:
    """Wait for the oldest task, and lease it. Null when the timeout passes.

    Follow with `queue.ack` or `queue.nack`. If the lease ends first, the task is queued again.
    """
    project, daemon = await holder.project(), holder.daemon
    line = jobs.parse_line(project, params.queue)
    bid = await params.bid(holder, Resource("job", line), params.lease or DEFAULT_LEASE)

    async def attempt() -> Claimed | Again:
        while found := await scripts.claim(
            project, bid=lease_steps.for_lua(daemon, bid), job_decides=not params.lease
        ):
            if not (granted := found.get("granted")):
                continue
            message = jobs.unseal(project, line, granted["item"], found["record"])
            if message and not message.is_expired:
                lease = lease_steps.accept(daemon, bid, granted)
                return Claimed(
                    **Envelope.fields_for(message, found["record"], found["attempt"]),
                    queue=line,
                    fencing_token=lease.fencing_token,
                    lease_sec=lease.lease_sec,
                    resource=lease.resource,
                    output_limit=project.settings.max_body_bytes if message.awaited else 0,
                )
            reason = "replay" if message else "signature"
            await end_claim(project, resource=granted["resource"], proof=granted, rejected=reason)
            await holder.warn(
                "[RHIZO SECURITY] A task failed verification: see `rhizoctl quarantine list`."
            )
        return Again()

    timeout = (params.effective_timeout(project) or math.inf) if params.wait else 0
    return await lease_steps.wait_for_grant(holder, bid, [f"queue/{line}"], attempt, timeout)


class ClaimedTaskParams(ProofParams):
    """The parameters that name a claimed task and prove that the caller holds its lease."""

    queue: str
    id: Id

    async def resource(self, holder: Holder) -> Resource:
        return Resource("job", jobs.parse_line(await holder.project(), self.queue), self.id)


class RenewParams(ClaimedTaskParams):
    lease: Seconds | None = None


@shared_method("queue.renew")
async def renew(holder: Holder, params: RenewParams) -> Lease:
    """Make a claim last `lease` seconds from now, by default as long as before."""
    return await lease_steps.renew(holder, await params.resource(holder), params, params.lease)


class SettledTask(Model):
    id: str
    queue: str
    state: Literal["done", "queued", "dead"]


@shared_method("queue.ack", ordered=True)
async def ack(holder: Holder, params: ClaimedTaskParams) -> SettledTask:
    """Finish with a claimed task, for good."""
    resource = await params.resource(holder)
    await lease_steps.acknowledge(holder, resource, params)
    return SettledTask(id=params.id, queue=resource.scope, state="done")


class NackParams(ClaimedTaskParams):
    untried: bool = Field(False, description="It keeps its place, and the attempt is not counted.")


@shared_method("queue.nack", ordered=True)
async def nack(holder: Holder, params: NackParams) -> SettledTask:
    """Give a claimed task back. After `max_attempts` it is a dead letter."""
    resource = await params.resource(holder)
    lease, found = await lease_steps.release_held(
        holder, resource, params, "returned" if params.untried else "released"
    )
    return SettledTask(id=params.id, queue=lease.name, state=found.get("job", "done"))
