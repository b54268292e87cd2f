"""Which agent a terminal or a harness session last opened."""

import time
from collections.abc import Callable

from rhizod.agents.process import Process
from rhizod.config.settings import DAY
from rhizod.daemon.runtime import Daemon
from rhizod.rpc.registry import Model

FORGET_SESSION_AFTER = 90 * DAY


class Seat(Model):
    name: str
    project: str
    updated_at: float
    terminal: Process | None = None


class Seats:
    def __init__(self, daemon: Daemon) -> None:
        self.sessions = daemon.database.table("sessions", Seat)
        self.terminals = daemon.database.table("terminals", Seat)
        self.on_bind: list[Callable[[str], None]] = []
        """Each is given the key of a session that has just been bound."""
        for key, seat in self.terminals.items():
            if not (seat.terminal and seat.terminal.is_alive):
                del self.terminals[key]
        for key, seat in self.sessions.items():
            if seat.updated_at < time.time() - FORGET_SESSION_AFTER:
                del self.sessions[key]

    def bind_session(self, session: str, name: str, project: str) -> None:
        self.sessions[session] = Seat(name=name, project=project, updated_at=time.time())
        for listener in self.on_bind:
            listener(session)

    def bind_terminal(self, terminal: Process, name: str, project: str) -> None:
        seat = Seat(name=name, project=project, updated_at=time.time(), terminal=terminal)
        self.terminals[terminal.key] = seat

    def vacate(self, name: str, project: str) -> None:
        for table in (self.sessions, self.terminals):
            for key, seat in table.items():
                if (seat.name, seat.project) == (name, project):
                    del table[key]
