"""The task board: named pieces of work, with dependencies, each leased to one worker."""

import time
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from rhizod import gate
from rhizod.agents.caller import Acting, Caller
from rhizod.agents.listing import Row, annotates_roster
from rhizod.coordination import holding, runs, sheets
from rhizod.coordination.holding import Bidding, Proving
from rhizod.coordination.lease import Lease, Resource, Seconds, held_by, look
from rhizod.coordination.sheets import Sheet
from rhizod.daemon.runtime import Daemon
from rhizod.names import Id
from rhizod.rpc.errors import Refused
from rhizod.rpc.registry import Model, Params, method
from rhizod.store.project import LONGEST_LIFETIME, Project

BOARD = "tasks"
COMPLETED_KEPT = 1000

TaskId = Annotated[Id, AfterValidator(str.lower)]
State = Literal["QUEUED", "BLOCKED", "IN_PROGRESS", "ORPHANED", "COMPLETED"]


class Card(Model):
    """A task as it is stored. Whether it is in progress or orphaned is up to its lease."""

    id: str
    title: str
    spec: str
    deliverable: str
    target: str
    depends_on: list[str]
    waits_for: list[str]
    dependants: list[str] = []
    worker: str = ""
    strand_path: str = ""
    progress: str = ""
    completed: bool = False
    gate: str = ""
    created_at: float

    @property
    def resource(self) -> Resource:
        return Resource("task", self.id)

    def state(self, lease: Lease | None) -> State:
        if self.completed:
            return "COMPLETED"
        if self.waits_for:
            return "BLOCKED"
        return "IN_PROGRESS" if lease else "ORPHANED" if self.worker else "QUEUED"


class Archive(Model):
    ids: list[str] = []


class Task(Model):
    id: str
    title: str
    spec: str
    deliverable: str
    depends_on: str = Field(description="Ids, with commas between.")
    target: str
    state: State
    owner: str = Field(description="Who holds it, or who completed it.")
    strand_path: str
    lease_until: str
    progress: str
    gate: str = Field(description="`passed`, `skipped`, or empty if there was no gate.")
    created_at: str
    lease: Lease | None
    unblocked: list[str] = Field([], description="From `task.complete`.")

    @classmethod
    def of(cls, card: Card, lease: Lease | None) -> "Task":
        fields = card.__dict__ | {
            "depends_on": ",".join(card.depends_on),
            "state": card.state(lease),
            "owner": lease.holder if lease else card.worker * card.completed,
            "lease_until": str(lease.expires_at if lease else 0),
            "created_at": str(int(card.created_at)),
            "lease": lease,
        }
        return cls.model_validate(fields)


async def _find(sheet: Sheet, task_id: str) -> tuple[Card, Lease | None]:
    if not (card := await sheet.get(Card, "task", task_id)):
        hint = "`rhizoctl task list` shows the ids."
        raise Refused("unknown_task", f"There is no task '{task_id}'.", hint)
    return card, (await sheet.leases(card.resource)).get(card.resource)


def _save(sheet: Sheet, card: Card, event: str | None = None) -> None:
    sheet.put(card, "task", card.id)
    sheet.expire_in(LONGEST_LIFETIME)
    if event:
        sheet.emit(f"task.{event}", id=card.id)


def _require_open(card: Card) -> None:
    if card.completed:
        raise Refused("task_completed", f"Task '{card.id}' is completed.", "Take another.")
    if card.waits_for:
        message = f"Task '{card.id}' is blocked by {', '.join(card.waits_for)}."
        raise Refused("task_blocked", message, "Complete those first.")


def _require_holder(card: Card, lease: Lease | None, proof: dict[str, str]) -> Lease:
    _require_open(card)
    if not lease or not holding.proves(proof, lease):
        raise holding.not_held(card.resource, proof, lease)
    return lease


class Create(Params):
    id: TaskId
    title: str = Field("", max_length=1000)
    spec: str = ""
    deliverable: str = Field("", max_length=1000)
    target: str = Field(
        "", max_length=200, description="Whom it is meant for. Anyone may claim it."
    )
    depends_on: list[TaskId] = Field([], max_length=200)


@method("task.create")
async def create(caller: Caller, params: Create) -> Task:
    """Add a task. It is blocked until all that it depends on are completed."""
    project, needs = await caller.project(), list(dict.fromkeys(params.depends_on))
    project.check_size(params.spec, "spec")

    async def decide(sheet: Sheet) -> Task:
        if await sheet.get(Card, "task", params.id):
            raise Refused("task_exists", f"Task '{params.id}' exists.", "Choose another id.")
        unfinished = [
            card for need in needs if not (card := (await _find(sheet, need))[0]).completed
        ]
        for each in unfinished:
            each.dependants.append(params.id)
            _save(sheet, each)
        card = Card(
            **params.model_dump(exclude={"request_id", "depends_on"}),
            depends_on=needs,
            waits_for=[each.id for each in unfinished],
            created_at=time.time(),
        )
        _save(sheet, card, "created")
        return Task.of(card, None)

    return await sheets.change(caller.daemon, project, BOARD, params.request_id, Task, decide)


class Claim(Bidding):
    id: TaskId
    lease: Seconds = 300
    strand_path: str = Field("", max_length=4096, description="Where the work is done.")


@method("task.claim")
async def claim(caller: Caller, params: Claim) -> Task:
    """Lease a task. A worker holds one at a time."""
    bid = await params.bid(caller, Resource("task", params.id), params.lease)
    worker = bid.agent
    await runs.require_live(worker.project, params.run_id)

    async def decide(sheet: Sheet) -> Task:
        card, lease = await _find(sheet, params.id)
        _require_open(card)
        if lease:
            message = f"Task '{card.id}' is already held by {lease.held_by}."
            raise Refused("held", message, "Take another.", holder=lease.holder)
        if other := next((each for each in await held_by(worker) if each.kind == "task"), None):
            message = f"'{worker.name}' already holds task '{other.name}'."
            raise Refused("worker_busy", message, "Complete or yield that one first.")
        card.worker, card.strand_path = worker.name, params.strand_path
        _save(sheet, card)
        sheet.take()
        return Task.of(card, None)

    request = params.request_id
    task = await sheets.change(caller.daemon, worker.project, BOARD, request, Task, decide, bid)
    assert task.lease
    until = str(task.lease.expires_at)
    return task.model_copy(
        update={"state": "IN_PROGRESS", "owner": worker.name, "lease_until": until}
    )


class Held(Proving):
    id: TaskId


class Progress(Held):
    progress: str | None = Field(None, max_length=4000)
    lease: Seconds | None = Field(None, description="Unset means as long as before.")


@method("task.progress")
async def progress(caller: Caller, params: Progress) -> Task:
    """Say how a held task is going, and renew its lease."""
    project, proof = await caller.project(), await params.proof(caller)

    async def decide(sheet: Sheet) -> Task:
        card, found = await _find(sheet, params.id)
        lease = _require_holder(card, found, proof)
        seconds = params.lease or lease.lease_sec
        sheet.renew(lease, seconds)
        card.progress = params.progress or card.progress
        _save(sheet, card, "progressed")
        ends = lease.expires_at - lease.ttl + seconds
        change = {"ttl": seconds, "lease_sec": seconds, "expires_at": ends}
        return Task.of(card, lease.model_copy(update=change))

    return await sheets.change(caller.daemon, project, BOARD, params.request_id, Task, decide)


class Yield(Held):
    reason: str = Field("", max_length=4000)


@method("task.yield")
async def yield_task(caller: Caller, params: Yield) -> Task:
    """Give a held task back, for another worker."""
    project, proof = await caller.project(), await params.proof(caller)

    async def decide(sheet: Sheet) -> Task:
        card, lease = await _find(sheet, params.id)
        sheet.release(_require_holder(card, lease, proof))
        card.worker = ""
        card.progress = f"Yielded: {params.reason}" if params.reason else card.progress
        _save(sheet, card, "yielded")
        return Task.of(card, None)

    return await sheets.change(caller.daemon, project, BOARD, params.request_id, Task, decide)


class Complete(Held, gate.Gated):
    pass


@method("task.complete")
async def complete(caller: Caller, params: Complete) -> Task:
    """Complete a task that the caller holds, or that nobody has claimed. The gate runs first."""
    agent, proof = await caller.agent(params.agent), await params.proof(caller)

    async def completable(sheet: Sheet) -> Card:
        card, lease = await _find(sheet, params.id)
        _require_open(card)
        if card.worker or params.token:
            sheet.release(_require_holder(card, lease, proof))
        return card

    card, _ = await _find(Sheet(agent.project, BOARD), params.id)
    verdict = None
    if not card.completed:  # else this is a repeat, or is about to be refused
        await completable(Sheet(agent.project, BOARD))  # no gate is run in vain
        verdict = await gate.clear(caller, params)

    async def decide(sheet: Sheet) -> Task:
        card = await completable(sheet)
        card.completed, card.worker, card.gate = True, agent.name, verdict or ""
        _save(sheet, card, "completed")
        await _archive(sheet, card.id)
        return Task.of(card, None).model_copy(update={"unblocked": await _unblock(sheet, card)})

    return await sheets.change(caller.daemon, agent.project, BOARD, params.request_id, Task, decide)


async def _unblock(sheet: Sheet, done: Card) -> list[str]:
    unblocked = []
    for task_id in done.dependants:
        if card := await sheet.get(Card, "task", task_id):
            card.waits_for = [each for each in card.waits_for if each != done.id]
            _save(sheet, card)
            unblocked += [] if card.waits_for else [task_id]
    return unblocked


async def _archive(sheet: Sheet, task_id: str) -> None:
    ids = [*(await sheet.get(Archive, "archive") or Archive()).ids, task_id]
    for oldest in ids[:-COMPLETED_KEPT]:
        sheet.erase("task", oldest)
    sheet.put(Archive(ids=ids[-COMPLETED_KEPT:]), "archive")


class Get(Params):
    id: TaskId


@method("task.get")
async def get(caller: Caller, params: Get) -> Task:
    """One task."""
    return Task.of(*await _find(Sheet(await caller.project(), BOARD), params.id))


class List(Params):
    state: State | None = None


@method("task.list")
async def list_tasks(caller: Caller, params: List) -> list[Task]:
    """The project's tasks, oldest first. The last 1,000 completed ones are kept."""
    sheet = Sheet(await caller.project(), BOARD)
    cards = sorted(await sheet.all(Card, "task"), key=lambda card: card.created_at)
    leases = await sheet.leases(*(card.resource for card in cards if not card.completed))
    tasks = (Task.of(card, leases.get(card.resource)) for card in cards)
    return [task for task in tasks if params.state in (None, task.state)]


@method("task.current")
async def current(caller: Caller, params: Acting) -> Task | None:
    """The task that a worker holds, if any."""
    worker = await caller.identify(params.agent)
    for lease in await held_by(worker):
        if lease.kind == "task":
            return Task.of(*await _find(Sheet(worker.project, BOARD), lease.name))
    return None


@annotates_roster
async def show_tasks(daemon: Daemon, project: Project, rows: list[Row]) -> None:
    held = {lease.holder: lease.name for lease in await look(project, kind="task")}
    for row in rows:
        if row.agent in held and row.state in ("IDLE", "BUSY"):
            row.state = f"BUSY ({held[row.agent].upper()})"
