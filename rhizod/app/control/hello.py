"""Serving one connection, and the methods about the connection: `hello` and `rpc.*`."""

from contextlib import suppress
from functools import cache
from typing import Any

import trio
from pydantic import Field

from rhizoctl.common import PROTOCOL, __version__, build
from rhizod.base.rpc import registry
from rhizod.base.rpc.connection import Connection
from rhizod.base.rpc.errors import Refused, RhizoError
from rhizod.base.rpc.framing import RequestId
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller, Hello, owner_gone
from rhizod.core.agents.process import Process
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions import inherited_identity


async def serve(daemon: Daemon, connection: Connection) -> None:
    caller = Caller(daemon, connection)
    with caller.on_close:
        await connection.serve(caller)


class Welcome(Model):
    protocol: int = PROTOCOL
    version: str = __version__
    build: int = Field(
        default_factory=build.current,
        description="Orders installations of one version: their source's time, as YYYYMMDDhhmmss.",
    )
    max_body_bytes: int | None = Field(description="Null if the settings cannot be read.")
    waiting_methods: list[str] = Field(
        default_factory=lambda: [
            name for name, entry in registry.METHODS["client"].items() if entry.waits
        ],
        description="Those that may block, and that are worth repeating through an outage.",
    )


@method("hello", ordered=True)
async def hello(caller: Caller, params: Hello) -> Welcome:
    """Say who is calling. It comes first, once; without it every field has its default.

    Mistakes in the settings are reported by the first call that needs them.
    """
    if caller.greeted or caller.has_read_folder:
        raise Refused("late_hello", "`hello` must be the first call.", "Open a new connection.")
    daemon = caller.daemon
    caller.hello = inherited_identity.without_inherited(daemon, params, caller.connection.pid)
    caller.greeted = True
    if params.notices:

        def tell(text: str) -> None:
            daemon.spawn(caller.warn, text)

        daemon.progress.audience.add(tell)
        caller.on_close.callback(daemon.progress.audience.discard, tell)
    if params.progress:
        daemon.progress.followers.add(caller.follower)
        caller.on_close.callback(daemon.progress.followers.discard, caller.follower)
    with suppress(RhizoError):  # a call that needs the folder or the owner reports it
        await caller.read_folder()
        if caller.owner:
            scope = trio.CancelScope()
            caller.on_close.callback(scope.cancel)
            daemon.spawn(_end_waits_with, caller.owner, caller.connection, scope)
    try:
        return Welcome(max_body_bytes=caller.settings.max_body_bytes)
    except RhizoError:
        return Welcome(max_body_bytes=None)


async def _end_waits_with(owner: Process, connection: Connection, scope: trio.CancelScope) -> None:
    """End a connection's waits when its owner exits, so that an orphan takes no mail or work."""
    with scope:
        await owner.wait_for_exit()
        connection.end_waits(owner_gone(f"This command's owner (pid {owner.pid})"))


class CancelCallParams(Params):
    id: RequestId


@method("rpc.cancel")
async def cancel(caller: Caller, params: CancelCallParams) -> bool:
    """End the waiting call with this JSON-RPC id. Returns whether there was one."""
    return caller.connection.cancel(params.id)


@method("rpc.discover")
async def discover(caller: Caller, params: Params) -> dict[str, Any]:
    """This description of the methods, as an OpenRPC document."""
    return await trio.to_thread.run_sync(_document)


@cache
def _document() -> dict[str, Any]:
    return registry.openrpc(__version__)
