"""Shared by `now`, `top`, `who` and `inbox`: text for agents and for items that need the person."""

import time
from datetime import datetime
from typing import Any

from rhizoctl.cli.colour import Span
from rhizoctl.cli.events import clock
from rhizoctl.common.text import duration, one_line, printable

Fields = dict[str, Any]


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


def quoted(text: str, width: int | None) -> list[list[Span]]:
    """Return another's text as lines wrapped to `width`, each behind a bar.

    The bar keeps any line of that text from passing for Rhizo's own output.
    """
    lines = printable(text).expandtabs().split("\n")
    if width:
        from rich.cells import chop_cells

        lines = [row for line in lines for row in chop_cells(line, max(width - 4, 10)) or [""]]
    return [[("  │ ", "dim"), line] for line in lines]


def how_to_answer(need: Fields) -> str:
    if not need["answerable"]:
        is_dialog = need["kind"] in ("permission", "question")
        return f"{need['id']}, answer in its window" if is_dialog else str(need["id"])
    verdict = "--allow|--deny" if need["kind"] in ("permission", "review") else "TEXT"
    ways = f"{verdict}|--dismiss" if need["kind"] == "mail" else verdict
    return f"rhizoctl answer {need['id']} {ways}"


def queue_state(queue: Fields) -> str:
    """Describe a merge queue: its depth, and what the gate is checking and for how long."""
    counts = [f"{queue['depth']} queued", queue["in_review"] and f"{queue['in_review']} in review"]
    parts = [", ".join(filter(None, counts)), queue["is_red"] and f"{queue['branch']} is red"]
    if run := queue["checking"]:
        what = run["changes"] or f"{queue['branch']} alone"
        usual = f" of about {duration(run['usual_seconds'])}" if run["usual_seconds"] else ""
        parts.append(f"checking {what} for {age(run['since'])}{usual}")
    return "; ".join(filter(None, parts))


def title(landing: Fields) -> str:
    """Return a landing's subject on one line, after its task if it has one."""
    return one_line(
        f"[{landing['task']}] {landing['subject']}" if landing["task"] else landing["subject"]
    )
