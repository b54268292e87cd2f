"""The `doctor` checks that a daemon cannot make of itself: that it runs, answers and is current."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rhizoctl import launcher, service
from rhizoctl.cli import invocation
from rhizoctl.client import Client
from rhizoctl.common import __version__, build
from rhizoctl.common.errors import RhizoError
from rhizoctl.common.findings import Check, Finding
from rhizoctl.common.home import Home

DAEMON, SOCKET, SERVICE = Check("daemon"), Check("socket"), Check("service")
_RESTART = ("rhizoctl", "daemon", "restart")
STARTS_WITHIN = 10
"""Seconds for which a daemon that has no socket is taken to be starting."""


def reach_daemon(home: Home) -> tuple[list[Finding], Client | None]:
    """Return the findings about the daemon, and a client if it can run the remaining checks."""
    try:
        client, started = _connect(home)
    except RhizoError as error:
        return [_why_unreachable(home, error)], None
    status = client.call("daemon.status")
    theirs, ours = build.describe(*build.of(status)), build.describe(__version__, build.current())
    versions = f"The daemon is version {theirs}, and this command is {ours}."
    if build.is_newer_than(*build.of(status)):
        fix = "Restart it as this version."
        return [DAEMON.failure("daemon_version", versions, fix, *_RESTART)], None
    how = "has just been started" if started else "is running"
    running = DAEMON.ok(f"rhizod {theirs} {how}, pid {status['pid']}.")
    if theirs != ours:
        fix = "They work together. Upgrade this installation, or remove it if you use another."
        running = DAEMON.warning("client_outdated", versions, fix, "which", "-a", "rhizoctl")
    return [running, SOCKET.ok(f"{home.socket} answers.")], client


def _connect(home: Home) -> tuple[Client, bool]:
    """Return a client, and whether the daemon had to be started.

    Unlike other commands, this leaves a running daemon of an older build in place.
    """
    try:
        return invocation.new_client(autostart=False), False
    except RhizoError as error:
        if error.code != "daemon_not_running":
            raise
        if launcher.is_running(home) and (daemon := _daemon_of(home)) and daemon[1] > STARTS_WITHIN:
            raise
    return invocation.new_client(), True


def _why_unreachable(home: Home, error: RhizoError) -> Finding:
    if error.code == "socket_blocked":
        return SOCKET.failure("socket_blocked", error.message, error.hint, "ls", "-ld", home.run)
    if not (daemon := _daemon_of(home)):
        fix = "Run it in the foreground, to see why."
        return DAEMON.failure("daemon_failed", error.message, fix, "rhizod")
    fix = "End it, and the next command starts another. No mail is lost."
    if error.code == "daemon_not_running":
        message = f"The daemon (pid {daemon[0]}) is running, but not at {home.socket}."
        fix = f"It binds a removed socket again within 10 s. Otherwise: {fix}"
        return SOCKET.failure("socket_missing", message, fix, "kill", "-9", daemon[0])
    message = f"The daemon (pid {daemon[0]}) does not answer."
    return DAEMON.failure("daemon_stuck", message, fix, "kill", "-9", daemon[0])


def _daemon_of(home: Home) -> tuple[int, float] | None:
    """Return the pid and the age in seconds of the process that has the daemon's lock file open."""
    import psutil

    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        with suppress(psutil.Error):
            is_daemon = any(Path(word).name == "rhizod" for word in words)
            if is_daemon and any(file.path == home.lock for file in process.open_files()):
                return process.pid, time.time() - process.create_time()
    return None


def check_service(home: Home) -> Iterator[Finding]:
    """Check the login service: that it is intact, runs this installation, and is active."""
    manager, install = service.manager(home), ("rhizoctl", "service", "install")
    if not manager.file.exists():
        yield SERVICE.ok("None is installed, so the first command starts the daemon.")
    elif not (program := manager.program()):
        message = f"{manager.file} names no program."
        yield SERVICE.failure("service_damaged", message, "Write it again.", *install)
    elif not os.access(program, os.X_OK):
        message = f"{manager.file} runs {program}, which is gone."
        yield SERVICE.failure("program_missing", message, "Point it at this one.", *install)
    elif not manager.runs_this_installation():
        message = f"{manager.file} runs another installation, {program}."
        yield SERVICE.warning("service_elsewhere", message, "Point it at this one.", *install)
    elif not manager.is_active():
        message, fix = "It is installed, and not running.", "Have it take over."
        yield SERVICE.warning("service_inactive", message, fix, "rhizoctl", "service", "start")
    else:
        yield SERVICE.ok(f"{manager.file} is active.")
