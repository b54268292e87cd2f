"""The output of one run of setup and the gate, with secrets masked before any of it is kept."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import trio

from rhizod.base.children import MIB

MASK = b"[REDACTED]"
TAIL_BYTES = 8000
LONGEST_SECRET = 64 * 1024
SHORT_WORD = 7
"""A secret of up to this many letters is masked only as a whole word, as others may contain it."""
LONGEST_SHOWN = 300
_ESCAPE_SEQUENCE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]?|\][^\x07\x1b\n]*|[ -/]*[0-~]?)")
_CONTROL = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]")
_WORD = re.compile(rb"[A-Za-z]+")


class Transcript:
    """Masks what commands print, appends it to `file` if there is one, and remembers the end."""

    def __init__(self, file: Path | None = None) -> None:
        self._file = file
        self._secrets: list[bytes] = []
        self._unfinished_line = b""
        self._tail = b""

    def hide(self, secrets: Iterable[str]) -> None:
        """Mask these values from now on."""
        known = {*self._secrets, *map(os.fsencode, secrets)}
        # The longest go first, since one may contain another.
        self._secrets = sorted(known, key=len, reverse=True)

    async def masked(self, text: str) -> str:
        data = await trio.to_thread.run_sync(self._mask, text.encode(errors="replace"))
        return data.decode(errors="replace")

    async def note(self, line: str) -> None:
        """Add a line of Rhizo's own, which is no part of any command's output."""
        await self.write(f"{line}\n".encode(errors="replace"))
        self._tail = b""

    async def write(self, data: bytes) -> None:
        if data:
            await trio.to_thread.run_sync(self._write, data)

    async def end_command(self) -> bytes:
        """Return the end of what was printed since the last `note`."""
        if self._unfinished_line:
            await self.write(b"\n")
        if len(self._tail) < TAIL_BYTES:
            return self._tail
        _, _, whole_lines = self._tail.partition(b"\n")
        return b"[...]\n" + (whole_lines or self._tail)

    def latest_line(self) -> str:
        """Return the last line that the running command has printed, as plain, masked text.

        A line that has not ended counts, since a row of dots or a progress bar is one.
        """
        # Both are masked after cleaning, since a colour code may lie inside a secret.
        unfinished = _last_visible_line(self._unfinished_line)[:LONGEST_SHOWN]
        line = self._without_begun_secret(unfinished) or _last_visible_line(self._tail)
        return " ".join(self._mask(line).decode(errors="replace").split())[:LONGEST_SHOWN]

    def _without_begun_secret(self, line: bytes) -> bytes:
        """Drop the end of a line that is not whole, if what follows could make it a secret."""
        for start in reversed(range(len(line))):
            rest = line[start:]
            if any(secret.startswith(rest) for secret in self._secrets):
                line = line[:start]
        return line

    def _write(self, data: bytes) -> None:
        # A secret may arrive in two pieces, so only whole lines are masked and kept.
        lines, newline, rest = (self._unfinished_line + data).rpartition(b"\n")
        masked = self._mask(lines + newline)
        if len(rest) > MIB:
            rest = self._mask(rest)
            masked, rest = masked + rest[:-LONGEST_SECRET], rest[-LONGEST_SECRET:]
        self._unfinished_line = rest
        self._tail = (self._tail + masked)[-TAIL_BYTES:]
        if self._file:
            # A full disk must not change the verdict.
            with suppress(OSError):
                self._file.parent.mkdir(parents=True, exist_ok=True)
                with self._file.open("ab") as file:
                    file.write(masked)

    def _mask(self, data: bytes) -> bytes:
        words = set()
        for secret in self._secrets:
            if len(secret) > SHORT_WORD or not secret.isalpha():
                data = data.replace(secret, MASK)
            elif secret in data:
                words.add(secret)
        return (
            _WORD.sub(lambda word: MASK if word[0] in words else word[0], data) if words else data
        )


def _last_visible_line(data: bytes) -> bytes:
    """Return the last line with any text, less its control characters. A CR also ends a line."""
    cleaned = (_CONTROL.sub(b"", _ESCAPE_SEQUENCE.sub(b"", e)) for e in reversed(data.splitlines()))
    return next((line for line in cleaned if line.strip()), b"")
