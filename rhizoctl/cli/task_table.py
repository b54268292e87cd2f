"""The table of `task list`."""

from typing import Any

from rhizoctl.cli import output

COLUMNS = ("id", "stage", "owner", "depends_on", "title", "progress")


def of(tasks: list[dict[str, Any]]) -> str:
    shown = (t | {"progress": f"Stalled: {t['stalled']}"} if t["stalled"] else t for t in tasks)
    rows = [[task[column] for column in COLUMNS] for task in shown]
    return output.table([c.upper() for c in COLUMNS], rows, "No tasks found.")
