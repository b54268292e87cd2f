"""The tasks that cannot go on by themselves, as items for the person."""

import time

from rhizod.bus.leases.lease import look
from rhizod.core.agents.attention import Item, lists_items
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.dispatch.dispatcher import UNWANTED_AFTER, live_workers
from rhizod.work.tasks import board
from rhizod.work.tasks.records import StoredTask


@lists_items
async def stalled_tasks(daemon: Daemon, project: Project) -> list[Item]:
    view = board.view(project)
    if not (tasks := [task for task in await board.open_tasks(view) if task.creator]):
        return []
    held = {lease.name for lease in await look(project, kind="task")}
    cancelled = set(this.cancelled) if (this := await board.current_round(view)) else set()
    alive = await live_workers(daemon, project)

    def trouble(task: StoredTask) -> str | None:
        if task.stalled:
            return f"is stalled: {task.stalled}. `rhizoctl task reopen {task.id}` tries again."
        if needs := sorted(cancelled.intersection(task.waits_for)):
            return f"waits for '{needs[0]}', which was cancelled. Reopen that, or edit this one."
        is_old = task.is_ready and task.changed_at + UNWANTED_AFTER <= time.time()
        if not is_old or any(worker.suits(task) for worker in alive):
            return None
        if task.target:
            return f"is for {task.target}, and no such agent is free to take it. Start one."
        if task.person_on and not held:  # else it is for scripts, which ask when they are free
            return "has no target, and no agent is spawned. Spawn one, or edit its --target."
        return None

    def item(task: StoredTask, text: str) -> Item:
        cause, said = f"{task.id} {task.changed_at}", f"Task '{task.id}' {text}"
        return Item(project, "stalled", cause, task.worker or None, said, task.changed_at)

    return [item(t, text) for t in tasks if t.id not in held and (text := trouble(t))]
