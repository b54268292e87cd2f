"""The link to the private server, which needs no TLS, password or routing.

hiredis packs and parses, and the event loop does the rest. That saves a thread hop on every round
trip, and the time and memory that redis-py takes to load.
"""

import socket
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import hiredis
import trio

from rhizod.base.rpc.eager_socket import EagerSocket
from rhizod.core.store.transport import STORE_TIMEOUT, Command, ErrorReply, Hear, Outage, Silence


class _Connection:
    def __init__(self, path: Path) -> None:
        with socket.socket(socket.AF_UNIX) as dialling:
            dialling.setblocking(False)  # a Unix socket connects or fails at once
            dialling.connect(str(path))
            self._socket = EagerSocket(dialling.dup())
        self._parser = hiredis.Reader(protocolError=OSError, replyError=ErrorReply)

    async def send(self, *commands: Any) -> None:
        await self._socket.send(b"".join(map(hiredis.pack_command, commands)))

    async def reply(self, silence: trio.CancelScope | None = None) -> Any:
        """The next reply. Every sign of life puts off the deadline of `silence`."""
        while (reply := self._parser.gets()) is False:
            if not (data := await self._socket.receive()):
                raise ConnectionResetError("the server closed the connection")
            self._parser.feed(data)
            if silence:
                silence.relative_deadline = STORE_TIMEOUT
        return reply

    def close(self) -> None:
        self._socket.close()


class DirectLink:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: _Connection | None = None

    async def exchange(self, commands: list[Command], deliver: Callable[[Any], None]) -> None:
        """Each reply is delivered as it comes, so that large ones do not pile up."""
        left = len(commands)
        outage: Outage = Silence("it does not answer")
        try:
            self._connection = self._connection or _Connection(self._path)
            with trio.move_on_after(STORE_TIMEOUT) as silence:
                await self._connection.send(*commands)
                while left:
                    deliver(await self._connection.reply(silence))
                    left -= 1
        except OSError as error:
            outage = Outage(str(error))
        finally:
            if left and self._connection:  # its replies are out of step now
                self._connection.close()
                self._connection = None
        for _ in range(left):
            deliver(outage)

    async def subscribe(self, channel: str, hear: Hear) -> None:
        with suppress(OSError), closing(_Connection(self._path)) as connection:
            await connection.send(("SUBSCRIBE", channel))
            while not isinstance(reply := await connection.reply(), ErrorReply):
                hear(reply[2] if reply[0] == b"message" else None)

    def distrust(self) -> None:
        """A Unix socket cannot break unnoticed."""
