"""`rhizod`: run the daemon in the foreground."""

import argparse
import fcntl
import json
import os
import resource
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from rhizoctl.common import PROTOCOL, __version__, build, process_markers
from rhizoctl.common.home import Home

WANTED_FILES = 16384


def main() -> None:
    if not sys.flags.utf8_mode:  # callers have different locales, so the daemon uses none
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    parser = argparse.ArgumentParser(
        prog="rhizod", description="Run the Rhizo daemon. `rhizoctl` starts it when needed."
    )
    parser.add_argument("--version", action="version", version=f"rhizod {__version__}")
    parser.add_argument("--take-over", action="store_true", help="replace a running daemon")
    options = parser.parse_args()

    # An agent's command may have started the daemon, which must outlive that agent.
    process_markers.take(process_markers.DAEMON)
    home = Home()
    os.umask(0o077)
    try:
        home.prepare()
        _hold_lock(home, take_over=options.take_over)
    except OSError as error:
        sys.exit(f"rhizod: cannot use its folders: {error}")
    _allow_many_connections()
    build.current()  # read now, before an upgrade can change the files

    # Imported only now, so that a daemon that lost the race for the lock exits at once.
    import trio

    from rhizod.app.control import lifetime
    from rhizod.base import logs
    from rhizod.base.local.tables import Database
    from rhizod.base.rpc.errors import Refused

    logs.start(home.log)
    lifetime.load_features()
    try:
        database = Database(Path(home.data, "local.db"))
    except Refused as refusal:
        sys.exit(f"{refusal.message} {refusal.hint}")
    trio.run(lifetime.run, home, database)


def _hold_lock(home: Home, *, take_over: bool) -> None:
    """Take the single-daemon lock for the life of this process, or exit.

    The lock file is never deleted, or two daemons could each lock a different file.
    """
    lock = os.open(home.lock, os.O_RDWR | os.O_CREAT)
    for _ in range(600 if take_over else 3):  # a client's probe holds the lock for an instant
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if take_over:
            _ask_running_daemon_to_stop(home)
        time.sleep(0.05)
    print("rhizod: already running; see `rhizoctl daemon status`", file=sys.stderr)
    sys.exit(os.EX_TEMPFAIL)


def _ask_running_daemon_to_stop(home: Home) -> None:
    calls = [("hello", {"protocol": PROTOCOL}), ("daemon.stop", {})]
    # A daemon that is still starting, or already stopping, does not answer.
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(5)
        connection.connect(home.socket)
        with connection.makefile("rw") as lines:
            for method, params in calls:
                call = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
                print(json.dumps(call), file=lines, flush=True)
                lines.readline()


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_FILES if hard == resource.RLIM_INFINITY else min(hard, WANTED_FILES)
    with suppress(ValueError):  # macOS caps open files below the hard limit that it reports
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


if __name__ == "__main__":
    main()
