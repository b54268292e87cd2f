"""Writing an import to the board: all of it or none, and never much at once.

A plan may be too large for one commit, since Redis does nothing else meanwhile. So its steps are
first stored in a collection of their own. One small commit then marks the import as pending, and
from there on it is sure to be finished, a slice in each commit, by this daemon or by any other.
No task is given out until it is.
"""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from urllib.parse import quote

import trio

from rhizod.base.rpc.registry import Model
from rhizod.bus.leases import transactions
from rhizod.bus.leases.transactions import Transaction
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import LONGEST_LIFETIME, Again, Project
from rhizod.core.store.slices import slices
from rhizod.work.plan_import.identity import StoredPlan
from rhizod.work.plan_import.steps import Importer, ImportStep, events_for, writes_spec
from rhizod.work.tasks import board, storage
from rhizod.work.tasks.changes import TaskChange
from rhizod.work.tasks.records import StoredTask
from rhizod.work.tasks.storage import PendingImport, Replica, Round, StoredText

BYTES_PER_TASK = 3000
"""Roughly what a task adds to a commit, apart from its spec and its dependencies."""
LONGEST_FIELD = 300
"""Of an event, which must also be one word."""
RESUMES_AFTER = 1
"""Seconds between looks for a pending import, so that a burst of changes costs one look."""


class StagedSlice(Model):
    by: Importer
    source: str
    count: int
    """Of the steps of the whole import."""
    steps: list[ImportStep]


class EmptyResult(Model):
    pass


class BoardChanged(Exception):
    """The board is no longer the one with which the plan was compared."""


async def write(
    daemon: Daemon,
    project: Project,
    by: Importer,
    plan: StoredPlan,
    text: str,
    steps: Sequence[ImportStep],
    is_still_valid: Callable[[Replica], bool],
) -> None:
    """Store a plan and carry out its steps, or raise `BoardChanged` with none done."""
    replica = await daemon.service(board.Replicas).of(project)
    parts = list(slices(steps, _size)) or [[]]
    pending = PendingImport(id=secrets.token_hex(8), slice_count=len(parts))
    for number, some in enumerate(parts):
        staged = StagedSlice(by=by, source=plan.source, count=len(steps), steps=some)
        await _stage(daemon, project, pending, number, staged)

    async def decide(transaction: Transaction) -> None:
        await replica.catch_up(transaction)
        if replica.head.pending_import or not is_still_valid(replica):
            raise BoardChanged
        transaction.put(plan, "plan", plan.id)
        transaction.put(StoredText(text=text), "plan_text", plan.id)
        replica.write(transaction, [], replica.head.round, pending_import=pending)

    try:
        await _commit(daemon, project, storage.COLLECTION, decide)
    except BoardChanged:
        await _unstage(daemon, project, pending)
        raise
    await finish(daemon, project)


async def finish(daemon: Daemon, project: Project) -> Replica:
    """Write what is left of the pending import, if there is one, and return the board after it."""
    replica = await board.current(daemon, project)
    while pending := replica.head.pending_import:
        await _commit(daemon, project, storage.COLLECTION, lambda each: _write_slice(each, replica))
        await replica.catch_up(board.records_of(project))
        if not (still := replica.head.pending_import) or still.id != pending.id:
            await _unstage(daemon, project, pending)
    return replica


@reconciler(storage.TOPIC)
async def finish_interrupted_import(daemon: Daemon, project: Project) -> Again:
    await trio.sleep(RESUMES_AFTER)
    await finish(daemon, project)
    return Again()


async def _write_slice(transaction: Transaction, replica: Replica) -> None:
    await replica.catch_up(transaction)
    if not (pending := replica.head.pending_import):
        return
    staging = Transaction(transaction.project, _collection(pending))
    # It is gone only if no daemon has run for a month. Importing again then adds the rest.
    staged = await staging.get(StagedSlice, str(pending.next_slice))
    tasks, this_round = list[StoredTask](), replica.head.round
    if staged:
        tasks = _carry_out(staged, transaction, replica)
    if staged and any(task.is_open for task in tasks):
        is_same = replica.round_to_join == this_round.number
        this_round = this_round.model_copy() if is_same else Round(number=replica.round_to_join)
        if staged.by.is_session:
            this_round.creators = sorted({*this_round.creators, staged.by.name})
    after = pending.model_copy(update={"next_slice": pending.next_slice + 1})
    replica.write(transaction, tasks, this_round, pending_import=after)
    if staged and after.next_slice == after.slice_count:
        plan = quote(staged.source or "stdin")[:LONGEST_FIELD]
        fields = {"plan": plan, "count": str(staged.count), "agent": staged.by.name}
        transaction.emit("task.imported", **fields)


def _carry_out(staged: StagedSlice, transaction: Transaction, replica: Replica) -> list[StoredTask]:
    changed = []
    for step in staged.steps:
        task = replica.index.tasks.get(step.id) or StoredTask(id=step.id)
        # One event stands for the whole import, which would otherwise fill the event log.
        this = TaskChange(transaction, replica, task, None, publishes=False)
        for event in (news := events_for(step, task, staged.by, replica.round_to_join)):
            this.apply(event)
        if writes_spec(news):
            storage.write_spec(transaction, this.task, step.spec)
        if this.task != task:
            changed.append(this.task)
    return changed


async def _stage(
    daemon: Daemon, project: Project, pending: PendingImport, number: int, staged: StagedSlice
) -> None:
    async def decide(transaction: Transaction) -> None:
        transaction.put(staged, str(number))
        transaction.expire_in(LONGEST_LIFETIME)

    await _commit(daemon, project, _collection(pending), decide)


async def _unstage(daemon: Daemon, project: Project, pending: PendingImport) -> None:
    async def decide(transaction: Transaction) -> None:
        transaction.erase()

    await _commit(daemon, project, _collection(pending), decide)


async def _commit(
    daemon: Daemon,
    project: Project,
    collection: str,
    decide: Callable[[Transaction], Awaitable[None]],
) -> None:
    async def run(transaction: Transaction) -> EmptyResult:
        await decide(transaction)
        return EmptyResult()

    await transactions.change(daemon, project, collection, secrets.token_hex(12), EmptyResult, run)


def _collection(pending: PendingImport) -> str:
    return f"import/{pending.id}"


def _size(step: ImportStep) -> int:
    return BYTES_PER_TASK + len(step.spec) + sum(map(len, step.depends_on))
