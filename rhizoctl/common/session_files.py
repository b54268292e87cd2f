"""The files through which a harness session's hooks and the daemon signal to each other."""

# `rhizo-hook` imports this, and starts faster without pathlib.
# ruff: noqa: PTH103, PTH118
import os
import time

from rhizoctl.common.home import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SESSION_FIELDS = ("session_id", "parentAgentId", "sessionId", "conversation_id", "conversationId")


def bell_file(home: Home, session: str) -> str:
    """Return the path of the file that wakes a Claude Code session when written, creating it."""
    folder = os.path.join(home.run, "bells")
    os.makedirs(folder, mode=0o700, exist_ok=True)
    bell = os.path.join(folder, "claude-" + session.replace("/", "-"))
    os.close(os.open(bell, os.O_RDONLY | os.O_CREAT, 0o600))
    return bell


def missed_checks_file(home: Home, session: str) -> str:
    """Return the path of the file that lists when a session's tool calls went unchecked."""
    return os.path.join(home.run, "missed", session.replace("/", "-"))


def note_missed_check(home: Home, fields: "dict[str, Any]", event: str = "") -> None:
    """Record the time for the daemon, if a hook that got no answer was to check a tool call."""
    try:
        name = str(event or fields.get("hook_event_name")).lower()
        session = next(filter(None, map(fields.get, _SESSION_FIELDS)), None)
        if session and "tool" in name and name.startswith(("pre", "before")):
            home.prepare()
            file = missed_checks_file(home, str(session))
            os.makedirs(os.path.dirname(file), exist_ok=True)  # noqa: PTH120
            with open(file, "a") as times:  # noqa: PTH123
                times.write(f"{time.time() * 1000:.0f}\n")
    except (OSError, ValueError, AttributeError):
        pass  # nothing may break the harness
