"""A connection's output: whole lines, in order, buffered while the client is slow to read."""

from collections.abc import Callable
from contextlib import suppress

import trio

from rhizod.base.rpc.eager_socket import EagerSocket

WRITE_TIMEOUT = 60
"""Seconds that a client may read nothing while output waits for it."""


class OutputBuffer:
    """Sends lines to a client without blocking, and buffers what the socket does not take.

    `charge` is called with each change in the number of buffered bytes.
    """

    def __init__(self, socket: EagerSocket, charge: Callable[[int], None]) -> None:
        self._socket = socket
        self._charge = charge
        self._backlog = bytearray()
        self._writer = trio.lowlevel.ParkingLot()
        self._drainers = trio.lowlevel.ParkingLot()

    @property
    def is_empty(self) -> bool:
        return not self._backlog

    def put(self, frame: bytes) -> None:
        """Send a line now, or buffer it. The line is dropped if the client has gone."""
        line = frame + b"\n"
        try:
            sent = 0 if self._backlog else self._socket.send_nowait(line)
        except OSError:
            return
        if sent < len(line):
            self._backlog += memoryview(line)[sent:]
            self._writer.unpark()
            self._charge(len(line) - sent)

    async def drain(self, down_to: int = 0) -> None:
        """Wait, if need be, until no more than this many bytes are left to send."""
        while len(self._backlog) > down_to:
            await self._drainers.park()

    async def run(self) -> None:
        """Send the backlog as the client reads. Disconnect a client that stops reading."""
        while True:
            if not self._backlog:
                await self._writer.park()
            try:
                with trio.fail_after(WRITE_TIMEOUT):
                    await self._socket.wait_for_room()
                self._discard(self._socket.send_nowait(self._backlog))
            except trio.TooSlowError:
                self.hang_up()
            except OSError:
                self._discard(len(self._backlog))

    def hang_up(self, last_frame: bytes = b"") -> None:
        """Close the socket and drop the backlog.

        If there is none, try to send `last_frame` first.
        """
        if last_frame and not self._backlog:
            with suppress(OSError):
                self._socket.send_nowait(last_frame + b"\n")
        self._socket.close()
        self._discard(len(self._backlog))

    def _discard(self, size: int) -> None:
        del self._backlog[:size]
        self._charge(-size)
        self._drainers.unpark_all()
