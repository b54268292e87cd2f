"""Desktop notifications. Text travels as arguments, and never as script or markup."""

import html
import subprocess
import sys

from rhizoctl.text import one_line

LONGEST = 140
_APPLESCRIPT = [
    "on run argv",
    "display notification (item 2 of argv) with title (item 1 of argv)",
    "end run",
]


def notify(title: str, text: str) -> bool:
    """Show a banner. Returns whether the system took it."""
    title, text = one_line(title), one_line(text[: 10 * LONGEST])[:LONGEST]
    if sys.platform == "darwin":
        command = ["osascript", *(word for line in _APPLESCRIPT for word in ("-e", line))]
    else:
        # notify-send reads backslash escapes in the text, and servers read markup.
        command, text = ["notify-send"], html.escape(text, quote=False).replace("\\", "\\\\")
    try:
        ran = subprocess.run([*command, "--", title, text], capture_output=True, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return ran.returncode == 0
