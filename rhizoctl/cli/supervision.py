"""Running a command under a lease, and stopping it as soon as the lease no longer stands."""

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
CATCHING_UP = 0.5
"""Seconds for the watch to speak up after a deadline, which may have passed during a Ctrl-Z."""
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# It outlives even a SIGKILL of this process, whose lease ends with it.
_GUARD = 'read -r _ || { kill -STOP "$1" && exec "$0" -P -m rhizoctl.common.process_tree "$1"; }'

Ending = Literal["exited", "lost", "cancelled", "interrupted"]


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    code: int


class Supervisor:
    """Acts under the caller's name, but lives by its own process and not by a terminal's."""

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
        # Each is an ending with a signal's number, or `held` with the time at which it could lapse.
        news: queue.SimpleQueue[tuple[Any, float]] = queue.SimpleQueue()
        env = os.environ | variables | {"RHIZO_FENCING_TOKEN": str(lease["fencing_token"])}
        deadline = time.monotonic() + lease["lease_sec"]
        started = _started(command, env, stdin is not None, stdout)
        with _reporting_signals(news) as typed, started as child:

            def attend() -> None:
                child.communicate(stdin)
                news.put(("exited", 0))

            threading.Thread(target=attend, daemon=True).start()
            threading.Thread(target=self._watch, args=(lease, run_id, news), daemon=True).start()
            while True:
                ending, value = _next(news, deadline)
                if ending != "held":
                    break
                deadline = value
            if ending != "exited":
                from rhizoctl.common import process_tree

                process_tree.stop(child.pid)
            code = child.wait()
        if ending == "interrupted":
            return Outcome(ending, 128 + int(value))
        if ending == "exited" and typed:
            ending = "interrupted"
        return Outcome(ending, code if code >= 0 else 128 - code)

    def _watch(
        self, lease: dict[str, Any], run_id: str | None, news: queue.SimpleQueue[Any]
    ) -> None:
        watched = {"resource": lease["resource"], "token": lease["fencing_token"], "run_id": run_id}
        state, pause = "held", 0.001  # a guest has less time than the lease says, so ask at once
        lapses_at = time.monotonic() + lease["lease_sec"]
        while time.monotonic() < lapses_at:
            with suppress(RhizoError), self._connect() as client:
                while state == "held":
                    standing = client.call("lease.watch", watched, timeout=pause)
                    state, pause = standing["state"], lease["lease_sec"] / 4
                    lapses_at = time.monotonic() + standing["seconds_left"]
                    news.put((state, lapses_at))
                return
            time.sleep(1)

    def _connect(self) -> Client:
        return invocation.new_client(owned=False, **self._hello)


def _next(news: queue.SimpleQueue[tuple[Any, float]], deadline: float) -> tuple[Any, float]:
    for timeout in (max(deadline - time.monotonic(), 0), CATCHING_UP):
        with suppress(queue.Empty):
            return news.get(timeout=timeout)
    return "lost", 0  # the daemon or Redis is silent, so nobody renews it


def _has_the_keyboard() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextmanager
def _reporting_signals(news: queue.SimpleQueue[Any]) -> Iterator[list[int]]:
    """A Ctrl-C is only noted in the list: the command got it too, and it may clean up or go on."""
    typed: list[int] = []

    def report(number: int, frame: object) -> None:
        if number == signal.SIGINT and _has_the_keyboard():
            typed.append(number)
        else:
            news.put(("interrupted", number))

    heeded = [each for each in _STOP_SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, report) for each in heeded}
    try:
        yield typed
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


@contextmanager
def _started(
    command: list[str], env: dict[str, str], feed: bool, stdout: IO[bytes] | None
) -> Iterator[subprocess.Popen[bytes]]:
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
