"""Owner processes, known by pid and start time so that a reused pid is not mistaken for one."""

import os
import sys
from contextlib import suppress

import psutil
import trio
from pydantic import ConfigDict

from rhizod.rpc.registry import Model

POLL = 0.4
"""Seconds between looks where the kernel cannot tell us, as on macOS."""


class Process(Model):
    model_config = ConfigDict(frozen=True)

    pid: int
    started: float

    @classmethod
    def find(cls, pid: int) -> "Process | None":
        try:
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            # On Linux psutil adds the boot time, which moves whenever the clock is set.
            epoch = psutil.boot_time() if sys.platform == "linux" else 0
            return cls(pid=pid, started=round(process.create_time() - epoch, 2))
        except (psutil.Error, ValueError, OverflowError):
            return None

    @property
    def key(self) -> str:
        return f"{self.pid}:{self.started}"

    @property
    def is_alive(self) -> bool:
        return Process.find(self.pid) == self

    async def wait_for_exit(self) -> None:
        if sys.platform == "linux":
            with suppress(OSError):  # it is gone already, or the kernel predates pidfd
                descriptor = os.pidfd_open(self.pid)
                try:
                    if self.is_alive:
                        await trio.lowlevel.wait_readable(descriptor)
                finally:
                    os.close(descriptor)
        while self.is_alive:
            await trio.sleep(POLL)
