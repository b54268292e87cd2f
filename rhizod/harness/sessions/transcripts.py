"""How an adapter describes its harness's transcripts, so that history and feeds can read them."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from rhizod.base.edits.install_site import InstallSite
from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.tool_calls import CallPart

AssistantAction = tuple[Literal["text", "tool", "turn"], str]
"""One action of the assistant: text that it said, a tool's name, or how its turn ended."""

Stored = tuple[str, str, float]
"""A transcript's path, a version string that changes with the file, and its modification time."""

BLOCK = 16 * 1024
"""Bytes to read at once. It is small, because each read is a chance for the event loop to run."""
TURN_ENDED: AssistantAction = ("turn", "ended")
TURN_INTERRUPTED: AssistantAction = ("turn", "interrupted")


@dataclass(frozen=True)
class TokenUsage:
    """The tokens of one request to the model, cached input included."""

    tokens: int
    of: str = ""
    """The request's id. Of several counts with one id, the highest holds."""
    resets_at: float | None = None
    """When the exhausted usage limit lifts, if there is one."""
    total: int = 0
    """The conversation's running total, if the harness keeps one. Its rise overrules `tokens`."""


@dataclass
class TranscriptLine:
    """All that Rhizo takes from one line of a transcript: never reasoning, or a tool's contents."""

    timestamp: str = ""
    """ISO 8601, with a zone."""
    deeds: Sequence[AssistantAction] = ()
    prompt: str = ""
    """What the user asked. Only a handoff's brief shows this: no feed, history or paired host."""
    cwd: str = ""
    branch: str = ""
    title: str = ""
    """The title that the user gave the session. It takes priority over `automatic_title`."""
    automatic_title: str = ""
    subagent: bool = False
    """The line is a subagent's. If the first line to give a `cwd` is, so is the whole file."""
    usage: TokenUsage | None = None
    calls: Sequence[CallPart] = ()


class Format:
    """A transcript format. By default JSON Lines, with one append-only file for each session."""

    pattern: str
    """A glob under the harness's `folder`."""
    archived: tuple[str, ...] = ()
    """Globs for the transcripts of sessions that the user has archived."""
    side_files: "ExtraUsageFiles | None" = None
    calls: "Format | None" = None
    """Reads `TranscriptLine.calls` from the same files, for a harness whose events lack them."""

    def folder(self, site: InstallSite) -> Path | None:
        """Return the folder of the transcripts, if that is not the harness's `folder`."""
        return None

    def stored(self, folder: str) -> Iterator[Stored]:
        """Yield every transcript under `folder`."""
        for pattern in (self.pattern, *self.archived):
            for path in glob.iglob(f"{glob.escape(folder)}/{pattern}"):  # noqa: PTH207 - for speed
                with suppress(OSError):
                    found = os.lstat(path)
                    version = f"{found.st_ino} {found.st_size} {found.st_ctime_ns}"
                    yield path, version, found.st_mtime

    def open(self, path: Path) -> BinaryIO:
        """Open a transcript, without blocking if it is a pipe.

        Raises `OSError` for a symbolic link, which could lead anywhere.
        """

        def open_without_following(name: str, flags: int) -> int:
            return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)

        return open(path, "rb", buffering=BLOCK, opener=open_without_following)

    def session(self, path: Path) -> str:
        """The id of the session that a file belongs to."""
        return path.stem

    def read(self, line: Payload) -> TranscriptLine:
        raise NotImplementedError


class ExtraUsageFiles(Format):
    """The files beside a transcript that count more of its session's tokens, as for subagents."""

    def of(self, transcript: Path) -> list[Path]:
        raise NotImplementedError
