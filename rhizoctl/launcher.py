"""Starting the daemon, so that any number of first commands start exactly one."""

import _socket
import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from rhizoctl import service
from rhizoctl.common import process_markers
from rhizoctl.common.errors import RhizoError, unreachable
from rhizoctl.common.forge_tokens import without_tokens
from rhizoctl.common.home import Home

START_TIMEOUT = 30
_CALLER_SUFFIXES = ("_SESSION_ID", "_THREAD_ID", "_CONVERSATION_ID", "_PID", "_SECRET", "_SOCKET")

Dial = Callable[[], _socket.socket | None]
Notice = Callable[[str], None]


def start(home: Home, dial: Dial, notice: Notice) -> _socket.socket:
    """Start a daemon unless another client just did, and return a connection to it."""
    with Path(home.data, "start.lock").open("w") as start_lock:
        return _start(home, start_lock.fileno(), dial, notice, by_service=True)


def replace(home: Home, stop: Callable[[], None], dial: Dial, notice: Notice) -> _socket.socket:
    """Call `stop` to end an older daemon, start this installation's, and return a connection.

    The start lock is taken first, or a hook of the older installation could start its own daemon in
    between.
    """
    manager = service.manager(home)
    if is_foreign := manager.file.exists() and not manager.runs_this_installation():
        notice("The login service runs another installation. Run `rhizoctl service install`.")
    deadline = time.monotonic() + START_TIMEOUT
    with Path(home.data, "start.lock").open("w") as start_lock:
        while not _try_lock(start_lock.fileno()) and time.monotonic() < deadline:
            time.sleep(0.01)
        stop()
        return _start(home, start_lock.fileno(), dial, notice, by_service=not is_foreign)


def _start(
    home: Home, start_lock: int, dial: Dial, notice: Notice, *, by_service: bool
) -> _socket.socket:
    """Connect to the daemon, starting one whenever none runs and we can take the start lock."""
    output = Path(home.data, "rhizod.stderr")
    deadline = time.monotonic() + START_TIMEOUT
    child: subprocess.Popen[bytes] | None = None
    while time.monotonic() < deadline:
        if connection := dial():
            return connection
        if child and child.poll() not in (None, 0, os.EX_TEMPFAIL, -9, -15):
            break
        # A daemon that is stopping still holds its lock, so wait for that to come free.
        wanted = not child or child.returncode is not None
        if wanted and _try_lock(start_lock) and not is_running(home):
            child = None if by_service and _start_service(home, notice) else _spawn(home, output)
        time.sleep(0.01)
    said = output.read_text(errors="replace").splitlines() if child else []
    # Python draws a frame around a group of exceptions.
    last_line = [words for line in said if (words := line.strip(" |+-"))][-1:]
    raise unreachable(
        "daemon_unreachable",
        " ".join(["The daemon did not start.", *last_line]),
        f"Run `rhizod` to see why, or read {home.log}.",
    )


def is_running(home: Home) -> bool:
    """Return whether a daemon holds its lock. It may be starting or stopping, and not answer."""
    with Path(home.lock).open("a") as lock:
        return not _try_lock(lock.fileno(), fcntl.LOCK_SH)


def _try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _start_service(home: Home, notice: Notice) -> bool:
    manager = service.manager(home)
    if not manager.file.exists():
        return False
    try:
        manager.start()
    except RhizoError as error:  # as under cron, where the manager is out of reach
        notice(f"{error.message} Starting the daemon without it.")
        return False
    return True


def _spawn(home: Home, output: Path) -> subprocess.Popen[bytes]:
    # The daemon serves every caller, so it inherits no variable that identifies this caller.
    given = without_tokens(os.environ)
    env = {name: value for name, value in given.items() if not name.endswith(_CALLER_SUFFIXES)}
    env[process_markers.VARIABLE] = process_markers.DAEMON
    if home.root:
        env["RHIZO_HOME"] = home.root
    with output.open("w") as stderr:
        return subprocess.Popen(
            [sys.executable, "-X", "utf8", "-P", "-m", "rhizod"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            cwd="/",
            env=env,
            start_new_session=True,
        )
