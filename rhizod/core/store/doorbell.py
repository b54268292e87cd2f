"""Waking waiters. A ring is only a hint: whoever hears one reads the state again."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import trio

EVERYTHING = "*"
REREAD = 60
"""Seconds after which a waiter reads the state again, in case a ring was lost."""
REREADS_A_SECOND = 3
"""With many waiters, each rereads less often, which caps the work of an idle daemon."""


class Doorbell:
    """This daemon's waiters on one server, by key space (one for each project) and topic."""

    def __init__(self) -> None:
        self._spaces: dict[str, dict[str, set[trio.Event]]] = {}
        self._waiters = 0

    @property
    def reread_after(self) -> float:
        return max(REREAD, self._waiters / REREADS_A_SECOND)

    @contextmanager
    def listening(self, space: str, topics: Iterable[str]) -> Iterator[trio.Event]:
        """Yield an event that is set when any of `topics` rings in `space`."""
        rung, topics = trio.Event(), set(topics)
        waiters = self._spaces.setdefault(space, {})
        for topic in topics:
            waiters.setdefault(topic, set()).add(rung)
        self._waiters += 1
        try:
            yield rung
        finally:
            self._waiters -= 1
            for topic in topics:
                waiters[topic].discard(rung)
                if not waiters[topic]:
                    del waiters[topic]

    def ring(self, space: str, topics: list[str]) -> None:
        waiters = self._spaces.get(space, {})
        for topic in waiters if EVERYTHING in topics else topics:
            for rung in waiters.get(topic, ()):
                rung.set()

    def ring_everywhere(self, topic: str) -> None:
        """Ring one topic in every key space."""
        for space in self._spaces:
            self.ring(space, [topic])

    def ring_everything(self, root: str = "") -> None:
        """Wake every waiter, or those in the spaces that begin with `root`."""
        for space in self._spaces:
            if space.startswith(root):
                self.ring(space, [EVERYTHING])

    def on_message(self, data: bytes | None, root: str, own_boot: str) -> None:
        """Ring for a pub/sub message from another daemon.

        None means that rings may have been lost.
        """
        if data is None:
            self.ring_everything(root)
            return
        with suppress(ValueError, TypeError, RecursionError):  # anyone may publish here
            boot, space, topics = json.loads(data)
            if boot != own_boot:
                self.ring(space, topics)
