"""Desktop notifications."""

import subprocess

from rhizoctl.common import platforms
from rhizoctl.common.text import one_line

LONGEST = 140


def notify(title: str, text: str) -> bool:
    """Show a desktop notification, and return whether the system accepted it."""
    title, text = one_line(title), one_line(text[: 10 * LONGEST])[:LONGEST]
    command = platforms.current.notification(title, text)
    try:
        ran = subprocess.run(command, capture_output=True, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return ran.returncode == 0
