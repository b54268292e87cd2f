"""A WebSocket over TLS 1.3, with the other end's key known before a byte of ours is sent."""

import errno
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Any

import trio
from trio_websocket import (
    ConnectionClosed,
    WebSocketConnection,
    wrap_client_stream,
    wrap_server_stream,
)

from rhizoctl.common import platforms
from rhizod.base.rpc.errors import Refused
from rhizod.peers.transport import _identity, frames
from rhizod.peers.transport.endpoints import Endpoint
from rhizod.peers.transport.errors import SILENT, LinkLost

STRANGER_BYTES = 16 * 1024
"""The most bytes that a caller may send before it has shown that it is a peer."""
CLOSE_TIMEOUT = 1
_REVOKED, _TOO_LARGE = 4001, 1009
_SIZES: dict[str, Any] = {"max_message_size": frames.MAX_FRAME, "receive_buffer_size": 64 * 1024}


class _GuardedStream(trio.abc.Stream):
    """A stream that fails when the other end falls silent, or exceeds its byte budget.

    Any bytes break the silence, so a long frame may arrive slowly.
    """

    def __init__(self, stream: trio.abc.Stream, silence_limit: float) -> None:
        self._stream = stream
        self._silence_limit = silence_limit
        self.budget: float = STRANGER_BYTES
        self.is_open = False
        self.fell_silent = False

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        try:
            with trio.fail_after(self._silence_limit):
                data = await self._stream.receive_some(max_bytes)
        except trio.TooSlowError:
            self.fell_silent = True
            raise LinkLost(SILENT) from None
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            data = b""
        self.budget -= len(data)
        if self.budget < 0:
            raise LinkLost("it sent too much")
        if not data and not self.is_open:  # the library would wait for ever for its handshake
            raise LinkLost("it does not accept this host's key")
        return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self._stream.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await trio.aclose_forcefully(self._stream)


class Wire:
    """An open WebSocket to another host. Once it has closed, using it raises `LinkLost`."""

    def __init__(
        self, socket: WebSocketConnection, stream: _GuardedStream, proved: str | None
    ) -> None:
        self._socket = socket
        self._stream = stream
        self.certificate = proved
        """The other end has proved that it holds this certificate's key."""

    @property
    def fell_silent(self) -> bool:
        return self._stream.fell_silent

    def trust(self) -> None:
        """Lift the limit on the bytes that the other end may send."""
        self._stream.budget = float("inf")

    async def send(self, frame: bytes) -> None:
        with self._closing_as_loss():
            await self._socket.send_message(frame)

    async def receive(self) -> bytes:
        with self._closing_as_loss():
            message = await self._socket.get_message()
        return message.encode() if isinstance(message, str) else message

    async def send_heartbeat(self) -> None:
        with self._closing_as_loss():
            await self._socket.pong()

    async def hang_up(self, *, revoked: bool = False) -> None:
        with trio.move_on_after(CLOSE_TIMEOUT):
            await self._socket.aclose(_REVOKED if revoked else 1000)

    @contextmanager
    def _closing_as_loss(self) -> Iterator[None]:
        try:
            yield
        except ConnectionClosed as closed:
            code = closed.reason.code if closed.reason else None
            reason = "a frame was too large" if code == _TOO_LARGE else "it closed the connection"
            raise LinkLost(
                SILENT if self.fell_silent else reason, revoked=code == _REVOKED
            ) from None


def _why_unreachable(endpoint: Endpoint, error: OSError) -> str:
    reason = f"nothing answers at {endpoint}"
    # trio gives the error of each address that it tried.
    attempts = error.__cause__.exceptions if isinstance(error.__cause__, ExceptionGroup) else ()
    for attempt in attempts:
        if isinstance(attempt, OSError) and attempt.errno and attempt.errno != errno.ECONNREFUSED:
            advice = platforms.current.why_unreachable(attempt)
            return f"{reason} ({os.strerror(attempt.errno)}){f'. {advice}' if advice else ''}"
    return reason


@asynccontextmanager
async def dial(
    endpoint: Endpoint, context: ssl.SSLContext, pin: str, silence_limit: float
) -> AsyncIterator[Wire]:
    """Connect to `endpoint`, and refuse unless the host there has the id `pin`."""
    try:
        socket = await trio.open_tcp_stream(endpoint.host, endpoint.port)
    except OSError as error:
        raise LinkLost(_why_unreachable(endpoint, error)) from None
    async with socket:
        stream = trio.SSLStream(socket, context, https_compatible=True)
        proved = await _shake_hands(stream)
        if not proved or _identity.host_id(proved) != pin:
            raise Refused(
                "wrong_key",
                f"The host at {endpoint} does not have the expected key, and was told nothing.",
                "Its address or its key has changed, or it is an impostor. Ask for an invitation.",
            )
        upgrade = partial(wrap_client_stream, host="rhizo", resource="/", **_SIZES)
        async with _websocket(upgrade, _GuardedStream(stream, silence_limit), proved) as wire:
            wire.trust()
            yield wire


@asynccontextmanager
async def answer(
    socket: trio.SocketStream, context: ssl.SSLContext, silence_limit: float
) -> AsyncIterator[Wire]:
    """Accept an incoming connection. The caller may have no certificate."""

    async def upgrade(nursery: trio.Nursery, stream: _GuardedStream) -> WebSocketConnection:
        return await (await wrap_server_stream(nursery, stream, **_SIZES)).accept()

    stream = trio.SSLStream(socket, context, server_side=True, https_compatible=True)
    proved = await _shake_hands(stream)
    async with _websocket(upgrade, _GuardedStream(stream, silence_limit), proved) as wire:
        yield wire


async def _shake_hands(stream: trio.SSLStream[trio.SocketStream]) -> str | None:
    """Run the TLS handshake, and return the other end's certificate, if it showed one."""
    try:
        await stream.do_handshake()
    except trio.BrokenResourceError:
        raise LinkLost("the TLS handshake failed") from None
    certificate = stream.getpeercert(binary_form=True)
    return ssl.DER_cert_to_PEM_cert(certificate) if certificate else None


@asynccontextmanager
async def _websocket(
    upgrade: Callable[[trio.Nursery, Any], Awaitable[WebSocketConnection]],
    stream: _GuardedStream,
    proved: str | None,
) -> AsyncIterator[Wire]:
    """Open a WebSocket on `stream`, and keep exception groups from reaching the caller.

    An error of the block is raised as it is, and an error of the library's reader as `LinkLost`.
    """
    own: Exception | None = None
    try:
        async with trio.open_nursery() as nursery:
            wire = Wire(await upgrade(nursery, stream), stream, proved)
            stream.is_open = True
            try:
                yield wire
            except Exception as error:  # noqa: BLE001 - raised below, outside the group
                own = error
            nursery.cancel_scope.cancel()
    except ExceptionGroup as group:
        losses = (each for each in group.exceptions if isinstance(each, LinkLost))
        own = own or next(losses, LinkLost("it does not speak WebSocket properly"))
    if own:
        raise own
