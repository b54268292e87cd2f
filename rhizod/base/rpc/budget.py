"""What clients may use of the daemon, by process, so that a greedy one harms only itself."""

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
"""Bytes past which a request is read on only in its turn. Handling one takes many copies of it."""
LONGEST_TURN = 2
LONGEST_WAIT = 30
"""Seconds. Clients that stall in their turns must not shut the others out."""


class Client(Protocol):
    pid: int

    def expel(self, error: RhizoError) -> None: ...


class Budget:
    """Connections, and the bytes held for them: requests until answered, answers until read."""

    def __init__(self, max_connections: int, max_bytes: int) -> None:
        self._max_connections = max_connections
        self._max_bytes = max_bytes
        self._connections: Counter[int] = Counter()
        self._held: dict[Client, int] = {}
        self._total = 0
        self._turns = trio.Lock()

    def admit(self, client: Client) -> None:
        if len(self._held) >= self._max_connections:
            raise _too_many(f"The daemon has {self._max_connections} connections, its limit.")
        if self._connections[client.pid] >= (share := self._max_connections // 2):
            raise _too_many(f"One process may have {share} connections to the daemon.")
        self._connections[client.pid] += 1
        self._held[client] = 0

    def dismiss(self, client: Client) -> None:
        if client in self._held:
            self._total -= self._held.pop(client)
            self._connections[client.pid] -= 1
            if not self._connections[client.pid]:
                del self._connections[client.pid]

    def meter(self, client: Client) -> Callable[[int], None]:
        """A function to tell that more bytes are held, or fewer. It may expel the greediest."""
        reference = weakref.ref(client)  # the client keeps its meter, and a cycle would linger
        return lambda size: self._charge(reference(), size)

    async def take_turn(self, task_status: trio.TaskStatus[trio.CancelScope]) -> None:
        """Start once no other large request is being handled. Cancel the scope to end the turn."""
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
                self._expel_greediest()

    def _expel_greediest(self) -> None:
        by_process: Counter[int] = Counter()
        for client, size in self._held.items():
            by_process[client.pid] += size
        ((pid, size),) = by_process.most_common(1)
        client = max((each for each in self._held if each.pid == pid), key=self._held.__getitem__)
        log.warning("dropped a connection of process %d, for which %d bytes were held", pid, size)
        self.dismiss(client)
        client.expel(
            Unavailable(
                "overloaded",
                f"The daemon holds {self._max_bytes} bytes for its clients, and most for this one.",
                "Finish each line, read the answers, and make fewer large calls at once.",
            )
        )


def _too_many(message: str) -> RhizoError:
    return Unavailable("too_many_connections", message, "Close some: one can carry many calls.")
