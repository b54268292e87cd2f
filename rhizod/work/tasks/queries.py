"""Looking at the board, and waiting for it."""

import math

from pydantic import Field

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases.lease import look
from rhizod.bus.leases.transactions import Warn
from rhizod.core.agents.caller import Acting
from rhizod.core.agents.who import Row, annotates_roster
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import shared_method
from rhizod.core.store.project import Again, Project
from rhizod.work.tasks import board
from rhizod.work.tasks.records import State, Task, TaskId

NAMED_IN_ERRORS = 10


class Get(Params):
    id: TaskId


@shared_method("task.get")
async def get(holder: Holder, params: Get) -> Task:
    """One task."""
    return Task.of(*await board.find(board.view(await holder.project(), holder.warn), params.id))


class List(Params):
    state: State | None = None


@shared_method("task.list")
async def list_tasks(holder: Holder, params: List) -> list[Task]:
    """The project's tasks, oldest first. The last 1,000 closed ones are kept."""
    tasks = await tasks_in(await holder.project(), holder.warn)
    return [task for task in tasks if params.state in (None, task.state)]


async def tasks_in(project: Project, warn: Warn | None = None) -> list[Task]:
    tasks = await board.all_tasks(view := board.view(project, warn))
    leases = await view.leases(*(task.resource for task in tasks if task.is_open))
    return [Task.of(task, leases.get(task.resource)) for task in tasks]


@shared_method("task.current")
async def current(holder: Holder, params: Acting) -> Task | None:
    """The task that a worker holds, if any."""
    worker = await holder.identify(params.agent)
    if not (lease := await board.lease_of(worker)):
        return None
    return Task.of(*await board.find(board.view(worker.project), lease.name))


class Wait(Params):
    ids: list[TaskId] = Field([], max_length=200, description="Empty means the whole board.")
    timeout: float | None = Field(None, ge=0, description="Seconds to wait; 0 or unset, for ever.")


class Waited(Model):
    completed: list[str]


@shared_method("task.wait", waits=True)
async def wait(holder: Holder, params: Wait) -> Waited:
    """Wait until tasks are completed. It is refused as soon as one is cancelled.

    For the whole board, that is one cancelled since a task was last added to a finished board.
    """
    project, pending = await holder.project(), list[str]()

    async def for_named() -> Waited | Again:
        nonlocal pending
        tasks = [(await board.find(board.view(project), each))[0] for each in params.ids]
        _refuse_if_any([task.id for task in tasks if task.cancelled])
        pending = [task.id for task in tasks if task.is_open]
        return Again() if pending else Waited(completed=params.ids)

    async def for_all() -> Waited | Again:
        nonlocal pending
        view = board.view(project)
        # While one is known to be open, the rest need not be read.
        while pending and not ((last := await board.get(view, pending[-1])) and last.is_open):
            pending.pop()
        tasks = [] if pending else await board.all_tasks(view)
        pending = pending or [task.id for task in tasks if task.is_open]
        _refuse_if_any(this.cancelled if (this := await board.current_round(view)) else [])
        return Again() if pending else Waited(completed=[t.id for t in tasks if t.completed])

    attempt = for_named if params.ids else for_all
    if waited := await project.wait([board.TOPIC], attempt, params.timeout or math.inf):
        return waited
    pending = []
    if isinstance(waited_at_last := await attempt(), Waited):
        return waited_at_last
    message = f"Timed out while waiting for {_some(pending)}."
    raise Refused("timed_out", message, "`rhizoctl now` shows what holds them up.")


def _refuse_if_any(cancelled: list[str]) -> None:
    if cancelled:
        hint = "`rhizoctl task reopen ID` takes one up again."
        raise Refused("task_cancelled", f"Cancelled: {_some(cancelled)}.", hint)


def _some(ids: list[str]) -> str:
    more = len(ids) - NAMED_IN_ERRORS
    return ", ".join(ids[:NAMED_IN_ERRORS]) + (f" and {more} more" if more > 0 else "")


@annotates_roster
async def show_tasks(daemon: Daemon, project: Project, rows: list[Row]) -> None:
    held = {lease.holder: lease.name for lease in await look(project, kind="task")}
    for row in rows:
        if row.agent in held and row.state in ("IDLE", "BUSY"):
            row.state = f"BUSY ({held[row.agent].upper()})"
