"""Shared by `now`, `top`, `who` and `inbox`: text for agents and for items that need the person."""

import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from rhizoctl.cli.colour import Span
from rhizoctl.cli.events import clock
from rhizoctl.cli.tables import wrap
from rhizoctl.common.text import duration, one_line, printable

Fields = dict[str, Any]

STAGES = (
    "stalled",
    "in_review",
    "landing",
    "working",
    "offered",
    "ready",
    "blocked",
    "completed",
    "cancelled",
)
"""A task's stages, in order of their claim on the person's attention."""


def age(moment: str) -> str:
    return duration(max(time.time() - datetime.fromisoformat(moment).timestamp(), 0))


def condition(agent: Fields) -> str:
    until = agent.get("until")
    return f"limited until {clock(until * 1000)}" if until else str(agent["condition"])


def activity(row: Fields) -> str:
    """Describe what an agent in the roster is doing, beyond what its condition already says."""
    paused, word = ", ".join(row["paused_with"]), row["state"].lower()
    word = "" if word in ("idle", "busy", "offline") else word
    if word.startswith("busy ("):
        word = f"task {word.removeprefix('busy (').removesuffix(')')}"
    return "; ".join(
        filter(None, [paused and f"wakes paused with {paused}", word, row["activity"]])
    )


def doing(agent: Fields) -> str:
    """Describe what an agent of `overview.now` is doing: its tool, or else what it said last."""
    if agent["until"]:
        return f"until {clock(agent['until'] * 1000)}"
    if tool := agent["tool"]:
        return f"{age(tool['since'])} in {one_line(tool['name'])}"
    return one_line(agent["last"])


def time_at_task(agent: Fields) -> str:
    return age(agent["task_since"]) if agent["task_since"] else ""


def rounded(count: int) -> str:
    """Return a count as 950, 9.5k, 95k or 1.2M."""
    for unit, size in (("B", 10**9), ("M", 10**6), ("k", 1000)):
        if count >= size * 0.9995:
            return f"{count / size:.{1 if count < size * 9.95 else 0}f}{unit}"
    return str(count)


def stage_counts(counts: Mapping[str, int], room: int | None) -> str:
    """Describe a board, as in "5/49 done, 1 stalled, 3 working", as far as there is room."""
    total = sum(counts.values()) - counts.get("cancelled", 0)
    parts = [f"{counts.get('completed', 0)}/{total} done"] if total else []
    for stage in (stage for stage in STAGES if stage != "completed" and counts.get(stage)):
        parts.append(f"{counts[stage]} {stage.replace('_', ' ')}")
    shorter = (", ".join([*parts[:count], "…"]) for count in range(len(parts) - 1, 0, -1))
    whole = ", ".join(parts)
    return next((text for text in (whole, *shorter) if not room or len(text) <= room), whole)


def by_urgency(needs: list[Fields]) -> list[Fields]:
    """Put mail after the items that hold work up, so that no amount of it hides them."""
    return sorted(needs, key=lambda need: need["kind"] == "mail")


def quoted(text: str, width: int | None, *, is_prose: bool = False) -> list[list[Span]]:
    """Return another's text as lines wrapped to `width`, each behind a bar.

    The bar keeps any line of that text from passing for Rhizo's own output. Only prose is broken
    at spaces, since a command must be shown with every space that it has.
    """
    lines = printable(text).expandtabs().split("\n")
    if width and is_prose:
        lines = [row for line in lines for row in wrap(line, max(width - 4, 10))]
    elif width:
        from rich.cells import chop_cells

        lines = [row for line in lines for row in chop_cells(line, max(width - 4, 10)) or [""]]
    return [[("  │ ", "dim"), line] for line in lines]


_WAYS_TO_ANSWER = {
    "permission": "--allow|--deny",
    "review": "--allow|--deny",
    "mail": "TEXT|--dismiss",
    "broken": "--allow",  # accepts the repair that the item offers
}


def how_to_answer(need: Fields) -> str:
    if not need["answerable"]:
        is_dialog = need["kind"] in ("permission", "question")
        return f"{need['id']}, answer in its window" if is_dialog else str(need["id"])
    if (need["kind"], need["agent"]) == ("mail", "rhizo"):  # a notice, whose sender reads no reply
        return f"rhizoctl answer {need['id']} --dismiss"
    return f"rhizoctl answer {need['id']} {_WAYS_TO_ANSWER.get(need['kind'], 'TEXT')}"


def queue_state(queue: Fields) -> str:
    """Describe a merge queue: its depth, and what the gate is checking and for how long."""
    counts = [f"{queue['depth']} queued", queue["in_review"] and f"{queue['in_review']} in review"]
    parts = [", ".join(filter(None, counts)), queue["is_red"] and f"{queue['branch']} is red"]
    if run := queue["checking"]:
        what = run["changes"] or f"{queue['branch']} alone"
        seconds = run["usual_seconds"] or 0
        usual = f" of about {duration(seconds)}" if seconds >= 1 else ""
        parts.append(f"checking {what} for {age(run['since'])}{usual}")
    return "; ".join(filter(None, parts))


def title(landing: Fields) -> str:
    """Return a landing's subject on one line, after its task if it has one."""
    return one_line(
        f"[{landing['task']}] {landing['subject']}" if landing["task"] else landing["subject"]
    )
