"""A task's history as text, for `task get` and `land diff`."""

import time
from typing import Any


def line(entry: dict[str, Any]) -> str:
    """Format one entry. Its further lines are indented, so that none can pass for an entry."""
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry["at"]))
    heading = f"  {when}  {entry['kind']}" + (f" ({entry['agent']})" if entry["agent"] else "")
    text = "\n      ".join(entry["text"].splitlines())
    return f"{heading}: {text}" if text else heading
