"""Detecting the exit of owner processes. Each is watched once, however much depends on it."""

from collections.abc import Callable

from rhizod.base.extension import Port
from rhizod.core.agents.process import Process
from rhizod.core.daemon.runtime import Daemon

on_death = Port[Callable[[Daemon, Process], None]]()
"""Called when a watched process has ended."""


class OwnerWatcher:
    """Calls `on_death` when an owner process exits."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._watched: set[Process] = set()

    def watch(self, owner: Process | None) -> None:
        if owner and owner not in self._watched:
            self._watched.add(owner)
            self._daemon.spawn(self._report_exit, owner)

    async def _report_exit(self, owner: Process) -> None:
        try:
            await owner.wait_for_exit()
        finally:
            self._watched.discard(owner)
        on_death.call(self._daemon, owner)
