"""Which of the waiting commands go to the server next. No I/O happens here.

The server runs a pipeline from start to end, so a quick command waits for all that is ahead of it.
Commands go in order, except that large ones take turns, and quick ones pass them.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import trio

from rhizod.core.store.slices import SLICE_BYTES
from rhizod.core.store.transport import Command

MAX_BATCH = 64
"""The most commands in one pipeline. This bounds the replies that the server buffers at once."""


@dataclass(slots=True, eq=False)
class Call:
    """One command for the server and, once `done` is set, its reply."""

    command: Command
    space: str | None = None
    """For a script, the key space in which its reply may ring the doorbell."""
    size: int = 0
    """For a script, the size of its JSON arguments in bytes."""
    fetches: bool = False
    """Whether the reply holds users' text, and so may be large."""
    done: trio.Event = field(default_factory=trio.Event)
    reply: Any = None


class Scheduler:
    """The queue of unsent calls."""

    def __init__(self) -> None:
        self.waiting: deque[Call] = deque()
        self._replies_are_small: dict[str | None, bool] = {}
        """By key space: whether its latest traffic suggests that replies will be small."""

    def next_batch(self) -> list[Call]:
        """Take the calls for the next pipeline: the quick ones, and then at most one large one.

        A key space whose replies may be large gets only one fetch in a batch, as a probe.
        """
        quick: list[Call] = []
        large: list[Call] = []
        deferred: list[Call] = []
        probed: set[str | None] = set()
        while self.waiting and len(quick) + len(large) < MAX_BATCH:
            call = self.waiting.popleft()
            if call.size > SLICE_BYTES:
                self._replies_are_small[call.space] = False
                (deferred if large else large).append(call)
            elif call.fetches and not self._replies_are_small.get(call.space):
                (deferred if call.space in probed else quick).append(call)
                probed.add(call.space)
            else:
                quick.append(call)
        self.waiting.extendleft(reversed(deferred))
        return quick + large

    def note_reply(self, call: Call, size: int) -> None:
        """Record a reply's size, to predict whether the key space's next fetches will be small."""
        if call.fetches:
            self._replies_are_small[call.space] = max(size, call.size) <= SLICE_BYTES
