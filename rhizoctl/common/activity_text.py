"""Sessions, and what they said and did, as text."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from rhizoctl.common.text import duration, printable


def describe(item: Mapping[str, Any], margin: str = "") -> str:
    """Format one item of a session's activity.

    Lines after the first are indented further, so that no text can pass for another item.
    """
    indent = "\n" + " " * (len(margin) + 2)
    return f"{margin}[{item['kind']}] {indent.join(printable(item['text']).splitlines())}"


def dated(item: Mapping[str, Any], format: str) -> str:
    """Format an item like `describe`, with its local time in front."""
    moment = datetime.fromisoformat(item["at"]).astimezone() if item["at"] else None
    stamp = f"{moment:{format}}" if moment else " " * len(f"{datetime.now():{format}}")
    return describe(item, f"{stamp} ")


def cells(row: Mapping[str, Any]) -> dict[str, str]:
    """Return a session's table row, as a mapping from heading to text."""
    last = row["last_activity_at"] and datetime.fromisoformat(row["last_activity_at"])
    age = last and f"{duration(max((datetime.now(UTC) - last).total_seconds(), 0))} ago"
    return {
        "NAME": f"{row['name']}@{row['host']}"
        if row["name"] and row["host"]
        else row["name"] or "",
        "STATUS": f"{row['status']}, private" if row["private"] else row["status"],
        "ACTIVE": "now" if row["busy"] else age or "",
        "PROJECT": row["project"],
        "BRANCH": row["branch"],
        "SESSION": row["session"],
        "WORKTREE": row["worktree"],
        "TITLE": row["title"],
    }
