"""The Unix socket: who may connect, and how connections end when the daemon stops."""

import logging
import os
import resource
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from pathlib import Path

import trio

from rhizoctl.common import platforms
from rhizod.base.rpc.budget import Budget
from rhizod.base.rpc.connection import Connection
from rhizod.base.rpc.eager_socket import EagerSocket
from rhizod.base.rpc.errors import RhizoError, Unavailable

log = logging.getLogger(__name__)

SHUTDOWN_GRACE = 3
"""Seconds that calls in progress get to finish when the daemon stops."""
MAX_CONNECTIONS = 4096
MIN_BUDGET = 128 * 1024 * 1024
"""Bytes held for all clients together, or four requests of the largest size if that is more."""


class Server:
    """Accepts this user's connections on a Unix socket, and passes each to `serve`."""

    def __init__(
        self,
        path: Path,
        serve: Callable[[Connection], Awaitable[None]],
        max_bytes: int,
        max_depth: int,
    ) -> None:
        self._path = path
        self._serve = serve
        self._max_bytes = max_bytes
        self._max_depth = max_depth
        # A connection may take a second descriptor, to watch its owner.
        by_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 2 // 5
        self._budget = Budget(min(MAX_CONNECTIONS, by_files), max(MIN_BUDGET, 4 * max_bytes))
        self._accepting = trio.CancelScope()
        self.connections: set[Connection] = set()

    async def listen(self, nursery: trio.Nursery) -> None:
        """Bind the socket afresh. Only the holder of the daemon's lock may call this."""
        self._accepting.cancel()
        self._accepting = trio.CancelScope()
        self._path.unlink(missing_ok=True)
        listening = trio.socket.socket(socket.AF_UNIX)
        await listening.bind(str(self._path))
        self._path.chmod(0o600)
        self._bound = self._path.stat()
        listening.listen(socket.SOMAXCONN)
        nursery.start_soon(self._accept, trio.SocketListener(listening), self._accepting, nursery)

    async def close(self) -> None:
        self._accepting.cancel()
        with suppress(FileNotFoundError):
            if os.path.samestat(self._bound, self._path.stat()):  # else a newer daemon bound it
                self._path.unlink()
        error = Unavailable("stopping", "The daemon is stopping.", "Run `rhizoctl daemon start`.")
        for connection in self.connections:
            connection.close(error)
        with trio.move_on_after(SHUTDOWN_GRACE):
            while self.connections:
                await trio.sleep(0.01)
        for connection in self.connections:
            connection.disconnect(error)

    async def _accept(
        self, listener: trio.SocketListener, scope: trio.CancelScope, nursery: trio.Nursery
    ) -> None:
        with scope:
            await trio.serve_listeners(self._handle, [listener], handler_nursery=nursery)

    async def _handle(self, stream: trio.SocketStream) -> None:
        try:
            accepted = socket.socket(fileno=stream.socket.detach())
            with closing(EagerSocket(accepted)) as eager:
                pid, uid = platforms.current.peer_of(accepted)
                if uid != os.getuid():
                    log.warning("refused a connection from user %d", uid)
                    return
                limits = self._budget, self._max_bytes, self._max_depth
                await self._admit_and_serve(Connection(eager, pid, *limits))
        except Exception:
            log.exception("a connection failed")

    async def _admit_and_serve(self, connection: Connection) -> None:
        try:
            self._budget.admit(connection)
        except RhizoError as error:
            return connection.disconnect(error)
        self.connections.add(connection)
        try:
            await self._serve(connection)
        finally:
            self.connections.discard(connection)
            self._budget.release(connection)
