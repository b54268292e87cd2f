"""Noticing the death of owner processes. Each is watched once, whatever depends on it."""

from collections.abc import Callable

from rhizod.agents.process import Process
from rhizod.daemon.runtime import Daemon
from rhizod.hooks import Hook

on_death = Hook[Callable[[Daemon, Process], None]]()
"""Call `hook(daemon, owner)` when a watched process has ended."""


class Vigil:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._watched: set[Process] = set()

    def watch(self, owner: Process | None) -> None:
        if owner and owner not in self._watched:
            self._watched.add(owner)
            self._daemon.spawn(self._outlive, owner)

    async def _outlive(self, owner: Process) -> None:
        try:
            await owner.wait_for_exit()
        finally:
            self._watched.discard(owner)
        for hook in on_death:
            hook(self._daemon, owner)
