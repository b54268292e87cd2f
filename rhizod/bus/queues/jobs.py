"""Jobs as Redis stores them: line names, sealing, lookups, and notices to submitters."""

from datetime import date
from typing import Any

from rhizod.base import names
from rhizod.base.rpc.registry import Params
from rhizod.bus.leases.lease import Resource, Terms, held_by
from rhizod.bus.mail import mailbox, send_methods
from rhizod.bus.mail.message import Envelope, Message
from rhizod.bus.queues import scripts
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.wording import Wording
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.store.project import Again, Project

DEAD = "dlq:"
"""The prefix that turns a queue's name into the name of its dead-letter line."""

_CAUSES = {
    "died": "died",
    "lapsed": "let the lease run out",
    "freed": "was closed",
    "released": "could not do it",
}
"""How a notice describes the worker, for each way in which its claim can end."""


class Job(Message):
    """A task in a queue. `awaited` means that its worker's output is kept for `queue.wait`."""

    awaited: bool = False


def parse_line(project: Project, text: str) -> str:
    """Return a line's name in normal form: `QUEUE`, or `dlq:QUEUE` for dead letters."""
    name = project.normalise(text, "queue")
    return DEAD + parse_line(project, queue_of(name)).removeprefix(DEAD) if is_dead(name) else name


def is_dead(line: str) -> bool:
    return line.startswith(DEAD)


def queue_of(line: str) -> str:
    return line.removeprefix(DEAD)


def seal(project: Project, queue: str, message: Message) -> str:
    return project.seal(message, f"queue/{queue}/{message.id}")


def unseal(project: Project, line: str, task_id: object, record: object) -> Job | None:
    return project.unseal(Job, record, f"queue/{queue_of(line)}/{task_id}")


async def peek(
    project: Project, line: str, count: int = 0, ids: list[str] | None = None
) -> list[Envelope]:
    """Return the oldest tasks in a line, or those in `ids`. Forged tasks are left out."""
    rows = await scripts.peek(project, line=line, ids=ids, count=count, bytes=mailbox.BATCH_BYTES)
    return [
        Envelope(**Envelope.fields_for(message, row["record"], row["attempt"]))
        for row in rows
        if (message := unseal(project, line, row["id"], row["record"]))
    ]


async def claimed_task(daemon: Daemon, agent: Agent, task_id: str) -> Message | None:
    """Return a task that `agent` has claimed, so that it can be read or answered like mail."""
    for lease in await held_by(agent):
        if lease.kind == "job" and lease.item == task_id:
            return await _read(
                DaemonActor(daemon, agent), ReadTaskParams(queue=lease.name, id=task_id)
            )
    return None


class ReadTaskParams(Params):
    queue: names.Name
    id: names.Id


@home_call("queue.read")
async def _read(holder: Holder, params: ReadTaskParams) -> Envelope | None:
    return next(iter(await peek(await holder.project(), params.queue, ids=[params.id])), None)


async def restore_task(project: Project, held: dict[str, Any]) -> bool:
    """Return a quarantined task to its queue if it now verifies. Return whether it did."""
    message = unseal(project, str(held.get("queue")), held.get("id"), held.get("record"))
    if not message or message.is_expired:
        return False
    return await scripts.restore(project, number=held["number"])


@reconciler("job_news")
async def notify_submitters(daemon: Daemon, project: Project) -> Again:
    """Expire overdue jobs, and send submitters the notices ("news") that scripts left."""
    found = await scripts.news(project)
    while "number" in found:
        await _notify_submitter(daemon, project, found["number"], found.get("news", {}))
        found = await scripts.news(project, told=found["number"])
    return Again(0) if found["more"] else Again()


async def _notify_submitter(
    daemon: Daemon, project: Project, number: str, news: dict[str, Any]
) -> None:
    """Tell a job's submitter that the job expired, was queued again, or is a dead letter."""
    queue, attempt = str(news.get("queue")), news.get("attempt")
    message = unseal(project, queue, news.get("id"), news.get("record"))
    if not message or not names.is_member(message.sender) or not isinstance(attempt, int):
        return None
    submitter, task = Agent(project, message.sender), Resource("job", queue, message.id).label
    if news.get("why") == "expired":
        subject = f"Tasks in queue '{queue}' expired undone"
        body = f"The first was '{message.id}'. Enqueue them again, or raise message_ttl."
        return await send_methods.tell(
            daemon, submitter, subject, body, about=f"{subject} {date.today()}"
        )
    terms = Terms.of(project, {"kind": "job", "scope": queue, "terms": news.get("terms")})
    cause = (
        f"{terms.holder if terms else 'its worker'} {_CAUSES.get(str(news.get('why')), 'failed')}"
    )
    if news.get("dead"):
        subject = f"Your {task} is a dead letter"
        say = Wording.of(daemon, submitter)
        step = say(f"To try again, run `rhizoctl queue retry {queue} {message.id}`.")
    else:
        subject, step = f"Your {task} is queued again", "Another worker can take it."
    body = f"On attempt {attempt}, {cause}. {step}"
    return await send_methods.tell(daemon, submitter, subject, body, about=f"{subject} {number}")
