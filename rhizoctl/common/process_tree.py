"""Stopping a command together with all that it started.

Left running is what serves others too: a descendant with another mark, such as the daemon or
another agent, and the user's default tmux server with all that runs in it.
"""

import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

import psutil

from rhizoctl.common import process_markers

GRACE = 3
"""Seconds between SIGTERM and SIGKILL."""
_ROUNDS = 5
"""How often to look again for processes that were started while others were being stopped."""
_TMUX_SERVER = ("tmux: server", "tmux")
"""Its name on Linux, and on macOS."""


def stop(pid: int, patience: float = 0) -> None:
    """Stop a process and its descendants. It first gets `patience` seconds to end by itself."""
    with suppress(psutil.Error):
        command = psutil.Process(pid)
        _await_end([command], patience)
        if command.is_running():
            _end(_family([pid], process_markers.of(pid)))


def marked(mark: str) -> list[int]:
    """The other running processes that have this mark."""
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if (
                process_markers.of(pid) == mark
                and pid != os.getpid()
                and _runs(psutil.Process(pid))
            ):
                found.append(pid)
    return found


def stop_marked(mark: str, sparing: Collection[int] = ()) -> None:
    """Stop the processes that have this mark, whatever their parents, and their descendants."""
    for round_number in range(_ROUNDS):
        roots = [pid for pid in marked(mark) if pid not in sparing]
        if not (roots and (family := _family(roots, mark))):
            return
        _end(family, grace=0 if round_number else GRACE)
        _await_end(family, GRACE)  # until then, a port or a lock is still taken


def _family(roots: list[int], mark: str | None) -> list[psutil.Process]:
    """The running processes among `roots` and their descendants, without those that are shared."""
    processes, children = {}, defaultdict(list)
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = processes[pid] = psutil.Process(pid)
            children[process.ppid()].append(pid)

    def with_descendants(pids: list[int]) -> set[int]:
        found, waiting = set(), list(pids)
        while waiting:
            if (pid := waiting.pop()) in processes and pid not in found:
                found.add(pid)
                waiting += children[pid]
        return found

    def is_shared(pid: int) -> bool:
        is_foreign = process_markers.of(pid) not in (mark, None)
        return is_foreign or pid == os.getpid() or _is_default_tmux_server(processes[pid])

    family = with_descendants(roots)
    family -= with_descendants(list(filter(is_shared, family)))
    return list(filter(_runs, (processes[pid] for pid in sorted(family))))


def _is_default_tmux_server(process: psutil.Process) -> bool:
    """The first `tmux` command starts this server, and the user's own sessions then run in it."""
    with suppress(psutil.Error, OSError):
        if process.name() in _TMUX_SERVER and os.getsid(process.pid) == process.pid:
            words = iter(process.cmdline()[1:])
            for word in words:  # its own options, which come before its first command
                if not word.startswith("-"):
                    break
                if word.lstrip("-2CDlNuv").startswith(("L", "S")):
                    return False
                if word.endswith(("c", "f", "T")):
                    next(words, None)
            return True
    return False


def _end(family: list[psutil.Process], grace: float = GRACE) -> None:
    _signal(family, signal.SIGTERM)
    _signal(family, signal.SIGCONT)
    _await_end(family, grace)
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


def main(pid: str, patience: str = "0", mark: str = "") -> None:
    stop(int(pid), float(patience))
    if mark:
        stop_marked(mark)


if __name__ == "__main__":
    main(*sys.argv[1:])
