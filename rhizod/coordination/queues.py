"""Queues: adding a task, claiming it under a lease, and finishing with it."""

from typing import Literal

from pydantic import Field

from rhizod.agents.caller import Caller
from rhizod.coordination import holding, jobs
from rhizod.coordination.holding import Bidding, Proving
from rhizod.coordination.lease import Lease, Resource, Seconds
from rhizod.mail.letter import Envelope
from rhizod.mail.reading import seconds_to_wait
from rhizod.mail.receiving import Timeout
from rhizod.mail.sending import Subject, Writing
from rhizod.names import Id
from rhizod.rpc.errors import Invalid, Refused
from rhizod.rpc.registry import Model, method
from rhizod.store.project import Again
from rhizod.store.scripts import Script

_ENQUEUE = Script("coordination/enqueue")
_CLAIM = Script("coordination/claim")
_ACK = Script("coordination/ack")

DEFAULT_LEASE = 120
SUBJECT_FROM_BODY = 80


class NewTask(Writing):
    subject: Subject | None = Field(None, description="Unset means the start of the body.")
    tags: list[str] = Field([], max_length=64)
    lease: Seconds | None = Field(None, description="For a claim that asks for no length.")


class Enqueued(Model):
    id: str
    queue: str
    depth: int
    duplicate: bool = Field(description="This id was added before, so nothing new was stored.")


async def enqueue(caller: Caller, queue: str, task: NewTask) -> Enqueued:
    sender = await caller.agent(task.agent)
    project = sender.project
    if jobs.is_dead(queue := jobs.line_named(project, queue)):
        hint = f"Enqueue it in '{jobs.queue_of(queue)}'."
        raise Invalid("invalid_name", f"'{queue}' holds only dead letters.", hint)
    first_line = task.body.lstrip()[:SUBJECT_FROM_BODY].partition("\n")[0].strip()
    letter = task.letter(
        sender,
        to=f"queue:{queue}",
        subject=task.subject or first_line or "Task",
        tags=[project.normalise(tag, "tag") for tag in task.tags] or None,
    )
    found = await project.run(
        _ENQUEUE,
        task.request_id,
        queue=queue,
        id=letter.id,
        record=jobs.seal(project, queue, letter),
        ttl=project.settings.message_ttl * 1000,
        lease=task.lease and task.lease * 1000,
        limit=project.settings.max_queue_tasks,
    )
    if found["outcome"] == "full":
        hint = "Wait until workers take some, or raise max_queue_tasks."
        raise Refused("queue_full", f"Queue '{queue}' is full: {found['depth']} tasks.", hint)
    if duplicate := found["outcome"] == "duplicate":
        await caller.warn(f"'{letter.id}' was added before, and is not queued again.")
    return Enqueued(id=letter.id, queue=queue, depth=found["depth"], duplicate=duplicate)


class Add(NewTask):
    queue: str


@method("queue.add", ordered=True)
async def add(caller: Caller, params: Add) -> Enqueued:
    """Put a task at the back of a queue."""
    return await enqueue(caller, params.queue, params)


class Claim(Bidding):
    queue: str = Field(description="A queue, or `dlq:` and a queue for its dead letters.")
    lease: Seconds | None = Field(None, description="Unset means the task's own, else 120 seconds.")
    timeout: Timeout = None
    wait: bool = Field(True, description="False answers at once if the queue is empty.")


class Claimed(Envelope):
    queue: str
    fencing_token: int
    lease_sec: int
    resource: str = Field(description="What `lease.watch` and events call the claim.")


@method("queue.claim", waits=True)
async def claim(caller: Caller, params: Claim) -> Claimed | None:
    """Wait for the oldest task, and lease it. Null when the timeout passes.

    Follow with `queue.ack` or `queue.nack`. If the lease ends first, the task is queued again.
    """
    project, daemon = await caller.project(), caller.daemon
    line = jobs.line_named(project, params.queue)
    bid = await params.bid(caller, Resource("job", line), params.lease or DEFAULT_LEASE)

    async def attempt() -> Claimed | Again:
        while found := await project.run(
            _CLAIM, bid=holding.for_lua(daemon, bid), job_decides=not params.lease
        ):
            if not (granted := found.get("granted")):
                continue
            letter = jobs.unseal(project, line, granted["item"], found["record"])
            if letter and not letter.is_expired:
                lease = holding.accept(daemon, bid, granted)
                return Claimed(
                    **Envelope.fields_for(letter, found["record"], found["attempt"]),
                    queue=line,
                    fencing_token=lease.fencing_token,
                    lease_sec=lease.lease_sec,
                    resource=lease.resource,
                )
            reason = "replay" if letter else "signature"
            await project.run(_ACK, resource=granted["resource"], proof=granted, rejected=reason)
            await caller.warn(
                "[RHIZO SECURITY] A task failed verification: see `rhizoctl quarantine list`."
            )
        return Again()

    timeout = seconds_to_wait(caller, params.timeout) if params.wait else 0
    return await holding.strive(caller, bid, [f"queue/{line}"], attempt, timeout)


class Held(Proving):
    queue: str
    id: Id

    async def resource(self, caller: Caller) -> Resource:
        return Resource("job", jobs.line_named(await caller.project(), self.queue), self.id)


class Renew(Held):
    lease: Seconds | None = None


@method("queue.renew")
async def renew(caller: Caller, params: Renew) -> Lease:
    """Make a claim last `lease` seconds from now, by default as long as before."""
    return await holding.renew(caller, await params.resource(caller), params, params.lease)


class Settled(Model):
    id: str
    queue: str
    state: Literal["done", "queued", "dead"]


@method("queue.ack", ordered=True)
async def ack(caller: Caller, params: Held) -> Settled:
    """Finish with a claimed task, for good."""
    lease, _ = await holding.let_go(caller, _ACK, await params.resource(caller), params)
    return Settled(id=params.id, queue=lease.name, state="done")


class Nack(Held):
    untried: bool = Field(False, description="It keeps its place, and the attempt is not counted.")


@method("queue.nack", ordered=True)
async def nack(caller: Caller, params: Nack) -> Settled:
    """Give a claimed task back. After `max_attempts` it is a dead letter."""
    resource, why = await params.resource(caller), "returned" if params.untried else "released"
    lease, found = await holding.let_go(caller, holding.RELEASE, resource, params, why=why)
    return Settled(id=params.id, queue=lease.name, state=found.get("job", "done"))
