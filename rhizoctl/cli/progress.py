"""Showing on stderr the slow steps that a command waits for."""

import os
from contextlib import suppress
from typing import Any

from rhizoctl.cli.tables import shorten
from rhizoctl.common.text import one_line

Step = dict[str, Any]

REPEAT_AFTER = 30
"""Seconds between two plain lines about the same step."""
_ERASE_BELOW = "\r\x1b[J"
_UP = "\x1b[A"


def describe(step: Step) -> str:
    """Return a line such as "api: Running setup (1m 05s) | added 312 packages"."""
    minutes, seconds = divmod(step["seconds"], 60)
    so_far = f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"
    output = f" | {step['output']}" if step["output"] else ""
    return one_line(f"{step['text']} ({so_far}){output}")


class RedrawnLines:
    """For a terminal: one line for each step, redrawn in place and erased when the step ends."""

    def __init__(self) -> None:
        self._rows = 0

    def show(self, steps: list[Step]) -> None:
        if not (steps or self._rows):
            return
        with suppress(OSError):
            size = os.get_terminal_size(2)
            # A line that wrapped, or scrolled off the screen, could not be erased. The margin
            # leaves room for the ^C that a terminal echoes.
            width, height = max((size.columns or 80) - 3, 2), size.lines or 24
            lines = [shorten(describe(step), width) for step in steps[:height]]
            erase = _UP * (self._rows - 1) + _ERASE_BELOW if self._rows else ""
            self._rows = len(lines)
            _write(erase + "\n".join(lines))


class PlainLines:
    """For a pipe or a file: a line when a step begins, when it first prints, and now and again."""

    def __init__(self) -> None:
        self._said_at: dict[tuple[int, bool], int] = {}

    def show(self, steps: list[Step]) -> None:
        for step in steps:
            said_at = self._said_at.get(key := (step["id"], bool(step["output"])))
            if said_at is None or step["seconds"] >= said_at + REPEAT_AFTER:
                self._said_at[key] = step["seconds"]
                _write(f"{describe(step)}\n")


def display() -> RedrawnLines | PlainLines:
    """Return the display that suits stderr."""
    can_redraw = os.isatty(2) and os.environ.get("TERM") != "dumb"
    return RedrawnLines() if can_redraw else PlainLines()


def _write(text: str) -> None:
    with suppress(OSError):  # a closed stderr is no reason to fail
        os.write(2, text.encode(errors="replace"))
