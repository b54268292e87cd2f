"""The changes that the daemon makes to the board on a session's behalf."""

from typing import Literal

from rhizod.bus.leases import lease_steps
from rhizod.bus.leases.lease import Bid, Resource, by_token
from rhizod.bus.leases.transactions import Transaction
from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.store.project import Project
from rhizod.work.tasks import board, preparation
from rhizod.work.tasks.board import Named
from rhizod.work.tasks.records import StoredTask, Task

LEASE = 1800
"""Seconds. It is long because a holder that dies or gives up loses it at once."""


Why = Literal["unread", "stalled", "stopped"]


class Assign(Named):
    seen_at: float | None


async def assign(
    daemon: Daemon,
    worker: Agent,
    owner: Process | None,
    checkout: Checkout | None,
    task_id: str,
    seen: StoredTask | None = None,
) -> Task:
    """Claim a task for an agent, unless it has changed since it was `seen`.

    Its session's `Stint` does the rest.
    """
    actor = DaemonActor(daemon, worker, owner, checkout.workplace if checkout else None)
    return await _assign(actor, Assign(id=task_id, seen_at=seen.changed_at if seen else None))


@home_call("task.assign")
async def _assign(holder: Holder, params: Assign) -> Task:
    worker = await holder.identify()
    bid = Bid(worker, Resource("task", params.id), LEASE, params.request_id, holder.owner)

    async def decide(transaction: Transaction) -> Task:
        task, lease = await board.find(transaction, params.id)
        if params.seen_at not in (None, task.changed_at):
            board.index(transaction, task)  # Rhizo 0.1.0 changes a task, but not the index
            return Task.of(task, None)
        await board.require_free(worker, task, lease)
        task.pass_to(preparation.holding_of(worker, holder.workplace, dispatched=True))
        task.dispatches += 1
        transaction.take()
        board.save(transaction, task, "dispatched", agent=worker.name)
        return Task.of(task, None)

    return await board.change(holder.daemon, worker.project, bid.ticket, decide, bid)


class TakeBack(Named):
    token: int
    why: Why


async def take_back(daemon: Daemon, project: Project, task_id: str, token: int, why: Why) -> None:
    """End a holding, if it still stands. `stopped` is a person's doing, and costs no attempt."""
    await _take_back(
        DaemonActor.of_daemon(daemon, project), TakeBack(id=task_id, token=token, why=why)
    )


@home_call("task.take_back")
async def _take_back(holder: Holder, params: TakeBack) -> None:
    async def decide(transaction: Transaction) -> Task:
        task, lease = await board.find(transaction, params.id)
        if lease and lease_steps.proves(by_token(holder, params.token), lease):
            transaction.release(lease)
            if params.why == "unread":
                task.holdings, task.worker = task.holdings[:-1], ""
            elif params.why == "stalled":
                task.decline(lease.holder)
            else:
                task.dispatches = 0
            board.save(transaction, task, "returned", agent=lease.holder)
        return Task.of(task, None)

    await board.change(holder.daemon, await holder.project(), None, decide)


@home_call("task.decline")
async def note_declined(holder: Holder, params: Named) -> None:
    worker = await holder.identify()

    async def decide(transaction: Transaction) -> Task:
        task, lease = await board.find(transaction, params.id)
        task.decline(worker.name)
        board.save(transaction, task)
        return Task.of(task, lease)

    await board.change(holder.daemon, worker.project, None, decide)


async def stall(daemon: Daemon, project: Project, seen: StoredTask, reason: str) -> None:
    async def decide(transaction: Transaction) -> Task:
        task, lease = await board.find(transaction, seen.id)
        if task.changed_at == seen.changed_at and not lease:
            board.stall(transaction, task, reason)
        else:
            board.save(transaction, task)
        return Task.of(task, lease)

    await board.change(daemon, project, None, decide)
