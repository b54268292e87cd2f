"""Giving a task to a worker. `task claim`, `task next`, dispatch and `spawn --task` share this."""

import time

from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.checkout import Workplace
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import Holder
from rhizod.work.tasks import board, changes, events
from rhizod.work.tasks.changes import TaskChange
from rhizod.work.tasks.readiness import Worker
from rhizod.work.tasks.records import Attempt
from rhizod.work.tasks.state import step


def attempt_of(worker: Agent, place: Workplace | None, *, dispatched: bool = False) -> Attempt:
    daemon = "" if "@" in worker.name else worker.project.member.daemon
    where = place.model_dump() if place else {}
    return Attempt(agent=worker.name, daemon=daemon, dispatched=dispatched, **where)


async def claim(
    this: TaskChange,
    agent: Agent,
    attempt: Attempt,
    chosen_for: Worker | None,
    strand_path: str = "",
) -> None:
    """Claim a task within a change. Unless it was asked for by id, `chosen_for` is the worker."""
    if chosen_for and not this.situation.may_go_to(chosen_for):
        message = f"Task '{this.task.id}' has changed, and is no longer for '{agent.name}'."
        raise Refused("not_ready", message, "Take another.")
    was_held = this.task.is_held
    this.apply(events.Claimed(attempt, this.blockers, strand_path))
    if not was_held:
        await board.require_idle(agent)


async def require_claimable(daemon: Daemon, agent: Agent, task_id: str) -> None:
    """Refuse as dispatching the task to the agent would, but change nothing."""
    found = await board.fetch(daemon, agent.project, task_id)
    attempt = attempt_of(agent, None, dispatched=True)
    step(found.task, events.Claimed(attempt, found.blockers), time.time())
    await board.require_idle(agent)


async def leave_to_pull_request(daemon: Daemon, agent: Agent, *, wanted: str = "") -> str:
    """Free a worker for another task if its own is in a pull request, which may be open for days.

    Return the id of the task that it has left, if any.
    """
    if not (lease := await board.lease_of(agent)) or lease.name == wanted:
        return ""

    async def decide(this: TaskChange) -> None:
        task = this.task
        if task.worker == agent.name and task.is_submitted and task.landings[-1].url:
            this.apply(events.SetAside())

    task = await changes.change(daemon, agent.project, lease.name, decide)
    return "" if task.lease else task.id


def note_place(this: TaskChange, holder: Holder) -> None:
    """Record where the task's holder works now."""
    if place := holder.workplace:
        this.apply(events.Moved(place.branch, place.worktree))
