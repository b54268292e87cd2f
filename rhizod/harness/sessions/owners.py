"""Finding the harness process behind a hook or an MCP server."""

from collections.abc import Mapping
from contextlib import suppress

import psutil

from rhizod.core.agents.process import Process
from rhizod.harness.sessions.interface import Harness

_WRAPPERS = {"sh", "bash", "dash", "zsh", "fish", "ksh", "env", "timeout", "uv", "uvx"}
_HERMES_WATCHDOG = "/mcp_stdio_watchdog.py"


def named_in(env: Mapping[str, str], harness: Harness) -> Process | None:
    """Return the harness process whose pid the environment gives, if it gives one."""
    for variable in ("RHIZO_OWNER_PID", harness.owner_variable):
        if (text := env.get(variable or "", "").strip()).isdecimal() and len(text) <= 9:
            # A dead process is still the owner: no other process may stand in for it.
            return Process.find(int(text)) or Process(pid=int(text), started=0)
    return None


def arguments_of(process: Process) -> list[str]:
    with suppress(psutil.Error):
        return psutil.Process(process.pid).cmdline()[1:]
    return []


def at_or_above(pid: int) -> Process | None:
    """Return the process `pid` or its nearest ancestor that is not a wrapper, such as a shell."""
    with suppress(psutil.Error, ValueError):
        process = psutil.Process(pid)
        while _is_wrapper(process) and (parent := process.parent()) and parent.pid > 1:
            process = parent
        return Process.find(process.pid)
    return None


def _is_wrapper(process: psutil.Process) -> bool:
    script = "".join(process.cmdline()[1:2])
    return process.name() in _WRAPPERS or script.endswith(_HERMES_WATCHDOG)


def above(pid: int) -> Process | None:
    """Like `at_or_above`, but start at the parent of `pid`."""
    with suppress(psutil.Error, ValueError):
        return at_or_above(parent) if (parent := psutil.Process(pid).ppid()) > 1 else None
    return None
