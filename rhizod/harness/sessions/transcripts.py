"""How a harness declares the transcripts that it writes, for history and following to read."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from rhizod.base.edits.install_site import Site
from rhizod.harness.sessions.payload import Payload

Deed = tuple[Literal["text", "tool", "turn"], str]
"""What the assistant said, the name of a tool that it used, or how its turn ended."""

Stored = tuple[str, str, float]
"""A transcript's path, a text that changes whenever it does, and when it was last written."""

BLOCK = 16 * 1024
"""Bytes to read at once. It is small, because each read is a chance for the event loop to run."""
TURN_ENDED: Deed = ("turn", "ended")
TURN_INTERRUPTED: Deed = ("turn", "interrupted")


@dataclass(frozen=True)
class Spent:
    tokens: int
    of: str = ""
    """What was counted: a response, or the whole session. A later count of it takes its place."""
    resets_at: float | None = None
    """When the limit that is used up lifts."""


@dataclass
class TranscriptLine:
    """All that may be known of one line. Reasoning and tool bodies have no place here."""

    timestamp: str = ""
    """ISO 8601, with a zone."""
    deeds: Sequence[Deed] = ()
    prompt: str = ""
    """What its user asked. Only a hand-off's brief has this: no feed, history or paired host."""
    cwd: str = ""
    branch: str = ""
    title: str = ""
    """The one that the user gave. It beats `automatic_title`."""
    automatic_title: str = ""
    subagent: bool = False
    """The line is a subagent's. If the first line to give a `cwd` is, so is the whole file."""
    usage: Spent | None = None


class Format:
    """JSON Lines, a file for each session, to which the harness only appends."""

    pattern: str
    """A glob under the harness's `folder`."""
    archived: tuple[str, ...] = ()
    """Globs for where it moves the sessions that its user puts away."""

    def folder(self, site: Site) -> Path | None:
        """Where they are, if not in the harness's `folder`."""
        return None

    def stored(self, folder: str) -> Iterator[Stored]:
        for pattern in (self.pattern, *self.archived):
            for path in glob.iglob(f"{glob.escape(folder)}/{pattern}"):  # noqa: PTH207 - for speed
                with suppress(OSError):
                    found = os.lstat(path)
                    version = f"{found.st_ino} {found.st_size} {found.st_ctime_ns}"
                    yield path, version, found.st_mtime

    def open(self, path: Path) -> BinaryIO:
        """Raises `OSError` for a link, which could lead anywhere. A pipe does not hang it."""

        def carefully(name: str, flags: int) -> int:
            return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)

        return open(path, "rb", buffering=BLOCK, opener=carefully)

    def session(self, path: Path) -> str:
        """The id of the session that a file belongs to."""
        return path.stem

    def read(self, line: Payload) -> TranscriptLine:
        raise NotImplementedError
