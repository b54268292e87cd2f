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
"""Commands in one pipeline. It bounds the replies that the server holds for us at once."""


@dataclass(slots=True, eq=False)
class Call:
    command: Command
    space: str | None = None
    """Of a script: where its reply may ring the doorbell."""
    size: int = 0
    """Of a script's arguments."""
    fetches: bool = False
    """Its reply holds users' text, and so may be large."""
    done: trio.Event = field(default_factory=trio.Event)
    reply: Any = None


class Scheduler:
    def __init__(self) -> None:
        self.waiting: deque[Call] = deque()
        self._fetching_little: dict[str | None, bool] = {}
        """By key space: whether its latest traffic suggests that replies will be small."""

    def next_batch(self) -> list[Call]:
        quick: list[Call] = []
        large: list[Call] = []
        passed: list[Call] = []
        probed: set[str | None] = set()
        while self.waiting and len(quick) + len(large) < MAX_BATCH:
            call = self.waiting.popleft()
            if call.size > SLICE_BYTES:
                self._fetching_little[call.space] = False
                (passed if large else large).append(call)
            elif call.fetches and not self._fetching_little.get(call.space):
                (passed if call.space in probed else quick).append(call)
                probed.add(call.space)
            else:
                quick.append(call)
        self.waiting.extendleft(reversed(passed))
        return quick + large

    def note_reply(self, call: Call, size: int) -> None:
        if call.fetches:
            self._fetching_little[call.space] = max(size, call.size) <= SLICE_BYTES
