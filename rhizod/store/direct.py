"""The link to the private server, which needs no TLS, password or routing.

hiredis packs and parses, and the event loop does the rest. That saves a thread hop on every round
trip, and the time and memory that redis-py takes to load.
"""

import math
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import hiredis
import trio

from rhizod.rpc.eager import EagerSocket
from rhizod.store.link import PATIENCE, Command, ErrorReply, Hear, Outage


class _Connection:
    def __init__(self, path: Path) -> None:
        with socket.socket(socket.AF_UNIX) as dialling:
            dialling.setblocking(False)  # a Unix socket connects or fails at once
            dialling.connect(str(path))
            self._socket = EagerSocket(dialling.dup())
        self._parser = hiredis.Reader(protocolError=OSError, replyError=ErrorReply)

    async def send(self, *commands: Command) -> None:
        with trio.fail_after(PATIENCE):
            await self._socket.send(b"".join(map(hiredis.pack_command, commands)))  # type: ignore[arg-type]

    async def reply(self, patience: float) -> Any:
        while (reply := self._parser.gets()) is False:
            with trio.fail_after(patience):
                if not (data := await self._socket.receive()):
                    raise ConnectionResetError("the server closed the connection")
            self._parser.feed(data)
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
        try:
            self._connection = self._connection or _Connection(self._path)
            await self._connection.send(*commands)
            while left:
                deliver(await self._connection.reply(PATIENCE))
                left -= 1
        except Exception as error:  # noqa: BLE001 - whatever it was, replies are now out of step
            if self._connection:
                self._connection.close()
                self._connection = None
            for _ in range(left):
                deliver(Outage(str(error) or "it does not answer"))

    async def subscribe(self, channel: str, hear: Hear) -> None:
        with suppress(OSError, trio.TooSlowError), closing(_Connection(self._path)) as connection:
            await connection.send(("SUBSCRIBE", channel))
            while not isinstance(reply := await connection.reply(math.inf), ErrorReply):
                hear(reply[2] if reply[0] == b"message" else None)

    def distrust(self) -> None:
        """A Unix socket cannot break unnoticed."""
