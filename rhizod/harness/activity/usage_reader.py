"""Reads how many tokens a session used and when, from its transcript and those of its subagents."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import trio

from rhizod.harness.activity import transcript
from rhizod.harness.sessions.interface import Harness
from rhizod.harness.sessions.transcripts import Format, TokenUsage, TranscriptLine


class UsageReader:
    """What one session's transcripts have shown so far. Each `read` takes only the new lines.

    A request is known by its id, so it counts once however often its file is moved or rewritten.
    """

    def __init__(self, harness: Harness) -> None:
        self.resets_at: float | None = None
        """When the exhausted usage limit lifts, if there is one."""
        self.edited_at = 0.0
        """When the model last called a tool that edits files."""
        self._harness = harness
        self._lock = trio.StrictFIFOLock()
        self._places: dict[Path, tuple[int, str]] = {}
        """For each file, how far it has been read, and the landmark there."""
        self._requests: dict[str, tuple[float, int]] = {}
        """The time and the tokens of each request."""
        self._total = 0

    def tokens(self, since: float = -math.inf, until: float = math.inf) -> int:
        return sum(tokens for at, tokens in self._requests.values() if since <= at < until)

    async def read(self, path: str | None) -> None:
        if not (path and (format := self._harness.transcripts)):
            return
        async with self._lock:
            with trio.CancelScope(shield=True):  # the lines are not read a second time
                found = await transcript.in_thread(self._read_files, Path(path), format)
            for at, usage in found:
                self._count(at, usage)

    def _count(self, at: float, usage: TokenUsage) -> None:
        first_at, most = self._requests.get(usage.of, (at, 0))
        if not usage.total:
            self._requests[usage.of] = (first_at, max(most, usage.tokens))
        elif usage.of not in self._requests:
            # A fork's first total includes its parent's, and a full context resets the total.
            has_risen = 0 < self._total < usage.total
            self._requests[usage.of] = (
                at,
                usage.total - self._total if has_risen else usage.tokens,
            )
            self._total = usage.total

    def _read_files(self, path: Path, format: Format) -> list[tuple[float, TokenUsage]]:
        found = []
        for at, record in self._new_lines(path, format):
            if record.usage:
                found.append((at, record.usage))
                self.resets_at = record.usage.resets_at
            tools = (name for kind, name in record.deeds if kind == "tool")
            if any(name in self._harness.guarded_tools for name in tools):
                self.edited_at = at
        if side_files := format.side_files:
            with suppress(OSError):  # a folder was removed while it was being listed
                for each in side_files.of(path):
                    lines = self._new_lines(each, side_files)
                    found += [(at, record.usage) for at, record in lines if record.usage]
        return found

    def _new_lines(self, path: Path, format: Format) -> Iterator[tuple[float, TranscriptLine]]:
        """Yield each new line and its time. A session may be told to keep no transcript."""
        with suppress(OSError), transcript.opened(path, format) as file:
            start, landmark = self._places.get(path, (0, ""))
            is_same_file = start <= file.size and file.landmark(start) == landmark
            for line in file.forward(start if is_same_file else 0):
                if record := file.record(line):
                    written = transcript.time_of(record)
                    yield min(written.timestamp() if written else math.inf, time.time()), record
            self._places[path] = (file.size, file.landmark(file.size))
