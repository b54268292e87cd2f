"""`now --line`. Shell prompts run it constantly, so it loads little and starts no daemon."""

import os
import signal
from collections import Counter
from typing import Any

from rhizoctl.client import connect
from rhizoctl.common.errors import RhizoError
from rhizoctl.common.text import one_line

TIMEOUT = 2
NAMES_SHOWN = 3


class _TooSlow(Exception):
    pass


def show(*, here: bool = False, settings: dict[str, Any] | None = None) -> None:
    def give_up(*_: object) -> None:
        raise _TooSlow

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(TIMEOUT)
    try:
        with connect(autostart=False, settings=settings or {}) as client:
            line = summary(client.call("overview.now", here=here))
    except RhizoError as error:
        line = "rhizo: " + ("not running" if error.code == "daemon_not_running" else error.code)
    except _TooSlow:
        line = "rhizo: no answer"
    signal.alarm(0)
    os.write(1, f"{one_line(line)}\n".encode())


def summary(seen: dict[str, Any]) -> str:
    """Return the status line for a result of `overview.now`.

    It holds only names and numbers, since a prompt or a status bar may expand what it is given.
    """
    parts = []
    if needs := seen["needs_you"]:
        names = list(dict.fromkeys(need["agent"] or need["project"] for need in needs))
        shown = ", ".join([*names[:NAMES_SHOWN], "..."] if len(names) > NAMES_SHOWN else names)
        parts.append(f"{len(needs)} {'needs' if len(needs) == 1 else 'need'} you: {shown}")
    conditions = Counter(member["condition"] for member in seen["agents"])
    parts += [f"{count} {condition}" for condition, count in sorted(conditions.items())]
    if board := {state: count for state, count in seen["tasks"].items() if state != "CANCELLED"}:
        parts.append(f"{board.get('COMPLETED', 0)}/{sum(board.values())} tasks")
    if seen["unread_projects"]:
        parts.append(f"cannot read {', '.join(seen['unread_projects'])}")
    return " | ".join(parts) or "rhizo: no agents"
