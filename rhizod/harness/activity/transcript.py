"""Reads a transcript of any size, from either end, a line at a time."""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, TypeVar, TypeVarTuple

import trio

from rhizod.harness.activity.items import Item, gap, visible_items
from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.transcripts import BLOCK, Format, TranscriptLine

T = TypeVar("T")
Args = TypeVarTuple("Args")

LONGEST_LINE = 2 * 1024 * 1024
_LANDMARK_KEY = os.urandom(16)
# Readers compete with the event loop for the interpreter, and must leave threads for the store.
_READERS = trio.CapacityLimiter(3)


@dataclass
class Line:
    start: int
    end: int
    data: bytes | None
    """The line's bytes, or None if the line is longer than `LONGEST_LINE`."""


class Transcript:
    """A transcript, up to its last whole line when it was opened. Use it through `in_thread`."""

    def __init__(self, file: BinaryIO, format: Format) -> None:
        self._file = file
        self._format = format
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "Not a regular file")
        self.size = self._without_unfinished_line(status.st_size)

    def forward(self, start: int = 0) -> Iterator[Line]:
        while start < self.size:
            self._file.seek(start)
            if not (data := self._file.readline(LONGEST_LINE + 1)):
                return
            length, rest = len(data), data
            while rest and not rest.endswith(b"\n"):
                length += len(rest := self._file.readline(BLOCK))
            yield Line(start, start + length, data if length <= LONGEST_LINE else None)
            start += length

    def backward(self, end: int) -> Iterator[Line]:
        while end > 0:
            yield (line := self._line_ending_at(end))
            end = line.start

    def record(self, line: Line) -> TranscriptLine | None:
        """Parse a line. Returns None if the line is too long or is not a JSON object."""
        if line.data is None:
            return None
        try:
            fields = json.loads(line.data.decode(errors="replace").lstrip("\ufeff").strip() or "{}")
        except (ValueError, RecursionError):
            return None
        return self._format.read(Payload(fields)) if isinstance(fields, dict) else None

    def items(self, line: Line) -> list[Item]:
        """Return the items of a line that others may see, or a gap if it cannot be parsed."""
        if not (record := self.record(line)):
            return [gap(f"a record was {'too large' if line.data is None else 'unreadable'}")]
        return (
            visible_items(record.deeds, time_of(record))
            if record.deeds and not record.subagent
            else []
        )

    def landmark(self, offset: int, key: bytes = _LANDMARK_KEY) -> str:
        """Return a hash of the bytes before `offset`, which changes if the file is rewritten.

        The hash is keyed, so with the default, secret key it reveals nothing of the text.
        """
        before = os.pread(self._file.fileno(), min(offset, 256), max(offset - 256, 0))
        return hashlib.blake2s(before, digest_size=4, key=key).hexdigest()

    def _without_unfinished_line(self, size: int) -> int:
        if not size or os.pread(self._file.fileno(), 1, size - 1) == b"\n":
            return size
        last = self._line_ending_at(size)
        return size if self.record(last) else last.start

    def _line_ending_at(self, end: int) -> Line:
        descriptor, start, newline = self._file.fileno(), end - 1, -1
        while start > 0 and newline < 0:
            length = min(start, BLOCK)
            start -= length
            newline = os.pread(descriptor, length, start).rfind(b"\n")
        start += newline + 1
        fits = end - start <= LONGEST_LINE
        return Line(start, end, os.pread(descriptor, end - start, start) if fits else None)


@contextmanager
def opened(path: Path, format: Format) -> Iterator[Transcript]:
    with format.open(path) as file:
        yield Transcript(file, format)


async def in_thread(read: Callable[[*Args], T], *args: *Args) -> T:
    return await trio.to_thread.run_sync(read, *args, limiter=_READERS)


def time_of(record: TranscriptLine) -> datetime | None:
    try:
        moment = datetime.fromisoformat(record.timestamp)
        return moment.astimezone(UTC) if moment.tzinfo and 1970 < moment.year < 9000 else None
    except ValueError:
        return None
