"""`python -m rhizoctl.window HOME ID`: the program that a spawned agent's tmux window runs.

It asks the daemon what to run, so that no key or prompt passes through tmux or a file. It outlives
each harness, so that the agent's leases have an owner during a handoff. Every process that it
starts has the window's id as its mark, by which `stop` finds that process.
"""

import os
import signal
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import ExitStack, suppress
from typing import Any

from rhizoctl.client import RhizoError, connect
from rhizoctl.common import process_markers
from rhizoctl.common.home import Home

CANNOT_RUN = 127
SERVER_ENDED = 1
RETRY_AFTER = 1
RESET = b"\x1bc"


def main() -> None:
    home, window = sys.argv[1:]
    process_markers.take(window)
    for number in (signal.SIGINT, signal.SIGQUIT):  # meant for the harness, in our process group
        signal.signal(number, lambda *_: None)
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit())
    terminal, ended = termios.tcgetattr(0), None
    while order := _next_order(home, window, ended):
        if order["env"]:  # from here on, the daemon can read the environment back after a restart
            env = order["env"] | {"TERM": os.environ["TERM"], process_markers.VARIABLE: window}
            os.execve(sys.executable, sys.orig_argv, env)
        termios.tcsetattr(0, termios.TCSAFLUSH, terminal)
        os.write(1, RESET)
        ended = _run(order)


def _next_order(home: str, window: str, ended: int | None) -> Any:
    """Ask the daemon what to run next, given the last exit code. None means close the window.

    Once it has an agent's environment this waits for a daemon, since no other process has that.
    """
    while True:
        with (
            suppress(RhizoError),
            connect(home=home or None, autostart=False, env={}, cwd="/") as rhizo,
        ):
            return rhizo.call("spawn.next_order", window=window, ended=ended)
        if "RHIZO_SPAWNED" not in os.environ or not os.access(Home(home or None).run, os.F_OK):
            return None
        time.sleep(RETRY_AFTER)


def _run(order: dict[str, Any]) -> int:
    """Run the ordered harness, beside its server if it needs one, and return the exit code."""
    env = os.environ | order["variables"]
    with ExitStack() as running:

        def start(command: list[str], **streams: Any) -> "subprocess.Popen[bytes]":
            process = subprocess.Popen(command, cwd=order["cwd"], env=env, **streams)
            running.callback(_stop, process)
            return process

        os.umask(order["umask"])
        try:
            if order["server"]:
                _remove(order["socket"])
                running.callback(_remove, order["socket"])
                log = running.enter_context(tempfile.TemporaryFile())
                start(order["server"], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            harness = start(order["command"])
            pid, status = os.wait()
            if pid == harness.pid:
                return os.waitstatus_to_exitcode(status)
            os.write(2, os.pread(log.fileno(), 4000, 0))
            return SERVER_ENDED  # the harness would wait for it for ever
        except OSError as error:
            print(error, file=sys.stderr)
            return CANNOT_RUN


def _stop(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        from rhizoctl.common.process_tree import stop

        stop(process.pid)
        process.wait()


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)  # noqa: PTH108 - pathlib is slow


if __name__ == "__main__":
    main()
