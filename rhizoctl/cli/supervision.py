"""Running a command under a lease, and stopping it as soon as the lease is lost."""

import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, Literal

from rhizoctl.cli import invocation
from rhizoctl.client import Client
from rhizoctl.common.errors import RhizoError

NOT_FOUND, NOT_RUNNABLE = 127, 126
DEADLINE_GRACE = 0.5
"""Extra seconds for the watcher to report, since a deadline may have passed during a Ctrl-Z."""
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Stops the command if this process dies, even by SIGKILL, since the lease then ends.
_GUARD = 'read -r _ || { kill -STOP "$1" && exec "$0" -P -m rhizoctl.common.process_tree "$1"; }'

Ending = Literal["exited", "lost", "cancelled", "interrupted"]


@dataclass(frozen=True)
class Outcome:
    """Why a supervised command ended, and the exit code that a shell would report."""

    ending: Ending
    code: int


class Supervisor:
    """Runs commands while watching their leases.

    Its client acts under the caller's name, but its leases belong to this process and not to the
    terminal or harness.
    """

    def __init__(self, agent: str | None = None) -> None:
        identity = invocation.call("agent.identify", agent=agent)
        self._hello = {"agent": identity["agent"], "project": identity["project"]}
        self.client = self._connect()

    def run(
        self,
        command: list[str],
        lease: dict[str, Any],
        run_id: str | None,
        stdin: bytes | None = None,
        stdout: IO[bytes] | None = None,
        **variables: str,
    ) -> Outcome:
        """Run `command`, stopping it on a lost lease, a cancelled run or a signal."""
        # An update is an `Ending` with any signal's number, or `held` with the lease's deadline.
        updates: queue.SimpleQueue[tuple[Any, float]] = queue.SimpleQueue()
        env = os.environ | variables | {"RHIZO_FENCING_TOKEN": str(lease["fencing_token"])}
        deadline = time.monotonic() + lease["lease_sec"]
        started = _guarded_child(command, env, stdin is not None, stdout)
        with _reporting_signals(updates) as ctrl_cs, started as child:

            def await_exit() -> None:
                child.communicate(stdin)
                updates.put(("exited", 0))

            threading.Thread(target=await_exit, daemon=True).start()
            threading.Thread(target=self._watch, args=(lease, run_id, updates), daemon=True).start()
            while True:
                ending, value = _next_update(updates, deadline)
                if ending != "held":
                    break
                deadline = value
            if ending != "exited":
                from rhizoctl.common import process_tree

                process_tree.stop(child.pid)
            code = child.wait()
        if ending == "interrupted":
            return Outcome(ending, 128 + int(value))
        if ending == "exited" and ctrl_cs:
            ending = "interrupted"
        return Outcome(ending, code if code >= 0 else 128 - code)

    def _watch(
        self, lease: dict[str, Any], run_id: str | None, updates: queue.SimpleQueue[Any]
    ) -> None:
        """Report the lease's state to `updates`, reconnecting for as long as it could hold."""
        watched = {"resource": lease["resource"], "token": lease["fencing_token"], "run_id": run_id}
        # Ask at once: if the project's home is another host, this one gives the lease up early.
        state, pause = "held", 0.001
        lapses_at = time.monotonic() + lease["lease_sec"]
        while time.monotonic() < lapses_at:
            with suppress(RhizoError), self._connect() as client:
                while state == "held":
                    status = client.call("lease.watch", watched, timeout=pause)
                    state, pause = status["state"], lease["lease_sec"] / 4
                    lapses_at = time.monotonic() + status["seconds_left"]
                    updates.put((state, lapses_at))
                return
            time.sleep(1)

    def _connect(self) -> Client:
        return invocation.new_client(owned=False, **self._hello)


def _next_update(
    updates: queue.SimpleQueue[tuple[Any, float]], deadline: float
) -> tuple[Any, float]:
    """Return the next update, or `lost` if none comes by shortly after the lease's deadline."""
    for timeout in (max(deadline - time.monotonic(), 0), DEADLINE_GRACE):
        with suppress(queue.Empty):
            return updates.get(timeout=timeout)
    return "lost", 0  # the daemon or Redis is silent, so the lease is not renewed


def _is_in_foreground() -> bool:
    """Return whether this process is in its terminal's foreground process group."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextmanager
def _reporting_signals(updates: queue.SimpleQueue[Any]) -> Iterator[list[int]]:
    """Put stop signals on `updates` within the block, and yield a list that collects Ctrl-Cs.

    A Ctrl-C does not stop the command: the command got the signal too, and may clean up or go on.
    """
    ctrl_cs: list[int] = []

    def report(number: int, frame: object) -> None:
        if number == signal.SIGINT and _is_in_foreground():
            ctrl_cs.append(number)
        else:
            updates.put(("interrupted", number))

    handled = [each for each in _STOP_SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, report) for each in handled}
    try:
        yield ctrl_cs
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


@contextmanager
def _guarded_child(
    command: list[str], env: dict[str, str], feed: bool, stdout: IO[bytes] | None
) -> Iterator[subprocess.Popen[bytes]]:
    """Start the command, and a guard process that stops it unless the block ends normally."""
    try:
        stdin = subprocess.PIPE if feed else None
        child = subprocess.Popen(command, env=env, stdin=stdin, stdout=stdout)
    except OSError as error:
        code = NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE
        hint = "Check its name. For a pipeline, write: -- sh -c '...'"
        message = f"Cannot run {command[0]}: {error.strerror}."
        raise RhizoError("cannot_run", message, hint, code) from None
    guard = subprocess.Popen(
        ["/bin/sh", "-c", _GUARD, sys.executable, str(child.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    yield child
    guard.communicate(b"done\n")
