"""Bindings: the agent that each terminal or harness session last opened, and so acts as."""

import time
from collections.abc import Callable

from rhizod.base.extension import Port
from rhizod.base.rpc.registry import Model
from rhizod.core.agents.process import Process
from rhizod.core.config.settings import DAY
from rhizod.core.daemon.runtime import Daemon

FORGET_SESSION_AFTER = 90 * DAY

on_bind = Port[Callable[[Daemon, str], None]]()
"""Called with the key of a session that has just been bound."""


class Binding(Model):
    """The agent that one session or terminal acts as."""

    name: str
    project: str
    updated_at: float
    terminal: Process | None = None


class Bindings:
    """This host's bindings. Those of dead terminals and old sessions are dropped at start."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self.sessions = daemon.database.table("sessions", Binding)
        self.terminals = daemon.database.table("terminals", Binding)
        for key, binding in self.terminals.items():
            if not (binding.terminal and binding.terminal.is_alive):
                del self.terminals[key]
        for key, binding in self.sessions.items():
            if binding.updated_at < time.time() - FORGET_SESSION_AFTER:
                del self.sessions[key]

    def bind_session(self, session: str, name: str, project: str) -> None:
        self.sessions[session] = Binding(name=name, project=project, updated_at=time.time())
        on_bind.call(self._daemon, session)

    def bind_terminal(self, terminal: Process, name: str, project: str) -> None:
        binding = Binding(name=name, project=project, updated_at=time.time(), terminal=terminal)
        self.terminals[terminal.key] = binding

    def follow_rename(self, old: str, new: str, project: str) -> None:
        for table in (self.sessions, self.terminals):
            for key, binding in table.items():
                if (binding.name, binding.project) == (old, project):
                    table[key] = binding.model_copy(update={"name": new})

    def unbind_agent(self, name: str, project: str) -> None:
        """Remove every binding to an agent."""
        for table in (self.sessions, self.terminals):
            for key, binding in table.items():
                if (binding.name, binding.project) == (name, project):
                    del table[key]
