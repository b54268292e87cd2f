"""The tasks of a period, with what each has cost, as `report` shows them."""

from collections.abc import Collection

import trio
from pydantic import Field

from rhizod.base.names import Who
from rhizod.base.rpc.registry import Model
from rhizod.core.store.slices import slices
from rhizod.work.tasks.readiness import Stage
from rhizod.work.tasks.records import StoredTask
from rhizod.work.tasks.snapshot import Snapshot


class ReportedTask(Model):
    id: str
    title: str
    stage: Stage
    agents: list[Who] = Field(description="Who has held it, in order.")
    seconds: float = Field(description="The working time of all its attempts.")
    tokens: int | None = Field(description="Null if no harness gave any.")
    uncounted: list[str] = Field(description="The harnesses or agents that gave no tokens.")
    attempts: int
    commit: str = Field(description="As in `task.get`.")
    landed: bool
    result: str = Field(description="The start of its result. `task.get` has all of it.")
    result_length: int


async def tasks_since(
    snapshot: Snapshot, since: float, with_landings: Collection[str | None]
) -> list[ReportedTask]:
    """Return the tasks that were worked on or closed after `since`, or are under way or stuck.

    Closed ones come first, in the order in which they were closed.
    """
    index, found = snapshot.index, []
    stuck = {each for lost in index.lost_dependencies() for each in index.dependants(lost)}
    for some in slices(list(index.tasks.values())):
        await trio.lowlevel.checkpoint()
        for task in some:
            is_wanted = task.id in with_landings or _was_active(task, since)
            if is_wanted or task.id in stuck or task.id in index.groups["active"]:
                situation = snapshot.situation(task)
                stage = situation.stage(snapshot.workers)
                is_stuck = stage == "stalled" or (stage == "blocked" and task.id in stuck)
                if is_wanted or is_stuck or situation.task.is_under_way:
                    order = task.is_open, task.created_at if task.is_open else _closed_at(task)
                    found.append((order, _reported(situation.task, stage, snapshot.now)))
    return [task for _, task in sorted(found, key=lambda each: each[0])]


def _was_active(task: StoredTask, since: float) -> bool:
    if not task.is_open:
        return not task.was_done_before and _closed_at(task) >= since
    return any((each.ended_at or 0) >= since for each in task.attempts)


def _closed_at(task: StoredTask) -> float:
    return task.closed_at or task.changed_at


def _reported(task: StoredTask, stage: Stage, now: float) -> ReportedTask:
    cost = task.cost(now)
    return ReportedTask(
        id=task.id,
        title=task.title,
        stage=stage,
        agents=[each.agent for each in task.attempts],
        seconds=round(cost.seconds, 3),
        tokens=cost.tokens,
        uncounted=list(cost.uncounted),
        attempts=cost.attempts,
        commit=task.commit,
        landed=task.landed,
        result="" if task.is_result_outdated else task.result_excerpt,
        result_length=0 if task.is_result_outdated else task.result_length,
    )
