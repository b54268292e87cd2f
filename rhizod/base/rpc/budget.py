"""Limits on clients' connections and memory, by process, so that a greedy one harms only itself."""

import logging
import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Protocol

import trio

from rhizod.base.rpc.errors import RhizoError, Unavailable

log = logging.getLogger(__name__)

LARGE_REQUEST = 1024 * 1024
"""Size in bytes past which requests are read one at a time, in turns.

Handling a request takes many copies of it.
"""
LONGEST_TURN = 2
"""Seconds that one large request may keep the turn."""
LONGEST_WAIT = 30
"""Seconds that a large request waits for the turn, so that stalled clients cannot block it."""


class Client(Protocol):
    """What the budget needs of a connection."""

    pid: int

    def disconnect(self, error: RhizoError) -> None: ...


class Budget:
    """Counts connections, and the bytes held for each: unanswered requests and unread answers."""

    def __init__(self, max_connections: int, max_bytes: int) -> None:
        self._max_connections = max_connections
        self._max_bytes = max_bytes
        self._connections: Counter[int] = Counter()
        self._held: dict[Client, int] = {}
        self._total = 0
        self._turns = trio.Lock()

    def admit(self, client: Client) -> None:
        """Count a new connection, or raise `too_many_connections`."""
        if len(self._held) >= self._max_connections:
            raise _too_many(f"The daemon has {self._max_connections} connections, its limit.")
        if self._connections[client.pid] >= (share := self._max_connections // 2):
            raise _too_many(f"One process may have {share} connections to the daemon.")
        self._connections[client.pid] += 1
        self._held[client] = 0

    def release(self, client: Client) -> None:
        """Stop counting a connection and the bytes held for it."""
        if client in self._held:
            self._total -= self._held.pop(client)
            self._connections[client.pid] -= 1
            if not self._connections[client.pid]:
                del self._connections[client.pid]

    def meter(self, client: Client) -> Callable[[int], None]:
        """Return a function that adds to, or subtracts from, the bytes held for `client`.

        Going over the budget disconnects the greediest client.
        """
        reference = weakref.ref(client)  # the client holds its meter: avoid a reference cycle
        return lambda size: self._charge(reference(), size)

    async def take_turn(self, task_status: trio.TaskStatus[trio.CancelScope]) -> None:
        """Wait until no other large request is being handled, and then hold the turn.

        Run this with `nursery.start`, and cancel the scope that it returns to end the turn.
        """
        with ExitStack() as held:
            with trio.move_on_after(LONGEST_WAIT):
                await self._turns.acquire()
                held.callback(self._turns.release)
            with trio.move_on_after(LONGEST_TURN), trio.CancelScope() as turn:
                task_status.started(turn)
                await trio.sleep_forever()

    def _charge(self, client: Client | None, size: int) -> None:
        if client and client in self._held:
            self._held[client] += size
            self._total += size
            while self._total > self._max_bytes:
                self._disconnect_greediest()

    def _disconnect_greediest(self) -> None:
        by_process: Counter[int] = Counter()
        for client, size in self._held.items():
            by_process[client.pid] += size
        ((pid, size),) = by_process.most_common(1)
        client = max((each for each in self._held if each.pid == pid), key=self._held.__getitem__)
        log.warning("dropped a connection of process %d, for which %d bytes were held", pid, size)
        self.release(client)
        client.disconnect(
            Unavailable(
                "overloaded",
                f"The daemon holds {self._max_bytes} bytes for its clients, and most for this one.",
                "Finish each line, read the answers, and make fewer large calls at once.",
            )
        )


def _too_many(message: str) -> RhizoError:
    return Unavailable("too_many_connections", message, "Close some: one can carry many calls.")
