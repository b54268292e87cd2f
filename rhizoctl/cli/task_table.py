"""The table of `task list`, and the words for a task that `top` shares with it."""

from collections import Counter

from rhizoctl.cli import output, overview, tables
from rhizoctl.cli.colour import StyledText
from rhizoctl.cli.overview import Fields
from rhizoctl.common.priorities import DEFAULT_PRIORITY
from rhizoctl.common.text import one_line

COLUMNS = ("id", "stage", "owner", "depends_on", "title", "progress", "priority")
HEADINGS = ("ID", "STAGE", "TITLE")


def of(tasks: list[Fields]) -> str:
    """Return the table. A pipe gets every column whole, with the tasks in the order given."""
    if tasks and (width := tables.terminal_width()):
        return _for_terminal(tasks, width)
    shown = (t | {"progress": f"Stalled: {t['stalled']}"} if t["stalled"] else t for t in tasks)
    rows = [[task[column] for column in COLUMNS] for task in shown]
    return output.table([c.upper() for c in COLUMNS], rows, "No tasks found.")


def _for_terminal(tasks: list[Fields], width: int) -> str:
    """Return one line for each task. A long list scrolls, so what needs the person comes last."""
    ordered = sorted(tasks, key=lambda task: -overview.STAGES.index(task["stage"]))
    rows = [[task["id"], stage(task), one_line(summary(task))] for task in ordered]
    lines = tables.one_line_each(HEADINGS, rows, width, cut=["TITLE"])
    counts = overview.stage_counts(Counter(task["stage"] for task in tasks), width)
    return StyledText.of_lines([*lines, [(counts, "bold")]])


def urgency(task: Fields) -> tuple[int, int]:
    """A key that sorts those tasks first that have most need of the person."""
    return overview.STAGES.index(task["stage"]), task["priority"]


def stage(task: Fields) -> str:
    """Return a task's stage, and its priority if that is unusual and still matters."""
    matters = task["priority"] != DEFAULT_PRIORITY and task["stage"] not in (
        "completed",
        "cancelled",
    )
    return f"{task['stage']} P{task['priority']}" if matters else str(task["stage"])


def summary(task: Fields) -> str:
    """Return a task's title, after what holds it up, or else who has it and how far it has come."""
    note = task["owner"]
    if task["stalled"]:
        note = task["stalled"]
    elif task["stage"] == "blocked":
        first, *others = task["blocked_by"]
        note = f"after {first} +{len(others)}" if others else f"after {first}"
    elif task["stage"] == "ready" and task["target"]:
        note = f"for {task['target']}"
    elif task["stage"] == "working" and task["progress"]:
        note = f"{task['owner']}: {task['progress']}"
    return f"[{note}] {task['title']}" if note else str(task["title"])
