"""The methods that list and inspect queues, retry dead letters, and purge tasks."""

from collections import Counter
from itertools import count

from pydantic import Field

from rhizod.base import names
from rhizod.base.rpc.errors import Refused, did_you_mean
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases.lease import Lease, look, stored
from rhizod.bus.mail.message import Envelope
from rhizod.bus.queues import jobs, scripts
from rhizod.core.sharing.holder import Holder, require_home
from rhizod.core.sharing.home_calls import shared_method
from rhizod.core.store.project import Project

BATCH_SIZE = 500


class Queue(Model):
    queue: str
    depth: int = Field(description="Tasks that wait.")
    claimed: int
    dead: int


async def _claims(project: Project) -> list[Lease]:
    return await look(project, kind="job")


async def _count_claims(project: Project) -> Counter[str]:
    """Count claims by queue. One that has lapsed still has its job until it is reaped."""
    rows = stored(project, prefix="job:", with_lapsed=True)
    found = {lease.resource: lease async for row in rows if (lease := Lease.of(project, row))}
    return Counter(jobs.queue_of(lease.name) for lease in found.values())


@shared_method("queue.list")
async def list_queues(holder: Holder, params: Params) -> list[Queue]:
    """The queues that hold anything."""
    project = await holder.project()
    # Claims are read on both sides of the depths, or a job that moves could be in neither.
    claimed_before = await _count_claims(project)
    depths = Counter(await scripts.queues(project))
    claimed = await _count_claims(project)
    for name, before in claimed_before.items():
        if not (claimed[name] or depths[name] or depths[jobs.DEAD + name]):
            claimed[name] = before
    # Names in Redis may be forged, so show a queue only if one of its first tasks verifies.
    verified = {jobs.queue_of(line) for line in depths if await jobs.peek(project, line, 3)}
    return [
        Queue(queue=name, depth=depths[name], claimed=claimed[name], dead=depths[jobs.DEAD + name])
        for name in sorted(verified | claimed.keys())
    ]


class ShowQueueParams(Params):
    queue: str
    count: int = Field(20, ge=1, le=1000, description="How many to show of each kind.")


class ActiveClaim(Envelope):
    lease: Lease


class QueueContents(Queue):
    waiting: list[Envelope]
    working: list[ActiveClaim]
    dead_letters: list[Envelope]


@shared_method("queue.show")
async def show(holder: Holder, params: ShowQueueParams) -> QueueContents:
    """A queue's oldest tasks, its claims and its dead letters. It consumes nothing."""
    project = await holder.project()
    name = jobs.queue_of(jobs.parse_line(project, params.queue))
    known = {queue.queue: queue for queue in await list_queues(holder, params)}
    if name not in known:
        await holder.warn(f"Queue '{name}' is empty. {did_you_mean(name, known)}".strip())
    claims = {c.item or "": c for c in await _claims(project) if jobs.queue_of(c.name) == name}
    working = await jobs.peek(project, name, ids=[*claims][: params.count])
    return QueueContents(
        **known.get(name, Queue(queue=name, depth=0, claimed=0, dead=0)).__dict__,
        waiting=await jobs.peek(project, name, params.count),
        working=[ActiveClaim(**task.__dict__, lease=claims[task.id]) for task in working],
        dead_letters=await jobs.peek(project, jobs.DEAD + name, params.count),
    )


class TaskSelection(Params):
    queue: str
    ids: list[names.Id] = Field([], max_length=1000, description="Empty means all.")


@shared_method("queue.retry")
async def retry(holder: Holder, params: TaskSelection) -> int:
    """Queue dead letters again, with fresh attempts. Returns how many."""
    project = await holder.project()
    line = jobs.DEAD + jobs.queue_of(jobs.parse_line(project, params.queue))
    return await _purge_or_retry(project, line, params, retry=True)


@shared_method("queue.purge")
async def purge(holder: Holder, params: TaskSelection) -> int:
    """Destroy waiting tasks or, for `dlq:QUEUE`, dead letters. Returns how many."""
    require_home(holder, "purge a queue")
    project = await holder.project()
    return await _purge_or_retry(
        project, jobs.parse_line(project, params.queue), params, retry=False
    )


async def _purge_or_retry(
    project: Project, line: str, params: TaskSelection, *, retry: bool
) -> int:
    """Purge or retry the selected jobs in a line, in batches. Return how many there were."""
    total, ids = 0, list(dict.fromkeys(params.ids)) or None
    for batch in count():
        once = f"{params.request_id}.{batch}"
        found = await scripts.purge_or_retry(
            project, once, line=line, ids=ids, count=BATCH_SIZE, retry=retry
        )
        if "missing" in found:
            hint = (
                f"Nothing was changed. `rhizoctl queue show {jobs.queue_of(line)}` lists the ids."
            )
            raise Refused("unknown_task", f"No task '{found['missing']}' waits in '{line}'.", hint)
        total += found["count"]
        if ids or found["count"] < BATCH_SIZE:
            break
    return total
