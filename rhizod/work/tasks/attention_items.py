"""The tasks that cannot go on by themselves, as items for the person."""

from rhizod.core.agents.attention import Item, lists_items
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.tasks import board


@lists_items
async def stuck_tasks(daemon: Daemon, project: Project) -> list[Item]:
    snapshot = await board.snapshot(daemon, project, with_workers=True)
    return [
        Item(
            project,
            "stalled",
            f"{each.task.id} {each.task.round} {each.task.last_attempt_number} {each.text}",
            each.task.worker or None,
            str(each),
            each.since,
        )
        for each in snapshot.problems()
    ]
