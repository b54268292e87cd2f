"""What a landing does to its task."""

from collections.abc import Callable

from rhizod.base.extension import Port
from rhizod.bus.leases.transactions import Transaction
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.tasks import board
from rhizod.work.tasks.records import Holding, Task

MOST_FAILED_LANDINGS = 3

open_landings = Port[Callable[[Daemon, Project, str], list[str]]]()
"""The ids of those on this host that would complete a task."""


async def require_completable(agent: Agent, task_id: str) -> None:
    """It is the agent's own, or nobody has claimed it."""
    task, lease = await board.find(board.view(agent.project), task_id)
    board.require_unblocked(task)
    if task.worker:
        board.require_holder(task, lease, {"holder": agent.name})


async def complete(
    daemon: Daemon, author: Agent, task_id: str, place: Holding, tip: str, gated: bool, once: str
) -> Task:
    """The work is on the branch, so the task is done, whoever may have taken it since."""

    async def decide(transaction: Transaction) -> Task:
        task, lease = await board.find(transaction, task_id)
        if lease:
            transaction.release(lease, "released" if lease.holder == author.name else "freed")
        task.commit, task.landed, task.uncommitted = tip, True, ""
        if task.completed:
            board.save(transaction, task)
            return Task.of(task, None)
        if task.holdings and task.holdings[-1].agent == author.name:
            task.holdings.pop()
        task.pass_to(place)
        task.gate = "passed" if gated else ""
        return await board.complete(transaction, task)

    return await board.change(daemon, author.project, once, decide)


async def count_failure(daemon: Daemon, author: Agent, task_id: str, once: str) -> Task:
    """After the last that is allowed, the task is taken from the author and waits for a person."""

    async def decide(transaction: Transaction) -> Task:
        task, lease = await board.find(transaction, task_id)
        task.failed_landings += 1
        board.save(transaction, task)
        if task.creator and task.is_ready and task.failed_landings >= MOST_FAILED_LANDINGS:
            board.stall(transaction, task, f"it failed to land {task.failed_landings} times")
            if lease and lease.holder == author.name:
                transaction.release(lease)
        return Task.of(task, None)

    return await board.change(daemon, author.project, once, decide)
