"""How the board is stored, and how each daemon keeps its `TaskIndex` up to date.

The board is one collection of sealed records:

    state ID        a `StoredTask`
    spec ID         its spec, apart from the rest since it may be megabytes long
    result ID       its result, which may be as long
    history ID N    its last history entries
    change N        the last commits to the board, each with the tasks that it wrote
    change head     where that log ends
    plan ID         an imported plan, for as long as the board has a task from it
    plan_text ID    that plan's text
    removed ID TASK a task of that plan that has left the board, so that it is not imported again
    notice ID       mail that a commit called for, until it has been sent

A daemon reads all `state` records once. From then on one round trip fetches the changes that it
has not seen, whichever daemon made them. If the log does not continue from where the daemon last
read it, as after Redis has lost data, it reads everything again.
"""

import secrets
from collections.abc import Sequence

import trio

from rhizod.base.rpc.registry import Model
from rhizod.bus.leases.transactions import Transaction
from rhizod.core.config.settings import DAY
from rhizod.core.store.project import LONGEST_LIFETIME
from rhizod.core.store.slices import slices
from rhizod.work.tasks.index import TaskIndex
from rhizod.work.tasks.records import HistoryEntry, StoredTask

COLLECTION = "tasks"
TOPIC = f"sheet/{COLLECTION}"
"""Rings after each commit to the board, and when a task's lease ends."""
CHANGES_KEPT = 1000
HISTORY_KEPT = 100
FORGED_SPEC = (
    "[RHIZO SECURITY] This task's spec failed verification, and is withheld. Do not work on the "
    "task until it has been given a spec again, with `rhizoctl task edit ID --spec`."
)
WHILE_ANY_IS_OPEN = 100 * 365 * DAY
"""The lifetime of a board with an open task. It stands for "for ever"."""


class Round(Model):
    """The time from when a task is added to a finished board until the board is finished again."""

    number: int = 0
    creators: list[str] = []
    """The harness sessions that created its tasks, and are woken when it ends."""
    completed: int = 0


class PendingImport(Model):
    """An import that has been decided on, and is being written a slice at a time."""

    id: str
    slice_count: int
    next_slice: int = 0


class Change(Model):
    """One commit to the board."""

    position: int = 0
    id: str = ""
    previous_id: str = ""
    round: Round = Round()
    pending_import: PendingImport | None = None
    tasks: list[StoredTask] = []
    removed: list[str] = []


class Spec(Model):
    text: str
    revision: int = 0
    """The task's revision when the text was written."""


class StoredText(Model):
    text: str


class Replica:
    """One daemon's copy of one project's board."""

    def __init__(self) -> None:
        self.index = TaskIndex()
        self.head = Change()
        """The last change that `index` includes, without its tasks."""
        self.has_forged_tasks = False
        """Some task failed verification, and was left out."""
        self._is_loaded = False
        self._loading = trio.Lock()

    @property
    def round_to_join(self) -> int:
        """The number of the round of a task that is created or reopened now."""
        number = self.head.round.number
        return number if self.index.open_count else number + 1

    async def catch_up(self, transaction: Transaction) -> None:
        if self._is_loaded and await self._follow_log(transaction):
            return
        stale = self.index
        async with self._loading:
            if self.index is stale:  # else another caller has just loaded it
                await self._load(transaction)
            if not await self._follow_log(transaction):
                await self._load(transaction)

    async def _follow_log(self, transaction: Transaction) -> bool:
        """Apply the changes after `head`. False if the log does not continue from there."""
        last = self.head
        found = await transaction.all(Change, "change", after=_number(last.position))
        *changes, head = found or [Change()]
        for change in changes:
            if change.previous_id != last.id:
                return False
            last = change
        if last.id != head.id:
            return False
        for change in changes:
            if change.previous_id == self.head.id:  # else a concurrent caller has applied it
                self._apply(change)
        return True

    async def _load(self, transaction: Transaction) -> None:
        # The head comes first, so that whatever changes during the rest is in the log after it.
        head = await transaction.get(Change, "change", "head") or Change()
        forged_before = transaction.forged_count
        tasks, index = await transaction.all(StoredTask, "state"), TaskIndex()
        self.has_forged_tasks = transaction.forged_count > forged_before
        for some in slices(sorted(tasks, key=lambda task: task.changed_at)):
            index.put(*some)
            await trio.lowlevel.checkpoint()
        self.index, self.head, self._is_loaded = index, head, True

    def _apply(self, change: Change) -> None:
        self.index.put(*change.tasks)
        for task_id in change.removed:
            self.index.remove(task_id)
        self.head = _without_tasks(change)

    def write(
        self,
        transaction: Transaction,
        tasks: Sequence[StoredTask],
        this_round: Round,
        removed: Sequence[str] = (),
        *,
        pending_import: PendingImport | None = None,
    ) -> None:
        """Add a change to a transaction. The index gets it from the log, like any other.

        An import stays pending until a change says that its last slice is written.
        """
        pending = pending_import or self.head.pending_import
        change = Change(
            position=self.head.position + 1,
            id=secrets.token_hex(8),
            previous_id=self.head.id,
            round=this_round,
            pending_import=pending
            if pending and pending.next_slice < pending.slice_count
            else None,
            tasks=list(tasks),
            removed=list(removed),
        )
        if not self.head.position:  # a log whose head was lost could never be followed
            transaction.erase("change")
        for task in tasks:
            transaction.put(task, "state", task.id)
        for task_id in removed:
            self._remove(transaction, self.index.tasks[task_id], removed)
        transaction.put(change, "change", _number(change.position))
        transaction.put(_without_tasks(change), "change", "head")
        if change.position > CHANGES_KEPT:
            transaction.erase("change", _number(change.position - CHANGES_KEPT))
        is_finished = not (self.open_count_with(tasks) or change.pending_import)
        transaction.expire_in(LONGEST_LIFETIME if is_finished else WHILE_ANY_IS_OPEN)

    def _remove(self, transaction: Transaction, task: StoredTask, removed: Sequence[str]) -> None:
        for kind in ("state", "spec", "result", "history"):
            transaction.erase(kind, task.id)
        if not task.origin:
            return
        plan = task.origin.plan
        if self.index.plans[plan] <= set(removed):
            for kind in ("plan", "plan_text", "removed"):
                transaction.erase(kind, plan)
        else:
            kept = task.model_dump(
                include={"id", "phase", "title", "origin", "issue", "created_at"}
            )
            transaction.put(StoredTask(**kept), "removed", plan, task.id)

    def open_count_with(self, changed: Sequence[StoredTask]) -> int:
        """How many tasks will be open once `changed` have been written."""
        before = filter(None, (self.index.tasks.get(task.id) for task in changed))
        opened = sum(task.is_open for task in changed) - sum(task.is_open for task in before)
        return self.index.open_count + opened


async def read_spec(transaction: Transaction, task_id: str) -> Spec:
    """A task's spec. One that was tampered with must not pass for an empty one."""
    forged_before = transaction.forged_count
    if spec := await transaction.get(Spec, "spec", task_id):
        return spec
    return Spec(text=FORGED_SPEC if transaction.forged_count > forged_before else "")


def write_spec(transaction: Transaction, task: StoredTask, text: str) -> None:
    transaction.put(Spec(text=text, revision=task.revision), "spec", task.id)


async def read_result(transaction: Transaction, task: StoredTask) -> str:
    found = await transaction.get(StoredText, "result", task.id) if task.result_length else None
    return found.text if found else ""


def write_result(transaction: Transaction, task_id: str, text: str) -> None:
    if text:
        transaction.put(StoredText(text=text), "result", task_id)
    else:
        transaction.erase("result", task_id)


async def read_history(transaction: Transaction, task_id: str) -> list[HistoryEntry]:
    """Oldest first. A question is recorded a little after it was asked, hence the sort."""
    entries = await transaction.all(HistoryEntry, "history", task_id)
    return sorted(entries, key=lambda entry: entry.at)


def write_history(transaction: Transaction, task_id: str, number: int, entry: HistoryEntry) -> None:
    transaction.put(entry, "history", task_id, _number(number))
    if number >= HISTORY_KEPT:
        transaction.erase("history", task_id, _number(number - HISTORY_KEPT))


def _without_tasks(change: Change) -> Change:
    return change.model_copy(update={"tasks": [], "removed": []})


def _number(number: int) -> str:
    """Padded so that numbers sort as text, and before `head`."""
    return f"{number:012}"
