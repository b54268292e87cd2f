"""Telling the person from their agents.

This stops an agent that was talked into something from raising permissions through Rhizo. It is no
boundary against a program of the same OS user.
"""

import os
from collections.abc import Callable
from typing import Protocol

from rhizod.base.extension import ExtensionPoint
from rhizod.base.rpc.connection import Connection
from rhizod.base.rpc.errors import Refused
from rhizod.core.agents import ancestry
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.process import Process
from rhizod.core.daemon.runtime import Daemon

started_by_daemon = ExtensionPoint[Callable[[Daemon, Process], bool]]()
"""Each function recognises processes that the daemon started and that detached, like tmux."""


class CallOrigin(Protocol):
    """Where a call comes from. A `Caller` is one."""

    @property
    def daemon(self) -> Daemon: ...
    @property
    def connection(self) -> Connection: ...
    @property
    def session(self) -> str | None: ...


def is_outside_sessions(caller: CallOrigin) -> bool:
    """True for a person, and for a script that neither a session nor the daemon started."""
    return not _why_inside(caller, ancestry.lineage(caller.connection.pid))


def is_person(caller: CallOrigin) -> bool:
    """True for a caller that has a terminal, and descends from no harness and not from Rhizo."""
    return not _why_no_person(caller)


def require_outside_sessions(caller: CallOrigin, action: str) -> None:
    """Refuse a call from an agent. `action` completes "An agent cannot ..."."""
    if reason := _why_inside(caller, ancestry.lineage(caller.connection.pid)):
        hint = "Ask the user to run it in a terminal of their own."
        raise Refused("in_session", f"An agent cannot {action}, and {reason}.", hint)


def require_may_be_human(caller: CallOrigin) -> None:
    require_outside_sessions(caller, "act as 'human'")


def require_person(caller: CallOrigin, action: str) -> None:
    """Refuse a call from anyone but a person. `action` completes "Only a person can ..."."""
    if reason := _why_no_person(caller):
        hint = "The user can run it in a terminal of their own, outside any harness."
        raise Refused("not_a_person", f"Only a person can {action}, and {reason}.", hint)


def _why_inside(caller: CallOrigin, lineage: list[Process]) -> str | None:
    daemon = caller.daemon
    # Every MCP call has a session.
    if caller.session or daemon.service(Presence).session_owners().intersection(lineage):
        return "this call comes from a harness session"
    for process in lineage:
        if process.pid == os.getpid() or any(knows(daemon, process) for knows in started_by_daemon):
            return "this call comes from a program that Rhizo started"
    return None if lineage else "the process that made this call cannot be seen"


def _why_no_person(caller: CallOrigin) -> str | None:
    lineage = ancestry.lineage(caller.connection.pid)
    if reason := _why_inside(caller, lineage):
        return reason
    if not lineage[0].has_terminal:
        return "this call comes from a process with no terminal"
    for process in lineage:
        if harness := ancestry.harness_running_as(process):
            return f"this call descends from {harness} (pid {process.pid})"
    return None
