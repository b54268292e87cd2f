"""The board's sheet, and the steps that its changes share.

task ID    a task
open ID    the same without its long texts, while it is open, so that nothing has to read them all
round      what has happened since the board was last finished
archive    the ids of closed tasks, oldest first
notice ID  mail that a change calls for, until it has been sent
"""

import secrets
import time
from collections.abc import Awaitable, Callable

from rhizod.base import names
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases import lease_steps, transactions
from rhizod.bus.leases.lease import Bid, Lease, held_by
from rhizod.bus.leases.transactions import Transaction, Warn
from rhizod.bus.mail import send_methods
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.sharing.homes import Homes
from rhizod.core.store.project import LONGEST_LIFETIME, Again, Project
from rhizod.work.tasks.records import StoredTask, Task, TaskId

SHEET = "tasks"
TOPIC = f"sheet/{SHEET}"
"""It also rings when a task's lease ends."""
CLOSED_KEPT = 1000
NOTICES_AT_ONCE = 100

Decide = Callable[[Transaction], Awaitable[Task]]


class Archive(Model):
    ids: list[str] = []


class Round(Model):
    creators: list[str] = []
    """The sessions among them."""
    completed: int = 0
    cancelled: list[str] = []
    is_over: bool = False


class Notice(Model):
    id: str
    to: str
    subject: str
    body: str
    wakes: bool


def view(project: Project, warn: Warn | None = None) -> Transaction:
    return Transaction(project, SHEET, warn=warn)


async def change(
    daemon: Daemon, project: Project, request_id: str | None, decide: Decide, bid: Bid | None = None
) -> Task:
    once = request_id or secrets.token_hex(12)
    task = await transactions.change(daemon, project, SHEET, once, Task, decide, bid)
    if bid and (lease := task.lease):
        until = str(lease.expires_at)
        held = {"state": "IN_PROGRESS", "owner": lease.holder, "lease_until": until}
        return task.model_copy(update=held)
    return task


async def get(transaction: Transaction, task_id: str) -> StoredTask | None:
    return await transaction.get(StoredTask, "task", task_id)


async def find(transaction: Transaction, task_id: str) -> tuple[StoredTask, Lease | None]:
    if not (task := await get(transaction, task_id)):
        raise unknown(task_id)
    return task, (await transaction.leases(task.resource)).get(task.resource)


class Found(Model):
    task: StoredTask
    lease: Lease | None


class Named(Params):
    id: TaskId


@home_call("task.read")
async def _read(holder: Holder, params: Named) -> Found | None:
    if task := await get(transaction := view(await holder.project()), params.id):
        return Found(task=task, lease=(await transaction.leases(task.resource)).get(task.resource))
    return None


async def read(daemon: Daemon, project: Project, task_id: str) -> Found | None:
    """From outside a change, and on any of the project's hosts."""
    found = await _read(DaemonActor.of_daemon(daemon, project), Named(id=task_id))
    if found and daemon.service(Homes).of(project):
        found.task.person_on = None
        for each in found.task.holdings:
            each.daemon = "" if "@" in each.agent else project.member.daemon
    return found


async def fetch(daemon: Daemon, project: Project, task_id: str) -> tuple[StoredTask, Lease | None]:
    if not (found := await read(daemon, project, task_id)):
        raise unknown(task_id)
    return found.task, found.lease


def unknown(task_id: str) -> Refused:
    hint = "`rhizoctl task list` shows the ids."
    return Refused("unknown_task", f"There is no task '{task_id}'.", hint)


async def all_tasks(transaction: Transaction) -> list[StoredTask]:
    return sorted(await transaction.all(StoredTask, "task"), key=lambda task: task.created_at)


async def open_tasks(transaction: Transaction) -> list[StoredTask]:
    """Oldest first, without their texts. It lacks those that only Rhizo 0.1.0 has touched."""
    return sorted(await transaction.all(StoredTask, "open"), key=lambda task: task.created_at)


async def lease_of(worker: Agent) -> Lease | None:
    return next((lease for lease in await held_by(worker) if lease.kind == "task"), None)


def save(transaction: Transaction, task: StoredTask, event: str = "", **fields: str) -> None:
    task.changed_at = time.time()
    transaction.put(task, "task", task.id)
    index(transaction, task)
    transaction.expire_in(LONGEST_LIFETIME)
    if event:
        transaction.emit(f"task.{event}", id=task.id, **fields)


def index(transaction: Transaction, task: StoredTask) -> None:
    brief = {"title": "", "spec": "", "deliverable": "", "progress": "", "dependants": []}
    if task.is_open:
        transaction.put(task.model_copy(update=brief), "open", task.id)
    else:
        transaction.erase("open", task.id)


def require_open(task: StoredTask) -> None:
    if task.completed:
        raise Refused("task_completed", f"Task '{task.id}' is completed.", "Take another.")
    if task.cancelled:
        hint = f"Take another, or run `rhizoctl task reopen {task.id}`."
        raise Refused("task_cancelled", f"Task '{task.id}' was cancelled.", hint)


def require_unblocked(task: StoredTask) -> None:
    require_open(task)
    if task.waits_for:
        message = f"Task '{task.id}' is blocked by {', '.join(task.waits_for)}."
        raise Refused("task_blocked", message, "Complete those first.")


def require_holder(task: StoredTask, lease: Lease | None, proof: dict[str, str]) -> Lease:
    require_unblocked(task)
    if not lease or not lease_steps.proves(proof, lease):
        raise lease_steps.not_held(task.resource, proof, lease)
    return lease


async def require_free(worker: Agent, task: StoredTask, lease: Lease | None) -> None:
    """That `worker` may take `task`."""
    require_unblocked(task)
    if lease:
        message = f"Task '{task.id}' is already held by {lease.held_by}."
        raise Refused("held", message, "Take another.", holder=lease.holder)
    if other := await lease_of(worker):
        message = f"'{worker.name}' already holds task '{other.name}'."
        raise Refused("worker_busy", message, "Complete or yield that one first.")


async def current_round(transaction: Transaction) -> Round | None:
    return await transaction.get(Round, "round")


async def join_round(transaction: Transaction, task: StoredTask) -> None:
    """For a task that is new, or open again."""
    if not (this := await current_round(transaction)):
        for earlier in await all_tasks(transaction):  # from before there was an index
            if earlier.is_open:
                index(transaction, earlier)
    if not this or this.is_over:
        this = Round()
    if task.tells_creator and task.creator not in (None, *this.creators):
        this.creators.append(str(task.creator))
    this.cancelled = [each for each in this.cancelled if each != task.id]
    transaction.put(this, "round")


async def complete(transaction: Transaction, task: StoredTask) -> Task:
    """`task.worker` has done it."""
    task.completed, task.cancelled, task.stalled = True, False, ""
    save(transaction, task, "completed", agent=task.worker)
    if task.tells_creator and task.creator and task.creator != task.worker:
        body = f"{task.worker} did it." + f" It landed as {task.commit[:12]}." * task.landed
        _tell(transaction, task.creator, f"Task '{task.id}' is completed", body, wakes=False)
    await _close(transaction, task, task.worker)
    unblocked = []
    for task_id in task.dependants:
        if (dependant := await get(transaction, task_id)) and task.id in dependant.waits_for:
            dependant.waits_for.remove(task.id)
            save(transaction, dependant)
            unblocked += [task_id] if dependant.is_open and not dependant.waits_for else []
    return Task.of(task, None).model_copy(update={"unblocked": unblocked})


async def cancel(transaction: Transaction, task: StoredTask, by: str) -> Task:
    task.cancelled, task.stalled = True, ""
    save(transaction, task, "cancelled", agent=by)
    await _close(transaction, task, by)
    return Task.of(task, None)


def stall(transaction: Transaction, task: StoredTask, reason: str) -> None:
    task.stalled = reason
    save(transaction, task, "stalled")


async def unarchive(transaction: Transaction, task: StoredTask) -> None:
    transaction.put(Archive(ids=await _archived_but(transaction, task)), "archive")


async def _archived_but(transaction: Transaction, task: StoredTask) -> list[str]:
    archive = await transaction.get(Archive, "archive") or Archive()
    return [each for each in archive.ids if each != task.id]


async def _close(transaction: Transaction, task: StoredTask, by: str) -> None:
    ids = [*await _archived_but(transaction, task), task.id]
    for oldest in ids[:-CLOSED_KEPT]:
        transaction.erase("task", oldest)
    transaction.put(Archive(ids=ids[-CLOSED_KEPT:]), "archive")
    if not (this := await current_round(transaction)) or this.is_over:
        return
    this.completed += task.completed
    this.cancelled = [each for each in this.cancelled if each != task.id][-CLOSED_KEPT:]
    this.cancelled += [task.id] if task.cancelled else []
    still_open = await transaction.all(StoredTask, "open", most=2)
    this.is_over = all(each.id == task.id for each in still_open)
    transaction.put(this, "round")
    if this.is_over and this.completed:
        body = f"Completed: {this.completed}. Cancelled: {len(this.cancelled)}."
        for name in {*this.creators, names.HUMAN}:
            _tell(transaction, name, "The task board is finished", body, wakes=name != by)


def _tell(transaction: Transaction, to: str, subject: str, body: str, *, wakes: bool) -> None:
    notice_id = f"{time.time_ns()}-{secrets.token_hex(4)}"
    notice = Notice(id=notice_id, to=to, subject=subject, body=body, wakes=wakes)
    transaction.put(notice, "notice", notice.id)


@reconciler(TOPIC)
async def send_notices(daemon: Daemon, project: Project) -> Again:
    notices = await view(project).all(Notice, "notice", most=NOTICES_AT_ONCE)

    async def erase(transaction: Transaction) -> Notice:
        for notice in notices:
            transaction.erase("notice", notice.id)
        return notices[-1]

    for each in notices:
        agent, kind = Agent(project, each.to), "board" if each.wakes else "notice"
        await send_methods.tell(daemon, agent, each.subject, each.body, about=each.id, type=kind)
    if notices:
        await transactions.change(daemon, project, SHEET, secrets.token_hex(12), Notice, erase)
    return Again()
