"""The commands that a spawned agent's harness runs without asking its user.

A harness allows a command by its first words, so it cannot tell one flag from another. Yet
`--config` could name a gate command of the agent's own, and `@FILE` could mail any file. So the
harness is started with `VARIABLE`, under which `rhizoctl` refuses those forms.
"""

import os
from collections.abc import Iterable

from rhizoctl.common.errors import RhizoError

VARIABLE = "RHIZO_PREAPPROVED"
"""Holds the agent's folder."""
COMMANDS = (
    *("send", "reply", "request", "broadcast", "scatter", "announce", "ack"),
    *("inbox", "drain", "read", "trace", "who", "locks", "overlaps", "land"),
    *("task create", "task edit", "task cancel", "task reopen", "task claim", "task next"),
    *("task progress", "task complete", "task yield", "task abandon", "task wait"),
    *("task get", "task list", "task current"),
)
"""None takes a command to run or a file to write. `lock` does, so only its MCP tool is allowed."""
_HARMLESS_SETTINGS = ("project",)


def check_settings(names: Iterable[str]) -> None:
    """Refuse the settings given as flags, if this command may have run without approval."""
    if os.environ.get(VARIABLE) and (found := [n for n in names if n not in _HARMLESS_SETTINGS]):
        raise _needs_approval(f"--{found[0].replace('_', '-')}")


def check_file(path: "os.PathLike[str]") -> None:
    """Refuse to read outside the agent's folder, if this command may have run without approval."""
    if folder := os.environ.get(VARIABLE):
        inside = os.path.realpath(folder).rstrip("/") + "/"
        if not os.path.realpath(path).startswith(inside):
            raise _needs_approval(f"A file outside {folder}")


def _needs_approval(what: str) -> RhizoError:
    hint = f"Do without it, or begin the command with `env -u {VARIABLE}` so that they are asked."
    return RhizoError("needs_approval", f"{what} needs your user's approval.", hint)
