"""What a task's dependencies have produced."""

from pydantic import Field

from rhizoctl.common.text import first_bytes
from rhizod.base.rpc.registry import Model
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.work.tasks import board, storage
from rhizod.work.tasks.board import TaskParams
from rhizod.work.tasks.records import StoredTask

MOST_DEPENDENCIES = 200
RESULTS_BYTES = 12_000
"""Shared among the results of one task's dependencies."""
RESULT_BYTES = 4000


class CompletedDependency(Model):
    task: StoredTask
    result: str = Field(description="Its beginning, if it is long.")


@home_call("task.dependencies")
async def completed_dependencies(holder: Holder, params: TaskParams) -> list[CompletedDependency]:
    project = await holder.project()
    tasks = (await board.current(holder.daemon, project)).index.tasks
    ids = tasks[params.id].depends_on[-MOST_DEPENDENCIES:] if params.id in tasks else ()
    done = [tasks[each] for each in ids if each in tasks and tasks[each].phase == "completed"]
    with_result = sum(bool(task.result_length) for task in done)
    room, found = min(RESULTS_BYTES // max(with_result, 1), RESULT_BYTES), []
    for task in done:
        result = task.result_excerpt
        if len(result) < min(task.result_length, room):
            result = await storage.read_result(board.records_of(project), task)
        found.append(CompletedDependency(task=task, result=first_bytes(result, room)))
    return found
