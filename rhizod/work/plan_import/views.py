"""The tasks of an import, as its caller sees them."""

from collections.abc import Sequence

import trio
from pydantic import Field

from rhizod.core.config.settings import MIB
from rhizod.core.sharing.holder import Holder
from rhizod.core.store.slices import slices
from rhizod.work.plan_import.comparison import Comparison, Difference, Outcome
from rhizod.work.plan_import.steps import Importer, events_for
from rhizod.work.tasks import board, state
from rhizod.work.tasks.readiness import Situation
from rhizod.work.tasks.records import StoredTask
from rhizod.work.tasks.views import Task

SPECS_RETURNED = 2 * MIB


class ImportedTask(Task):
    outcome: Outcome = Field(
        description="`kept` is a task that has begun or was edited by hand, so that it does not "
        "follow a change in the plan. `withdrawn` is one that is no longer in the plan."
    )


async def tasks_after(
    holder: Holder, by: Importer, comparison: Comparison, found: Difference, *, is_dry_run: bool
) -> list[ImportedTask]:
    """The plan's tasks as the import leaves them. For a dry run, that is worked out here."""
    snapshot = await board.snapshot(holder.daemon, await holder.project(), with_workers=True)
    removed, after = {task.id: task for task in comparison.removed}, dict[str, StoredTask]()
    has_specs = sum(len(step.spec) for step in found.steps) <= SPECS_RETURNED
    shown: list[ImportedTask] = []

    def blockers(ids: Sequence[str]) -> list[str]:
        tasks = ((each, after.get(each) or snapshot.index.tasks.get(each)) for each in ids)
        return [each for each, task in tasks if task and task.phase != "completed"]

    for some in slices(found.steps):
        for step in some:
            stored, outcome = snapshot.index.tasks.get(step.id), found.outcomes[step.id]
            task = snapshot.situation(stored).task if stored else removed.get(step.id)
            task = task or StoredTask(id=step.id)
            for event in events_for(step, task, by, 0) if is_dry_run else ():
                task, _ = state.step(task, event, snapshot.now)
            after[step.id] = task
            situation = Situation(task, blockers(task.depends_on), snapshot.most_dispatches)
            view = Task.of(situation, snapshot.leases.get(step.id), snapshot.workers)
            spec = step.spec if has_specs and outcome != "kept" else ""
            shown.append(
                ImportedTask.model_validate(vars(view) | {"spec": spec, "outcome": outcome})
            )
        await trio.lowlevel.checkpoint()
    return shown
