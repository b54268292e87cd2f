"""The methods that report on the daemon and its store, and that stop them."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field

from rhizoctl.common import __version__, build
from rhizod.base.rpc.errors import RhizoError
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.daemon.projects import Projects


class StoreStatus(Model):
    url: str | None = Field(description="Null if the caller's configuration cannot be read.")
    pid: int | None = Field(description="Null unless it is the private server, and running.")


class DaemonStatus(Model):
    running: bool = True
    pid: int
    version: str = __version__
    build: int = Field(default_factory=build.current, description="As in `hello`.")
    socket: str
    log: str
    store: StoreStatus


@method("daemon.status")
async def status(caller: Caller, params: Params) -> DaemonStatus:
    """The daemon, and the store that this caller would use."""
    home, store = caller.daemon.home, StoreStatus(url=None, pid=None)
    with suppress(RhizoError):
        server = caller.daemon.service(Projects).server(caller.settings)
        store = StoreStatus(url=server.url, pid=server.private.pid if server.private else None)
    return DaemonStatus(pid=os.getpid(), socket=home.socket, log=home.log, store=store)


@method("daemon.stop")
async def stop(caller: Caller, params: Params) -> int:
    """Stop the daemon and its private server. Returns the daemon's pid."""
    # Unlink before answering, so that any socket that the caller sees later is a new daemon's.
    Path(caller.daemon.home.socket).unlink(missing_ok=True)
    caller.daemon.stopping.set()
    return os.getpid()


class Pong(Model):
    status: Literal["OK"] = "OK"
    reply: Literal["PONG"] = "PONG"
    latency_ms: float
    redis_url: str


@method("store.ping")
async def ping(caller: Caller, params: Params) -> Pong:
    """Make a round trip to the caller's Redis."""
    server = caller.daemon.service(Projects).server(caller.settings)
    for _ in ("to connect", "to measure"):
        began = time.perf_counter()
        await server.execute("EXISTS", f"{caller.settings.prefix}ping")
    return Pong(latency_ms=round((time.perf_counter() - began) * 1000, 3), redis_url=server.url)
