"""The methods that look at the board, and `task.wait`."""

import math
from collections.abc import Iterator, Sequence

import trio
from pydantic import Field

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases.lease import look
from rhizod.core.agents import roster
from rhizod.core.agents.caller import AgentParams
from rhizod.core.agents.who import Row, annotates_roster
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import shared_method
from rhizod.core.store.project import Again, Project
from rhizod.core.store.slices import slices
from rhizod.work.tasks import board, changes, results, state, storage
from rhizod.work.tasks.board import TaskParams
from rhizod.work.tasks.index import TaskIndex, age_order
from rhizod.work.tasks.readiness import Stage, State
from rhizod.work.tasks.records import StoredTask, TaskId
from rhizod.work.tasks.snapshot import Problem, Snapshot
from rhizod.work.tasks.views import DependencyOutcome, Task

NAMED_IN_ERRORS = 10


@shared_method("task.get")
async def get(holder: Holder, params: TaskParams) -> Task:
    """One task, with its spec, its result and its history."""
    daemon, project = holder.daemon, await holder.project()
    snapshot, task = await board.snapshot_with(params.id, daemon, project, holder.warn)
    if not task:
        raise state.unknown_task(params.id)
    situation, records = snapshot.situation(task), board.records_of(project, holder.warn)
    workers = await board.workers_for(daemon, project, situation.task)
    shown = Task.of(situation, snapshot.leases.get(task.id), workers)
    shown.spec = (await storage.read_spec(records, task.id)).text
    shown.result = await storage.read_result(records, task)
    for each in await results.completed_dependencies(holder, params) if task.depends_on else ():
        facts = each.task.model_dump(include={"id", "title", "commit"})
        shown.dependencies.append(DependencyOutcome(**facts, result=each.result))
    shown.history = await storage.read_history(records, task.id)
    return shown


@shared_method("task.result")
async def result(holder: Holder, params: TaskParams) -> str:
    """The result of a completed task."""
    project = await holder.project()
    task = (await board.fetch(holder.daemon, project, params.id)).task
    if task.phase != "completed":
        hint = f"`rhizoctl task wait {task.id}` waits for that."
        raise Refused("no_result", f"Task '{task.id}' is not completed.", hint)
    if not (text := await storage.read_result(board.records_of(project, holder.warn), task)):
        hint = f"`rhizoctl task get {task.id}` shows what became of it."
        raise Refused("no_result", f"Task '{task.id}' was completed with no result.", hint)
    return text


class ListTasksParams(Params):
    state: State | None = None
    stage: Stage | None = None


@shared_method("task.list")
async def list_tasks(holder: Holder, params: ListTasksParams) -> list[Task]:
    """The project's tasks, oldest first, without specs. The last 1,000 closed ones are kept."""
    project, tasks = await holder.project(), list[Task]()
    snapshot = await board.snapshot(holder.daemon, project, holder.warn, with_workers=True)
    for some in slices(sorted(snapshot.index.tasks.values(), key=age_order)):
        for task in some:
            shown = Task.of(
                snapshot.situation(task), snapshot.leases.get(task.id), snapshot.workers
            )
            if params.state in (None, shown.state) and params.stage in (None, shown.stage):
                tasks.append(shown)
        await trio.lowlevel.checkpoint()
    return tasks


@shared_method("task.current")
async def current(holder: Holder, params: AgentParams) -> Task | None:
    """The task that a worker holds, if any."""
    if lease := await board.lease_of(await holder.identify(params.agent)):
        return await get(holder, TaskParams(id=lease.name))
    return None


class WaitForTasksParams(Params):
    ids: list[TaskId] = Field([], max_length=200, description="Empty means the whole board.")
    timeout: float | None = Field(None, ge=0, description="Seconds to wait; 0 or unset, for ever.")


class Waited(Model):
    completed: list[str]


@shared_method("task.wait", waits=True)
async def wait(holder: Holder, params: WaitForTasksParams) -> Waited:
    """Wait until tasks are completed. It is refused as soon as one is cancelled.

    For the whole board, that is one cancelled since a task was last added to a finished board.
    While it waits for a task that cannot go on by itself, it warns of that.
    """
    daemon, project, said = holder.daemon, await holder.project(), set[tuple[str, str]]()

    async def attempt() -> Waited | Again:
        nonlocal said
        snapshot = await board.snapshot(daemon, project, with_workers=True)
        this_round = (await daemon.service(board.Replicas).of(project)).head.round
        index = snapshot.index
        if params.ids:
            tasks = _named(index, params.ids)
            _refuse_if_any([task for task in tasks if task.phase == "cancelled"])
            if not any(task.is_open for task in tasks):
                return Waited(completed=params.ids)
        else:
            _refuse_if_any(changes.cancelled_in(index, this_round))
            if not index.open_count and not snapshot.is_importing:
                return Waited(completed=[task.id for task in index.members("completed")])
        problems = {(each.task.id, each.text): each for each in _problems(snapshot, params.ids)}
        new, said = [each for key, each in problems.items() if key not in said], set(problems)
        next_problem_in = snapshot.next_problem_in()
        for problem in new[:NAMED_IN_ERRORS]:
            await holder.warn(str(problem))
        return Again(next_problem_in)

    topics = [storage.TOPIC, roster.TOPIC]
    if waited := await project.wait(topics, attempt, params.timeout or math.inf):
        return waited
    if isinstance(waited_at_last := await attempt(), Waited):
        return waited_at_last
    index = (await board.current(daemon, project)).index
    tasks = _named(index, params.ids) or sorted(index.tasks.values(), key=age_order)
    message = f"Timed out while waiting for {_some([task for task in tasks if task.is_open])}."
    raise Refused("timed_out", message, "`rhizoctl now` shows what holds them up.")


def _named(index: TaskIndex, ids: Sequence[str]) -> list[StoredTask]:
    if unknown := [each for each in ids if each not in index.tasks]:
        raise state.unknown_task(unknown[0])
    return [index.tasks[each] for each in ids]


def _problems(snapshot: Snapshot, ids: Sequence[str]) -> Iterator[Problem]:
    """The problems of the named tasks and of all that they wait for, or else of the whole board."""
    if not (everywhere := snapshot.problems()) or not ids:
        yield from everywhere
        return
    pending, seen = list(ids), set(ids)
    while pending:
        situation = snapshot.situation(snapshot.index.tasks[pending.pop()])
        if (problem := snapshot.problem_of(situation)) and problem.since <= snapshot.now:
            yield problem
        if situation.state == "BLOCKED":
            unseen = (each for each in situation.blockers if each not in seen)
            pending += [each for each in unseen if each in snapshot.index.tasks]
            seen.update(situation.blockers)


def _refuse_if_any(cancelled: list[StoredTask]) -> None:
    if cancelled:
        hint = "`rhizoctl task reopen ID` takes one up again."
        raise Refused("task_cancelled", f"Cancelled: {_some(cancelled)}.", hint)


def _some(tasks: list[StoredTask]) -> str:
    more = len(tasks) - NAMED_IN_ERRORS
    named = ", ".join(task.id for task in tasks[:NAMED_IN_ERRORS])
    return f"{named} and {more} more" if more > 0 else named


@annotates_roster
async def show_tasks(daemon: Daemon, project: Project, rows: list[Row]) -> None:
    held = {lease.holder: lease.name for lease in await look(project, kind="task")}
    for row in rows:
        if row.agent in held and row.state in ("IDLE", "BUSY"):
            row.state = f"BUSY ({held[row.agent].upper()})"
