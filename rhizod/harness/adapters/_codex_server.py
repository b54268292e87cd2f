"""A client of Codex's app-server: JSON-RPC in WebSocket frames on a Unix socket."""

import json
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import trio
from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import ProtocolError

from rhizoctl.common import __version__
from rhizod.harness.sessions.payload import Payload


class AppServer:
    """One connection to an app-server. Only one task may use it at a time."""

    def __init__(self, stream: trio.SocketStream, failure: type[BaseException]) -> None:
        self._stream, self._failure = stream, failure
        self._frames = WSConnection(ConnectionType.CLIENT)
        self._received: deque[events.Event] = deque()
        self._unread: deque[Payload] = deque()
        self._last_id = 0

    async def handshake(self) -> None:
        await self._send(events.Request(host="localhost", target="/"))
        if not isinstance(await self._receive(), events.AcceptConnection):
            raise ConnectionRefusedError
        client = {"name": "rhizo", "version": __version__}
        # Only a client that asks for the experimental methods may list background commands.
        await self.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        await self._send(events.TextMessage(json.dumps({"method": "initialized"})))

    async def call(self, method: str, **params: Any) -> Payload:
        """Send a request and return its result. Other messages are kept for `next_message`."""
        self._last_id += 1
        request = {"id": self._last_id, "method": method, "params": params}
        await self._send(events.TextMessage(json.dumps(request)))
        while (reply := await self._message()).get("id") != self._last_id or "method" in reply:
            self._unread.append(reply)
        if "error" in reply:
            raise self._failure(f"Codex refused {method}: {reply.text('error', 'message')[:200]}")
        return reply.part("result")

    async def await_notification(self, method: str) -> None:
        while (await self.next_message()).get("method") != method:
            pass

    async def status_of(self, thread: str) -> Payload:
        return (await self.call("thread/read", threadId=thread)).part("thread", "status")

    async def next_message(self) -> Payload:
        """Return the next notification or request from the server."""
        return self._unread.popleft() if self._unread else await self._message()

    async def respond(self, request: Payload, **result: Any) -> None:
        await self._send(events.TextMessage(json.dumps({"id": request["id"], "result": result})))

    async def _message(self) -> Payload:
        text = ""
        while True:
            if isinstance(event := await self._receive(), events.TextMessage):
                text += event.data
                if event.message_finished:
                    return Payload.parse(text)

    async def _send(self, event: events.Event) -> None:
        await self._stream.send_all(self._frames.send(event))

    async def _receive(self) -> events.Event:
        while not self._received:
            if not (data := await self._stream.receive_some()):
                raise ConnectionResetError
            self._frames.receive_data(bytes(data))
            self._received.extend(self._frames.events())
        return self._received.popleft()


@asynccontextmanager
async def connect(
    socket: Path, timeout: float, failure: type[BaseException]
) -> AsyncIterator[AppServer]:
    """Yield a connection to the app-server at `socket`. `timeout` covers the whole block.

    A timeout, a lost connection or a refused request raises `failure`.
    """
    try:
        with trio.fail_after(timeout):
            # Follow Codex's symlink first: the link's own path may be too long for a socket.
            async with await trio.open_unix_socket(socket.resolve()) as stream:
                await (server := AppServer(stream, failure)).handshake()
                yield server
    except (OSError, ProtocolError, trio.BrokenResourceError, trio.TooSlowError):
        raise failure("Codex's background server does not answer.") from None
