"""A socket that yields to trio's scheduler only when it has to wait.

trio's own sockets yield on every call and read before they wait. For a small request and its
answer, that doubles the event loop's iterations and the system calls.
"""

import socket
from contextlib import suppress

import trio

CHUNK = 64 * 1024


class EagerSocket:
    """Wraps a connected socket.

    Every failure is an `OSError`. One task may receive at a time, and one may send.
    """

    def __init__(self, connected: socket.socket) -> None:
        connected.setblocking(False)
        self._socket = connected

    async def receive(self) -> bytes:
        """Return the next bytes, or `b""` once either end has closed."""
        while self._socket.fileno() >= 0:
            try:
                await trio.lowlevel.wait_readable(self._socket)
                return self._socket.recv(CHUNK)
            except (BlockingIOError, trio.ClosedResourceError):
                continue
        return b""

    def send_nowait(self, data: bytes | bytearray | memoryview) -> int:
        """Send what fits without waiting, and return how much that was."""
        try:
            return self._socket.send(data)
        except BlockingIOError:
            return 0

    async def wait_for_room(self) -> None:
        if self._socket.fileno() >= 0:
            with suppress(trio.ClosedResourceError):  # the next `send_nowait` reports the closure
                await trio.lowlevel.wait_writable(self._socket)

    async def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest := rest[self.send_nowait(rest) :]:
            await self.wait_for_room()

    def stop_receiving(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RD)

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            trio.lowlevel.notify_closing(self._socket)
            self._socket.close()
