"""A connection's output: whole lines, in order, kept for a client that is behind."""

from collections.abc import Callable
from contextlib import suppress

import trio

from rhizod.base.rpc.eager_socket import EagerSocket

WRITE_TIMEOUT = 60
"""Seconds that a client may read nothing while output waits for it."""


class Outlet:
    """`charge` is told of the bytes that wait for the client, and of their going."""

    def __init__(self, socket: EagerSocket, charge: Callable[[int], None]) -> None:
        self._socket = socket
        self._charge = charge
        self._backlog = bytearray()
        self._behind = trio.lowlevel.ParkingLot()
        self._catching_up = trio.lowlevel.ParkingLot()

    def put(self, frame: bytes) -> None:
        """Send a line now or later. One for a client that has gone is dropped."""
        line = frame + b"\n"
        try:
            sent = 0 if self._backlog else self._socket.offer(line)
        except OSError:
            return
        if sent < len(line):
            self._backlog += memoryview(line)[sent:]
            self._behind.unpark()
            self._charge(len(line) - sent)

    async def drain(self, down_to: int = 0) -> None:
        """Wait, if need be, until no more than this many bytes are left to send."""
        while len(self._backlog) > down_to:
            await self._catching_up.park()

    async def run(self) -> None:
        """Send the backlog as the client reads. Hang up on one that does not."""
        while True:
            if not self._backlog:
                await self._behind.park()
            try:
                with trio.fail_after(WRITE_TIMEOUT):
                    await self._socket.wait_for_room()
                self._forget(self._socket.offer(self._backlog))
            except trio.TooSlowError:
                self.hang_up()
            except OSError:
                self._forget(len(self._backlog))

    def hang_up(self, last_frame: bytes = b"") -> None:
        if last_frame and not self._backlog:
            with suppress(OSError):
                self._socket.offer(last_frame + b"\n")
        self._socket.close()
        self._forget(len(self._backlog))

    def _forget(self, size: int) -> None:
        del self._backlog[:size]
        self._charge(-size)
        self._catching_up.unpark_all()
