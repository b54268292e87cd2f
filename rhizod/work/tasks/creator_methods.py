"""Deciding what is on the board: creating, editing, cancelling and reopening tasks."""

import time
from typing import Annotated

from pydantic import Field

from rhizod.base.names import Who
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.base.rpc.registry import Params
from rhizod.bus.leases.transactions import Transaction
from rhizod.core.agents import person
from rhizod.core.agents.caller import Caller
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import shared_method
from rhizod.core.store.project import Project
from rhizod.work.tasks import board, landed
from rhizod.work.tasks.board import Named
from rhizod.work.tasks.records import StoredTask, Task, TaskId

Line = Annotated[str, Field(max_length=1000)]
Target = Annotated[
    Who,
    Field(
        max_length=200,
        description="A name or `@TAG`: it goes to such a session. Anyone may still claim it.",
    ),
]
Needs = Annotated[list[TaskId], Field(max_length=200)]


class Create(Params):
    id: TaskId
    title: Line = ""
    spec: str = ""
    deliverable: Line = ""
    target: Target = ""
    depends_on: Needs = []


@shared_method("task.create")
async def create(holder: Holder, params: Create) -> Task:
    """Add a task. It is blocked until all that it depends on are completed."""
    project, creator = await holder.project(), await holder.identify()
    project.check_size(params.spec, "spec")
    person_on = _person_on(holder, project)

    async def decide(transaction: Transaction) -> Task:
        if await board.get(transaction, params.id):
            raise Refused("task_exists", f"Task '{params.id}' exists.", "Choose another id.")
        task = StoredTask(
            **params.model_dump(exclude={"request_id", "depends_on"}),
            depends_on=[],
            waits_for=[],
            created_at=time.time(),
            creator=creator.name,
            tells_creator=bool(holder.session),
            person_on=person_on,
        )
        await board.join_round(transaction, task)
        await _depend(transaction, task, params.depends_on)
        board.save(transaction, task, "created")
        return Task.of(task, None)

    return await board.change(holder.daemon, project, params.request_id, decide)


class Edit(Named):
    title: Line | None = None
    spec: str | None = None
    deliverable: Line | None = None
    target: Target | None = None
    depends_on: Needs | None = Field(None, description="In place of those that it had.")


@shared_method("task.edit")
async def edit(holder: Holder, params: Edit) -> Task:
    """Change the given fields of an open task. A session that holds it is told."""
    project = await holder.project()
    changes = params.model_dump(exclude={"request_id", "id", "depends_on"}, exclude_none=True)
    if not changes and params.depends_on is None:
        hint = "Give a title, spec, deliverable, target or dependencies."
        raise Invalid("invalid_params", "There is nothing to change.", hint)
    project.check_size(params.spec or "", "spec")
    person_on = _person_on(holder, project)

    async def decide(transaction: Transaction) -> Task:
        task, lease = await board.find(transaction, params.id)
        board.require_open(task)
        task = task.model_copy(update=changes)
        if params.depends_on is not None:
            await _require_no_cycle(transaction, task, params.depends_on)
            await _depend(transaction, task, params.depends_on)
        if lease and task.waits_for:
            message = f"Task '{task.id}' would be blocked, and is held by {lease.held_by}."
            raise Refused("held", message, "Have it yielded first.", holder=lease.holder)
        task.retargeted = None if "target" in changes else task.retargeted
        task.edits += bool(changes.keys() - {"target"})
        task.person_on = task.person_on if task.person_on == person_on else None
        board.save(transaction, task, "edited")
        return Task.of(task, lease)

    return await board.change(holder.daemon, project, params.request_id, decide)


@shared_method("task.cancel")
async def cancel(holder: Holder, params: Named) -> Task:
    """Close a task undone. Its holder is told to stop, and its dependants stay blocked."""
    agent = await holder.identify()

    async def decide(transaction: Transaction) -> Task:
        task, lease = await board.find(transaction, params.id)
        if task.cancelled:
            return Task.of(task, None)
        board.require_open(task)
        if lease:
            transaction.release(lease, "released" if lease.holder == agent.name else "freed")
        return await board.cancel(transaction, task, agent.name)

    cancelled = await board.change(holder.daemon, agent.project, params.request_id, decide)
    for landing in landed.open_landings.call(holder.daemon, agent.project, params.id):
        await holder.warn(
            f"Its work is still on its way, and completes the task if it lands. To withdraw it: "
            f"rhizoctl land cancel {landing}"
        )
    return cancelled


@shared_method("task.reopen")
async def reopen(holder: Holder, params: Named) -> Task:
    """Give a stalled, cancelled or completed task a fresh start, so that it is dispatched."""
    agent = await holder.identify()

    async def decide(transaction: Transaction) -> Task:
        task, lease = await board.find(transaction, params.id)
        task.creator = task.creator or agent.name
        await board.join_round(transaction, task)
        if task.completed:
            await _block_dependants(transaction, task)
        if not task.is_open:
            await board.unarchive(transaction, task)
        task.completed = task.cancelled = task.landed = False
        task.stalled = task.commit = task.uncommitted = task.gate = ""
        task.dispatches, task.failed_landings, task.declined_by = 0, 0, []
        task.worker = task.worker if lease else ""
        board.save(transaction, task, "reopened")
        return Task.of(task, lease)

    return await board.change(holder.daemon, agent.project, params.request_id, decide)


def _person_on(holder: Holder, project: Project) -> str | None:
    return (
        project.member.daemon if isinstance(holder, Caller) and person.is_person(holder) else None
    )


async def _depend(transaction: Transaction, task: StoredTask, needs: list[str]) -> None:
    task.depends_on, task.waits_for = list(dict.fromkeys(needs)), []
    for need in task.depends_on:
        if not (needed := await board.get(transaction, need)):
            raise board.unknown(need)
        if needed.cancelled:
            hint = f"Leave it out, or run `rhizoctl task reopen {need}`."
            raise Refused("task_cancelled", f"Task '{need}' was cancelled.", hint)
        if not needed.completed:
            task.waits_for.append(need)
        if task.id not in needed.dependants:
            needed.dependants.append(task.id)
            board.save(transaction, needed)


async def _require_no_cycle(transaction: Transaction, task: StoredTask, needs: list[str]) -> None:
    paths, seen = [[task.id, need] for need in needs], set[str]()
    while paths:
        if (path := paths.pop())[-1] == task.id:
            message = f"Cycle detected: {' -> '.join(path)}."
            raise Invalid("bad_graph", message, "Remove one of those dependencies.")
        if path[-1] not in seen and (needed := await board.get(transaction, path[-1])):
            seen.add(needed.id)
            paths += [[*path, need] for need in needed.depends_on]


async def _block_dependants(transaction: Transaction, task: StoredTask) -> None:
    """Those that are under way or completed go on."""
    for task_id in task.dependants:
        each = await board.get(transaction, task_id)
        if not each or each.completed or task.id not in each.depends_on:
            continue
        if not await transaction.leases(each.resource):
            each.waits_for.append(task.id)
            board.save(transaction, each)
