"""Feeds: the latest items of one session or agent, kept in memory while somebody follows it.

Adding an item never waits for a reader. A reader that falls behind finds a gap.
"""

import secrets
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

import trio
from pydantic import Field

from rhizod.base.rpc.registry import Model
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.activity.items import Item, gap, left_out

MAX_ITEMS = 500
MAX_BYTES = 128 * 1024
LONGEST_ITEM = 7000
LINGER = 120
"""Seconds that a feed outlives its last reader, who may be between two calls or reconnecting."""


class Position(Model):
    """A place in a feed: how many items and cues came before. `stream` is the feed's random id."""

    stream: str = Field(max_length=32)
    items: int = Field(ge=0)
    cues: int = Field(ge=0)


class Feed:
    def __init__(self) -> None:
        self.end = Position(stream=secrets.token_hex(6), items=0, cues=0)
        self.readers = 0
        self.left_at = trio.current_time()
        self.changed = trio.Event()
        self.last_publication = ""
        self._items: deque[Item] = deque()
        self._bytes = 0

    @property
    def is_abandoned(self) -> bool:
        return not self.readers and trio.current_time() - self.left_at > LINGER

    def add(self, items: Iterable[Item] = (), *, cue: bool = False) -> None:
        """Append items.

        `cue` marks a moment that is worth waking the followers who asked for wakes.
        """
        added = [item.cut_to(LONGEST_ITEM) for item in items]
        self._items += added
        self._bytes += sum(item.size for item in added)
        while len(self._items) > MAX_ITEMS or self._bytes > MAX_BYTES:
            self._bytes -= self._items.popleft().size
        if added or cue:
            end = self.end
            self.end = Position(
                stream=end.stream, items=end.items + len(added), cues=end.cues + int(cue)
            )
            self.notify()

    def notify(self) -> None:
        """Wake the tasks that wait for this feed to change."""
        changed, self.changed = self.changed, trio.Event()
        changed.set()

    def after(self, position: Position) -> list[Item]:
        """Return the items after `position`, beginning with a gap if some are lost."""
        if position.stream != self.end.stream:
            return [gap("the feed was cut off for a while"), *self._items]
        if (unread := max(self.end.items - position.items, 0)) > len(self._items):
            return [left_out(), *self._items]
        return list(islice(self._items, len(self._items) - unread, None))

    def has_cue_after(self, position: Position) -> bool:
        return self.end.cues > (position.cues if position.stream == self.end.stream else 0)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Count as a reader for the length of the block, which keeps the feed open."""
        self.readers += 1
        try:
            yield
        finally:
            self.readers -= 1
            self.left_at = trio.current_time()


class Feeds:
    """The open feeds, by session key or agent key.

    An agent's feed spans its successive sessions.
    """

    def __init__(self, daemon: Daemon) -> None:
        self._open: dict[str, Feed] = {}

    def open(self, key: str) -> Feed:
        self._open = {key: feed for key, feed in self._open.items() if not feed.is_abandoned}
        return self._open.setdefault(key, Feed())

    def of(self, *keys: str | None) -> list[Feed]:
        found = (self._open.get(key) for key in keys if key)
        return [feed for feed in found if feed and not feed.is_abandoned]

    def close(self, key: str) -> None:
        if feed := self._open.pop(key, None):
            feed.notify()

    def rename(self, old: str, new: str) -> None:
        if feed := self._open.pop(old, None):
            self._open.setdefault(new, feed)
            feed.notify()
