"""The state of a task in a queue, reported in the terms that `mail.trace` uses for mail."""

from contextlib import suppress
from typing import NotRequired, TypedDict

from pydantic import ValidationError

from rhizod.base import names
from rhizod.bus.mail.mailbox import State
from rhizod.bus.mail.message import Message
from rhizod.bus.mail.trace import Copy, TraceParams
from rhizod.bus.queues import jobs
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.store.project import Project
from rhizod.core.store.scripts import Row, script


class _Found(TypedDict):
    jobs: list[Row]
    cursor: NotRequired[str]


@script("queues/find_job", fetches=True)
async def _find(
    project: Project, /, *, id: str, queue: str | None = None, cursor: str | None = None
) -> _Found: ...


async def find_job(project: Project, queue: str, task_id: str) -> Row | None:
    """Return a job's stored state, or None if the queue has no record of the id."""
    return next(iter((await _find(project, id=task_id, queue=queue))["jobs"]), None)


@home_call("queue.trace")
async def trace_task(holder: Holder, params: TraceParams) -> list[tuple[Message | None, Copy]]:
    """Return the task with this id, and its state, from each queue that has a record of it."""
    project, task_id = await holder.project(), params.id
    by_queue: dict[str, Row] = {}
    cursor = None
    while True:
        found = await _find(project, id=task_id, cursor=cursor)
        by_queue |= {job["queue"]: job for job in found["jobs"] if names.is_normal(job["queue"])}
        if not (cursor := found.get("cursor")):
            break
    copies: list[tuple[Message | None, Copy]] = []
    for queue, job in sorted(by_queue.items()):
        with suppress(ValidationError, KeyError, TypeError):  # a damaged record
            copies.append(
                (jobs.unseal(project, queue, task_id, job["record"]), _copy(project, job))
            )
    return copies


def _copy(project: Project, job: Row) -> Copy:
    state, note = _state_and_note(job)
    # A job that Rhizo 0.1.0 stored has no `queued_at`. Such jobs expire, so none is migrated.
    queued_at = job.get("queued_at") or job["expires_at"] - project.settings.message_ttl * 1000
    return Copy.model_validate(
        {
            "agent": f"queue:{job['queue']}",
            "state": state,
            "attempt": job["attempt"],
            "queued_at": queued_at,
            "expires_at": job["expires_at"],
            "note": note,
        }
    )


def _state_and_note(job: Row) -> tuple[State, str | None]:
    queue, line = job["queue"], job.get("line")
    if line and jobs.is_dead(str(line)):
        return "queued", f"It is a dead letter. `rhizoctl queue retry {queue}` queues it again."
    if line:
        return "queued", None
    if job["claimed"]:
        return "delivered", f"It is claimed. `rhizoctl queue show {queue}` says by whom."
    if job.get("ended") == "purged":
        return "expired", "It was purged."
    return "rejected" if job.get("ended") == "rejected" else "settled", None
