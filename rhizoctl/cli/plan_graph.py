"""The tasks of an imported plan and their dependencies, as `task import` shows them."""

from collections import Counter
from typing import Any

from rhizoctl.cli import output, tables
from rhizoctl.common.priorities import DEFAULT_PRIORITY

HEADINGS = ("ID", "STAGE", "AFTER", "TITLE")
DEPENDENCIES_SHOWN = 2


def of(tasks: list[dict[str, Any]], *, is_dry_run: bool) -> str:
    outcomes = Counter(task["outcome"] for task in tasks)
    rows = [_row(task, marks_outcome=set(outcomes) != {"created"}) for task in tasks]
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    stages = Counter(task["stage"] for task in tasks)
    summary = (
        f"{'WOULD IMPORT' if is_dry_run else 'IMPORTED'} {len(tasks)} "
        f"{'task' if len(tasks) == 1 else 'tasks'}: {counts} "
        f"({stages['ready']} ready, {stages['completed']} completed)"
    )
    return f"{output.table(HEADINGS, rows, cut=('TITLE',))}\n{summary}"


def _row(task: dict[str, Any], *, marks_outcome: bool) -> list[str]:
    needs = task["depends_on"].split(",")
    if len(needs) > DEPENDENCIES_SHOWN and tables.terminal_width():
        needs = [*needs[:DEPENDENCIES_SHOWN], f"+{len(needs) - DEPENDENCIES_SHOWN}"]
    marks = [
        f"({task['outcome']})" if marks_outcome and task["outcome"] != "unchanged" else "",
        f"P{task['priority']}" if task["priority"] != DEFAULT_PRIORITY else "",
    ]
    title = " ".join(filter(None, [*marks, task["title"]]))
    return [task["id"], task["stage"], ", ".join(needs), title]
