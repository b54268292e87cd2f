"""Moving a board from the records of formats 1 and 2 to those that `storage` describes.

Those formats kept a task and its spec in one record `task ID`, a copy of each open task in
`open ID`, and the records `round` and `archive`. A few tasks are moved in each commit, so the
migration can be cut short at any point, and several daemons can run it at once.
"""

import secrets
from contextlib import suppress

from rhizod.base.rpc.errors import Invalid
from rhizod.base.rpc.registry import Model
from rhizod.bus.leases import transactions
from rhizod.bus.leases.transactions import Transaction
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.tasks import storage, targets
from rhizod.work.tasks.records import Attempt, Phase, Release, StoredTask
from rhizod.work.tasks.storage import Replica, Round

TASKS_AT_ONCE = 50


class _OldTask(Model):
    """Format 1 has the fields up to `created_at`."""

    id: str
    title: str
    spec: str
    deliverable: str
    target: str
    depends_on: tuple[str, ...]
    waits_for: list[str]
    worker: str = ""
    strand_path: str = ""
    progress: str = ""
    completed: bool = False
    gate: str = ""
    created_at: float
    changed_at: float = 0
    cancelled: bool = False
    creator: str | None = None
    tells_creator: bool = False
    person_on: str | None = None
    edits: int = 0
    reports: int = 0
    holdings: tuple[Attempt, ...] = ()
    offered: bool = False
    dispatches: int = 0
    failed_landings: int = 0
    declined_by: tuple[str, ...] = ()
    commit: str = ""
    landed: bool = False
    uncommitted: str = ""


class _OldRound(Model):
    creators: list[str] = []
    completed: int = 0
    cancelled: list[str] = []


class _Progress(Model):
    is_done: bool


async def migrate(daemon: Daemon, project: Project, replica: Replica) -> None:
    async def move_some(transaction: Transaction) -> _Progress:
        await replica.catch_up(transaction)
        if not (old_tasks := await _some_old_tasks(transaction)):
            transaction.erase("round")
            transaction.erase("archive")
            return _Progress(is_done=True)
        old_round = await transaction.get(_OldRound, "round") or _OldRound()
        this_round, tasks = replica.head.round, []
        if not replica.head.position:
            this_round = Round(number=1, creators=old_round.creators, completed=old_round.completed)
        for old in old_tasks:
            task = _converted(project, old)
            is_in_round = not old.cancelled or old.id in old_round.cancelled
            new_id = task.id
            while new_id in replica.index.tasks:  # an older daemon has since used the same id
                new_id += "+"
            number = this_round.number if is_in_round else 0
            tasks.append(task.model_copy(update={"id": new_id, "round": number}))
            storage.write_spec(transaction, tasks[-1], old.spec)
            transaction.erase("task", old.id)
            transaction.erase("open", old.id)
        replica.write(transaction, tasks, this_round)
        return _Progress(is_done=False)

    is_done = not await _some_old_tasks(Transaction(project, storage.COLLECTION))
    while not is_done:
        progress = await transactions.change(
            daemon, project, storage.COLLECTION, secrets.token_hex(12), _Progress, move_some
        )
        is_done = progress.is_done


async def _some_old_tasks(transaction: Transaction) -> list[_OldTask]:
    return (await transaction.first(_OldTask, "task"))[:TASKS_AT_ONCE]


def _converted(project: Project, old: _OldTask) -> StoredTask:
    target, attempts = old.target, old.holdings
    with suppress(Invalid):  # one that means nobody stays as it is, and becomes an item of `now`
        target = targets.normalise(project, target)
    if old.worker and not attempts:
        attempts = (Attempt(agent=old.worker, daemon=""),)
    is_given_up = attempts and attempts[-1].agent in old.declined_by
    last_release = None
    if old.dispatches or is_given_up:
        last_release = Release(
            agent=attempts[-1].agent if attempts else "its last holder",
            reason="yielded" if is_given_up else "unread",
        )
    phase = _phase_of(old)
    changed = {
        "phase": phase,
        "target": target,
        "once_completed": tuple(each for each in old.depends_on if each not in old.waits_for),
        "revision": old.edits,
        "creator": old.creator or "",
        "changed_at": old.changed_at or old.created_at,
        "may_claim": phase == "offered",
        "attempts": attempts,
        "last_release": last_release,
        # Format 1 had no dispatch, and its tasks may be long out of date.
        "on_hold": "" if old.creator else "it is from a version of Rhizo that had no dispatch",
    }
    return StoredTask.model_validate(old.__dict__ | changed)


def _phase_of(old: _OldTask) -> Phase:
    """A task with a worker counts as held. If its lease is gone, `LeaseEnded` follows."""
    if old.completed or old.cancelled:
        return "completed" if old.completed else "cancelled"
    if old.worker:
        return "offered" if old.offered else "working"
    return "open"
