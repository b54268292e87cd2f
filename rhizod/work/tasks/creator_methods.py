"""The methods that decide what is on the board: create, edit, cancel and reopen."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from rhizoctl.common.priorities import DEFAULT_PRIORITY
from rhizod.base.names import Who
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.base.rpc.registry import Params
from rhizod.core.agents import person
from rhizod.core.agents.caller import Caller
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import shared_method
from rhizod.core.store.project import Project
from rhizod.work.tasks import changes, events, state, storage, targets
from rhizod.work.tasks.board import TaskParams
from rhizod.work.tasks.changes import TaskChange
from rhizod.work.tasks.index import TaskIndex
from rhizod.work.tasks.records import Priority, TaskId
from rhizod.work.tasks.views import Task

Line = Annotated[str, Field(max_length=1000)]
Target = Annotated[
    Who,
    Field(
        max_length=200,
        description="A name or `@TAG`: it goes to such a session. Anyone may still claim it.",
    ),
]
Dependencies = Annotated[list[TaskId], Field(max_length=200)]


class CreateTaskParams(Params):
    id: TaskId
    title: Line = ""
    spec: str = ""
    deliverable: Line = ""
    target: Target = ""
    depends_on: Dependencies = []
    priority: Priority = DEFAULT_PRIORITY
    no_commit: bool = Field(False, description="Its outcome is text, such as a plan or an answer.")


@shared_method("task.create")
async def create(holder: Holder, params: CreateTaskParams) -> Task:
    """Add a task. It is blocked until all that it depends on are completed."""
    daemon, project, creator = holder.daemon, await holder.project(), await holder.identify()
    project.check_size(params.spec, "spec")
    target, depends_on = targets.checked(daemon, project, params.target), _unique(params.depends_on)
    person_on = person_of(holder, project)

    async def decide(this: TaskChange) -> None:
        created = events.Created(
            by=creator.name,
            title=params.title,
            deliverable=params.deliverable,
            target=target,
            depends_on=depends_on,
            round=this.round_to_join,
            by_session=bool(holder.session),
            person_on=person_on,
            priority=params.priority,
            no_commit=params.no_commit,
        )
        this.apply(created)
        _require_usable(this.index, depends_on)
        _require_no_cycle(this.index, params.id, depends_on)
        if params.spec:
            storage.write_spec(this.transaction, this.task, params.spec)

    task = await changes.change(
        daemon, project, params.id, decide, request_id=params.request_id, creates=True
    )
    await _warn_if_outside_repositories(holder)
    return task.model_copy(update={"spec": params.spec})


async def _warn_if_outside_repositories(holder: Holder) -> None:
    """Tell a person who is in the wrong folder that no repository's team will see their tasks."""
    if not isinstance(holder, Caller) or holder.repository or holder.settings.project:
        return
    if person.is_person(holder):
        await holder.warn(
            "This folder is in no git repository, so you are working in the project "
            f"'{holder.project_name}'. To give a task to a repository's agents, create it there."
        )


class EditTaskParams(TaskParams):
    title: Line | None = None
    spec: str | None = None
    deliverable: Line | None = None
    target: Target | None = None
    depends_on: Dependencies | None = Field(None, description="In place of those that it had.")
    priority: Priority | None = None
    no_commit: bool | None = None


@shared_method("task.edit")
async def edit(holder: Holder, params: EditTaskParams) -> Task:
    """Change the given fields of an open task. A session that holds it is told."""
    daemon, project, editor = holder.daemon, await holder.project(), await holder.identify()
    fields = params.model_dump(exclude={"request_id", "id", "spec"}, exclude_none=True)
    if not fields and params.spec is None:
        hint = "Give a title, spec, deliverable, target, priority or dependencies."
        raise Invalid("invalid_params", "There is nothing to change.", hint)
    project.check_size(params.spec or "", "spec")
    if params.target is not None:
        fields["target"] = targets.checked(daemon, project, params.target)
    if params.depends_on is not None:
        fields["depends_on"] = _unique(params.depends_on)
    person_on = person_of(holder, project)

    async def decide(this: TaskChange) -> None:
        state.require_phase(this.task, state.OPEN)
        added = [need for need in params.depends_on or () if need not in this.task.depends_on]
        _require_no_cycle(this.index, params.id, added)
        _require_usable(this.index, added)
        changes_spec = params.spec is not None and (
            params.spec != (await storage.read_spec(this.transaction, params.id)).text
        )
        blockers = this.index.unfinished(added)
        this.apply(events.Edited(editor.name, fields, changes_spec, blockers, person_on))
        if changes_spec:
            storage.write_spec(this.transaction, this.task, params.spec or "")

    return await changes.command(holder, params, decide)


@shared_method("task.cancel")
async def cancel(holder: Holder, params: TaskParams) -> Task:
    """Close a task undone. Its holder is told to stop, and its dependants stay blocked."""
    agent = await holder.identify()

    async def decide(this: TaskChange) -> None:
        this.apply(events.Cancelled(agent.name))

    task = await changes.command(holder, params, decide)
    if task.landing:
        await holder.warn(
            f"Its work is still on its way, and completes the task if it lands. To withdraw it: "
            f"`rhizoctl land cancel {task.landing}`"
        )
    return task


class ReopenTaskParams(TaskParams):
    note: str = Field("", max_length=4000, description="What its next holder should do or know.")


@shared_method("task.reopen")
async def reopen(holder: Holder, params: ReopenTaskParams) -> Task:
    """Give a stalled, cancelled or completed task a fresh start, so that it is dispatched."""
    project, agent = await holder.project(), await holder.identify()
    person_on, note = person_of(holder, project), params.note.strip()

    async def decide(this: TaskChange) -> None:
        _require_no_cycle(this.index, params.id, this.task.depends_on)
        this.apply(
            events.Reopened(agent.name, note, this.round_to_join, person_on, project.member.daemon)
        )

    return await changes.command(holder, params, decide)


def person_of(holder: Holder, project: Project) -> str | None:
    """This daemon's id, if the caller is the person."""
    is_person = isinstance(holder, Caller) and person.is_person(holder)
    return project.member.daemon if is_person else None


def _unique(ids: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(ids))


def _require_usable(index: TaskIndex, dependencies: Sequence[str]) -> None:
    for need in dependencies:
        if need not in index.tasks:
            raise state.unknown_task(need)
        if index.tasks[need].phase == "cancelled":
            hint = f"Leave it out, or run `rhizoctl task reopen {need}`."
            raise Refused("task_cancelled", f"Task '{need}' was cancelled.", hint)


def _require_no_cycle(index: TaskIndex, task_id: str, dependencies: Sequence[str]) -> None:
    """Refuse if one of `dependencies` waits for the task, directly or through other open tasks."""
    # The search goes through dependants, of which a new task has none.
    waits_for, pending = {task_id: ""}, [task_id]
    while pending:
        if (found := pending.pop()) in dependencies:
            path = [task_id, found]
            while found := waits_for[found]:
                path.append(found)
            message = f"Cycle detected: {' -> '.join(path)}."
            raise Invalid("bad_graph", message, "Remove one of those dependencies.")
        unseen = [each for each in index.dependants(found) if each not in waits_for]
        waits_for |= dict.fromkeys(unseen, found)
        pending += unseen
