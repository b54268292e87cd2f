"""Stopping a command together with all that it started."""

import signal
import sys
import time
from contextlib import suppress

import psutil

GRACE = 3
"""Seconds between SIGTERM and SIGKILL."""


def stop(pid: int, patience: float = 0) -> None:
    """It first gets `patience` seconds to end by itself."""
    with suppress(psutil.Error):
        command = psutil.Process(pid)
        _await_end([command], patience)
        family = [command, *command.children(recursive=True)]
        _signal(family, signal.SIGTERM)
        _signal(family, signal.SIGCONT)
        _await_end(family, GRACE)
        _signal(family, signal.SIGKILL)


def _await_end(family: list[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(_runs, family)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _signal(family: list[psutil.Process], number: int) -> None:
    for process in family:
        with suppress(psutil.Error):
            process.send_signal(number)


def _runs(process: psutil.Process) -> bool:
    """Asked without reaping it, which is for its parent to do."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


if __name__ == "__main__":
    stop(int(sys.argv[1]), *map(float, sys.argv[2:]))
