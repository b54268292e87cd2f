"""Owner processes, known by pid and start time so that a reused pid is not mistaken for one."""

import os
import time

import psutil
import trio
from pydantic import ConfigDict

from rhizoctl.common import platforms
from rhizod.base.rpc.registry import Model

POLL = 0.4
"""Seconds between checks for a process's exit, where the kernel cannot report it."""
TICK = 0.01
"""The precision of a start time, in seconds."""


class Process(Model):
    """A process on this host, identified by its pid and start time."""

    model_config = ConfigDict(frozen=True)

    pid: int
    started: float

    @classmethod
    def find(cls, pid: int) -> "Process | None":
        """Return the live process with this pid, or None."""
        try:
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            # The kernel's raw start time. The public `create_time` moves whenever the clock is set.
            started = process._proc.create_time(monotonic=True)  # type: ignore[attr-defined]
            return cls(pid=pid, started=round(started, 2))
        except (psutil.Error, ValueError, OverflowError):
            return None

    @property
    def key(self) -> str:
        return f"{self.pid}:{self.started}"

    @property
    def age(self) -> float:
        """Seconds since the process started, or a tick less."""
        return time.clock_gettime(platforms.current.clock_of_process_starts) - self.started - TICK

    @property
    def is_alive(self) -> bool:
        return Process.find(self.pid) == self

    @property
    def has_terminal(self) -> bool:
        """Whether the process has a controlling terminal."""
        # psutil lists the terminals once, and would miss every one that is opened later.
        psutil._psposix.get_terminal_map.cache_clear()  # type: ignore[attr-defined]
        try:
            return psutil.Process(self.pid).terminal() is not None
        except psutil.Error:
            return False

    async def wait_for_exit(self) -> None:
        if (descriptor := platforms.current.exit_descriptor(self.pid)) is not None:
            try:
                if self.is_alive:
                    await trio.lowlevel.wait_readable(descriptor)
            finally:
                os.close(descriptor)
        while self.is_alive:
            await trio.sleep(POLL)
