"""The link to the private server, which needs no TLS, password or routing.

hiredis packs and parses, and the event loop does the rest. That saves a thread hop on every round
trip, and the time and memory that redis-py takes to load.
"""

import socket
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
        await self._socket.send(b"".join(map(hiredis.pack_command, commands)))  # type: ignore[arg-type]

    async def reply(self) -> Any:
        while (reply := self._parser.gets()) is False:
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

    async def exchange(self, commands: list[Command]) -> list[Any]:
        replies: list[Any] = []
        problem = "it does not answer"
        try:
            connection = self._connection = self._connection or _Connection(self._path)
            with trio.move_on_after(PATIENCE):
                await connection.send(*commands)
                for _ in commands:
                    replies.append(await connection.reply())
                return replies
        except OSError as error:
            problem = str(error)
        if self._connection:
            self._connection.close()
            self._connection = None
        return replies + [Outage(problem)] * (len(commands) - len(replies))

    async def subscribe(self, channel: str, hear: Hear) -> None:
        with suppress(OSError), closing(_Connection(self._path)) as connection:
            await connection.send(("SUBSCRIBE", channel))
            while not isinstance(reply := await connection.reply(), ErrorReply):
                hear(reply[2] if reply[0] == b"message" else None)

    def distrust(self) -> None:
        """A Unix socket cannot break unnoticed."""
