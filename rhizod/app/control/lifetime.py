"""One daemon process from start to stop."""

import gc
import importlib
import logging
import os
import pkgutil
import signal
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

import rhizod
from rhizoctl.common import __version__, build
from rhizoctl.common.home import Home
from rhizod.app.control import hello, wiring
from rhizod.base.local.tables import Database
from rhizod.base.rpc.errors import RhizoError
from rhizod.base.rpc.server import Server
from rhizod.core.config.settings import Settings
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon

log = logging.getLogger(__name__)

SELF_CHECK = 10
"""Seconds between checks that the daemon's own files are still there."""


def load_features() -> None:
    """Import every module, which registers its methods, reconcilers and hooks.

    A name that begins with an underscore marks a module that is slow to import and loaded on use.
    """
    for module in pkgutil.walk_packages(rhizod.__path__, "rhizod."):
        if "._" not in module.name:
            importlib.import_module(module.name)


async def run(home: Home, database: Database) -> None:
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with trio.open_nursery() as nursery:
            daemon = Daemon(home, database, nursery)
            limits = _settings_or_defaults(daemon)
            serve = partial(hello.serve, daemon)
            server = Server(Path(home.socket), serve, limits.max_frame_bytes, limits.max_json_depth)
            await server.listen(nursery)
            wiring.start(daemon)

            async def stop_on_signal() -> None:
                await anext(signals)
                daemon.stopping.set()

            nursery.start_soon(stop_on_signal)
            nursery.start_soon(_watch_own_files, daemon, server, nursery)
            gc.freeze()  # what is loaded by now is never garbage, so stop walking it
            gc.set_threshold(10_000)  # reference counting frees nearly all of a call's garbage
            _tell_systemd("READY=1")
            log.info("rhizod %s started, pid %d", __version__, os.getpid())
            log.info("its build is %d", build.current())

            await daemon.stopping.wait()
            _tell_systemd("STOPPING=1")
            await server.close()
            nursery.cancel_scope.cancel()
        await daemon.service(Projects).private.stop()
    log.info("stopped")


def _settings_or_defaults(daemon: Daemon) -> Settings:
    try:
        return daemon.settings()
    except RhizoError:  # the daemon must run in order to tell its callers what is wrong
        return Settings()


async def _watch_own_files(daemon: Daemon, server: Server, nursery: trio.Nursery) -> None:
    """Stop the daemon if its data folder is removed, and bind its socket again if that is."""
    lock = Path(daemon.home.lock)
    held = lock.stat().st_ino
    while not daemon.stopping.is_set():
        if not lock.exists() or lock.stat().st_ino != held:
            log.warning("the data folder was removed")
            daemon.stopping.set()
            return
        if not Path(daemon.home.socket).exists():
            log.warning("the socket was removed: binding it again")
            daemon.home.prepare()
            await server.listen(nursery)
        await daemon.service(Projects).private.end_if_deleted()
        await trio.sleep(SELF_CHECK)


def _tell_systemd(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        if address.startswith("@"):  # a socket in the abstract namespace
            address = f"\0{address[1:]}"
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(state.encode(), address)
