"""What needs the person, as `report` shows it: each item with the tasks that it holds up."""

from collections.abc import Iterable

import trio
from pydantic import Field

from rhizod.app.overview.now import AttentionItem
from rhizod.bus.mail.message import SYSTEM
from rhizod.core.agents.attention import Item
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.slices import SLICE
from rhizod.work.landing import attention_items
from rhizod.work.tasks.index import TaskIndex
from rhizod.work.tasks.snapshot import Snapshot


class ReportedNeed(AttentionItem):
    task: str | None = Field(description="The task that it holds up.")
    behind: int = Field(0, description="How many tasks wait for that one, directly or not.")

    @classmethod
    def about(cls, item: Item, task: str | None) -> "ReportedNeed":
        return cls(**dict(AttentionItem.of(item)), task=task)


def is_wanted(item: Item) -> bool:
    """Whether the report lists an item. Rhizo's own mail only tells of what has happened."""
    return (item.kind, item.agent) != ("mail", SYSTEM)


def is_for_guests(item: Item) -> bool:
    """Whether a guest is shown an item of its home's. A review may also be the person's mail."""
    return item.kind == "stalled" or (item.kind == "review" and not item.dismiss)


def with_their_tasks(daemon: Daemon, snapshot: Snapshot, items: list[Item]) -> list[ReportedNeed]:
    """Pair each item with its task, if it has one. What is broken is first, and mail is last."""
    stuck = {str(problem): problem.task.id for problem in snapshot.problems()}
    held = {lease.holder: task_id for task_id, lease in snapshot.leases.items()}

    def task_of(item: Item) -> str | None:
        if landing := attention_items.landing_of(daemon, item):
            return landing.task
        if item.kind == "stalled" and item.text in stuck:
            return stuck[item.text]
        return held.get(item.agent) if item.agent and item.kind != "mail" else None

    wanted = list(filter(is_wanted, items))
    wanted.sort(key=lambda each: (each.kind != "broken", each.kind == "mail", each.since))
    return [ReportedNeed.about(each, task_of(each)) for each in wanted]


async def ranked(index: TaskIndex, needs: Iterable[ReportedNeed]) -> list[ReportedNeed]:
    """Count the tasks behind each need, and put first what holds up the most.

    What is broken goes before all else, since a red branch holds up every landing.
    """
    counted = [
        each.model_copy(update={"behind": await count_behind(index, each.task)})
        if each.task
        else each
        for each in needs
    ]
    return sorted(counted, key=lambda each: (each.kind != "broken", -each.behind, not each.task))


async def count_behind(index: TaskIndex, task_id: str) -> int:
    found, seen = [task_id], {task_id}
    for number, each in enumerate(found):  # which grows as the loop goes
        if not number % SLICE:
            await trio.lowlevel.checkpoint()
        dependants = [other for other in index.dependants(each) if other not in seen]
        found += dependants
        seen.update(dependants)
    return len(found) - 1
