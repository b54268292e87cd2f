"""The link to the private server, which needs no TLS, password or routing.

hiredis packs and parses, and the event loop does the rest. That saves a thread hop on every round
trip, and the time and memory that redis-py takes to load.
"""

import socket
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import hiredis
import trio

from rhizod.base.rpc.eager_socket import EagerSocket
from rhizod.core.store.transport import (
    STORE_TIMEOUT,
    Command,
    ErrorReply,
    OnMessage,
    Outage,
    ReplyTimeout,
)


class _Connection:
    def __init__(self, path: Path) -> None:
        with socket.socket(socket.AF_UNIX) as connecting:
            connecting.setblocking(False)  # a Unix socket connects or fails at once
            connecting.connect(str(path))
            self._socket = EagerSocket(connecting.dup())
        self._parser = hiredis.Reader(protocolError=OSError, replyError=ErrorReply)

    async def send(self, *commands: Any) -> None:
        await self._socket.send(b"".join(map(hiredis.pack_command, commands)))

    async def receive(self) -> Iterator[Any]:
        """Wait for more bytes, and return the replies that they complete, which may be none."""
        if not (data := await self._socket.receive()):
            raise ConnectionResetError("the server closed the connection")
        self._parser.feed(data)
        return self._replies()

    def _replies(self) -> Iterator[Any]:
        while (reply := self._parser.gets()) is not False:
            yield reply

    def close(self) -> None:
        self._socket.close()


class DirectLink:
    """The `Transport` for the private server's Unix socket."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: _Connection | None = None

    async def exchange(self, commands: list[Command], deliver: Callable[[Any], None]) -> None:
        """Send the commands, and deliver each reply at once, so that large ones do not pile up."""
        left = len(commands)
        outage: Outage = ReplyTimeout("it does not answer")
        try:
            self._connection = self._connection or _Connection(self._path)
            with trio.move_on_after(STORE_TIMEOUT) as silence:
                await self._connection.send(*commands)
                while left:
                    for reply in await self._connection.receive():
                        deliver(reply)
                        left -= 1
                    if left:
                        silence.relative_deadline = STORE_TIMEOUT
        except OSError as error:
            outage = Outage(str(error))
        finally:
            if left and self._connection:  # unread replies would be matched to later commands
                self._connection.close()
                self._connection = None
        for _ in range(left):
            deliver(outage)

    async def subscribe(self, channel: str, on_message: OnMessage) -> None:
        with suppress(OSError), closing(_Connection(self._path)) as connection:
            await connection.send(("SUBSCRIBE", channel))
            while True:
                for reply in await connection.receive():
                    if isinstance(reply, ErrorReply):
                        return
                    on_message(reply[2] if reply[0] == b"message" else None)

    def force_reconnect(self) -> None:
        """Do nothing: a Unix socket cannot break unnoticed."""
