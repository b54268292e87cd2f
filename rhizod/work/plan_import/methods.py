"""`task.import`, and `task.plan`, which reads an imported plan."""

import secrets
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio
from pydantic import Field

from rhizod.base import disk, git
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.base.rpc.registry import Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import home_call, shared_method
from rhizod.work.plan_import import identity, views, writer
from rhizod.work.plan_import.comparison import Comparison, Difference
from rhizod.work.plan_import.identity import StoredPlan
from rhizod.work.plan_import.steps import Importer
from rhizod.work.plan_import.views import ImportedTask
from rhizod.work.plans.plan import Plan
from rhizod.work.plans.reader import read_plan
from rhizod.work.tasks import board
from rhizod.work.tasks.board import TaskParams
from rhizod.work.tasks.creator_methods import person_of
from rhizod.work.tasks.records import StoredTask
from rhizod.work.tasks.storage import Replica, StoredText


class ImportPlanParams(Params):
    path: str = Field(
        "",
        max_length=4096,
        pattern=r"^[^\x00]*$",
        description="The plan's file, which is never changed.",
    )
    text: str | None = Field(None, description="The plan. Without it, `path` is read.")
    fine: bool = Field(False, description="One task for each outermost box, not for each section.")
    prefix: str = Field("", pattern=r"^[A-Za-z0-9_.:+/=-]*$", max_length=40)
    dry_run: bool = False


@method("task.import", waits=True)
async def import_plan(caller: Caller, params: ImportPlanParams) -> list[ImportedTask]:
    """Make tasks of a plan, all or none. Importing it again updates those that have not begun.

    It reads Markdown checklists, and the JSON of task-master, beads and `gh issue list`. The
    result has specs only if they take under 2 MiB together.
    """
    project, text, source = await caller.project(), params.text, ""
    if params.path:
        path = (caller.cwd or Path("/")) / params.path
        root = caller.repository.worktree if caller.repository else None
        source = await disk.read(path.parent, _name_of, path, root)
        if text is None:
            text = await disk.read(path.parent, _read, path, project.settings.max_body_bytes)
    if text is None:
        raise Invalid("invalid_params", "There is no plan to import.", "Give a path, or text.")
    project.check_size(text, "plan")
    return await _import(caller, params.model_copy(update={"path": source, "text": text}))


def _name_of(path: Path, worktree: Path | None) -> str:
    """A plan's file as every worktree of its repository knows it, or else its whole path."""
    path = path.parent.resolve() / path.name
    is_inside = worktree and path.is_relative_to(worktree)
    return git.readable(str(path.relative_to(worktree) if worktree and is_inside else path))


def _read(path: Path, limit: int) -> str:
    if not path.is_file():
        raise Invalid("bad_plan", f"There is no file {path}.", "Check the path.")
    if path.stat().st_size > limit:
        message = f"{path} has more than the limit of {limit} bytes."
        raise Refused("too_large", message, "Split the plan, or raise max_body_bytes.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        message = f"{path} is not UTF-8 text (at byte {error.start})."
        raise Invalid("bad_plan", message, "Save it as UTF-8.") from None


@home_call("task.import", waits=True)
async def _import(holder: Holder, params: ImportPlanParams) -> list[ImportedTask]:
    daemon, project, text = holder.daemon, await holder.project(), params.text or ""
    project.check_size(text, "plan")
    by = Importer(
        name=(await holder.identify()).name,
        is_session=bool(holder.session),
        person_on=person_of(holder, project) if params.path else None,  # an agent may fill a pipe
        daemon=project.member.daemon,
    )
    plan = await trio.to_thread.run_sync(partial(read_plan, text, fine=params.fine))
    while True:
        replica = await writer.finish(daemon, project)
        comparison = await _comparison(holder, replica, plan, params)
        found = await trio.to_thread.run_sync(comparison.difference)
        if params.dry_run:
            break
        with suppress(writer.BoardChanged):
            await _write(holder, by, comparison, found, text)
            break
    for note in (*plan.notes, *found.notes):
        await holder.warn(note)
    return await views.tasks_after(holder, by, comparison, found, is_dry_run=params.dry_run)


async def _comparison(
    holder: Holder, replica: Replica, plan: Plan, params: ImportPlanParams
) -> Comparison:
    prefix, records = params.prefix.lower(), board.records_of(await holder.project())
    new = StoredPlan(
        id=secrets.token_hex(6),
        format=plan.format,
        source=params.path,
        title=plan.title,
        prefix=f"{prefix}-" if prefix[-1:].isalnum() else prefix,
        is_fine=params.fine,
        text_digest=await trio.to_thread.run_sync(identity.digest, params.text),
    )
    tasks, known = dict(replica.index.tasks), await records.all(StoredPlan, "plan")
    if not (
        before := await trio.to_thread.run_sync(identity.earlier_plan, new, plan, known, tasks)
    ):
        if any(each.text_digest == new.text_digest for each in known):
            await holder.warn("The board already has this plan's tasks, under another --prefix.")
        return Comparison(plan, new, None, tasks, [])
    same = new.model_copy(update={"id": before.id, "source": new.source or before.source})
    removed = await records.all(StoredTask, "removed", before.id)
    return Comparison(plan, same, before, tasks, removed, is_whole_file=bool(new.source))


async def _write(
    holder: Holder, by: Importer, comparison: Comparison, found: Difference, text: str
) -> None:
    new_ids = {task_id for task_id, outcome in found.outcomes.items() if outcome == "created"}
    old_ids = comparison.board.keys() & found.outcomes.keys()
    steps = [step for step in found.steps if step.id in new_ids or step.id in old_ids]

    def is_still_valid(replica: Replica) -> bool:
        ids = replica.index.tasks.keys()
        return ids.isdisjoint(new_ids) and old_ids <= ids

    # An issue's text is stored only as its task's spec, without its hidden markup.
    text = "" if comparison.stored.format == "issues" else text
    project = await holder.project()
    await writer.write(holder.daemon, project, by, comparison.stored, text, steps, is_still_valid)


@shared_method("task.plan")
async def whole_plan(holder: Holder, params: TaskParams) -> str:
    """The whole text of the plan from which a task was imported, as it was last imported."""
    project = await holder.project()
    task = (await board.fetch(holder.daemon, project, params.id)).task
    records = board.records_of(project, holder.warn)
    stored = await records.get(StoredText, "plan_text", task.origin.plan) if task.origin else None
    if not (stored and stored.text):
        hint = f"`rhizoctl task get {task.id}` shows all that there is."
        raise Refused("no_plan", f"Task '{task.id}' is not part of a plan.", hint)
    return stored.text
