"""Stopping a command together with every process that it started.

Processes that also serve others are left running: a descendant with another mark, such as the
daemon or another agent, and the user's default tmux server with all that runs in it.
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
"""The tmux server's process name on Linux, and on macOS."""


def stop(pid: int, exit_timeout: float = 0, grace: float = GRACE) -> None:
    """Stop a process and its descendants, after up to `exit_timeout` seconds to end unaided."""
    with suppress(psutil.Error):
        command = psutil.Process(pid)
        _await_end([command], exit_timeout)
        if command.is_running():
            _terminate(_tree_of([pid], process_markers.of(pid)), grace)


def marked(mark: str) -> list[int]:
    """Return the pids of the running processes that have this mark, apart from our own."""
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if (
                process_markers.of(pid) == mark
                and pid != os.getpid()
                and _is_alive(psutil.Process(pid))
            ):
                found.append(pid)
    return found


def stop_marked(mark: str, sparing: Collection[int] = ()) -> None:
    """Stop the processes that have this mark, whatever their parents, and their descendants."""
    for round_number in range(_ROUNDS):
        roots = [pid for pid in marked(mark) if pid not in sparing]
        if not (roots and (tree := _tree_of(roots, mark))):
            return
        _terminate(tree, grace=0 if round_number else GRACE)
        _await_end(tree, GRACE)  # until then, a port or a lock is still taken


def _tree_of(roots: list[int], mark: str | None) -> list[psutil.Process]:
    """Return the running processes among `roots` and their descendants, without the shared ones."""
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

    tree = with_descendants(roots)
    tree -= with_descendants(list(filter(is_shared, tree)))
    return list(filter(_is_alive, (processes[pid] for pid in sorted(tree))))


def _is_default_tmux_server(process: psutil.Process) -> bool:
    """Return whether a process is a tmux server on the default socket.

    Whichever `tmux` command comes first starts that server, and the user's own sessions then run in
    it.
    """
    with suppress(psutil.Error, OSError):
        if process.name() in _TMUX_SERVER and os.getsid(process.pid) == process.pid:
            words = iter(process.cmdline()[1:])
            for word in words:  # tmux's own options, which come before its first command
                if not word.startswith("-"):
                    break
                if word.lstrip("-2CDlNuv").startswith(("L", "S")):
                    return False
                if word.endswith(("c", "f", "T")):
                    next(words, None)
            return True
    return False


def _terminate(tree: list[psutil.Process], grace: float = GRACE) -> None:
    """Send SIGTERM, wait up to `grace` seconds, and then send SIGKILL."""
    _signal(tree, signal.SIGTERM)
    _signal(tree, signal.SIGCONT)
    _await_end(tree, grace)
    _signal(tree, signal.SIGKILL)


def _await_end(tree: list[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(_is_alive, tree)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _signal(tree: list[psutil.Process], number: int) -> None:
    for process in tree:
        with suppress(psutil.Error):
            process.send_signal(number)


def _is_alive(process: psutil.Process) -> bool:
    """Return whether a process is alive and not a zombie. Reaping it is left to its parent."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def main(pid: str, exit_timeout: str = "0", mark: str = "") -> None:
    stop(int(pid), float(exit_timeout))
    if mark:
        stop_marked(mark)


if __name__ == "__main__":
    main(*sys.argv[1:])
