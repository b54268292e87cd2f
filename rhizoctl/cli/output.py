"""Writing results to stdout, unbuffered, so that a failure is known before mail is confirmed."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from rhizoctl.cli import colour, tables
from rhizoctl.cli.invocation import wants_json
from rhizoctl.common.errors import RhizoError
from rhizoctl.common.text import one_line, printable, to_json


class ReaderLeft(SystemExit):
    """Stdout's reader has closed the pipe, as `head` does. The command exits silently with 0."""


def require_stdout() -> None:
    if sys.stdout is None:
        raise _cannot_write("it is closed")


def write(text: str) -> None:
    require_stdout()
    rest = memoryview(text.encode(errors="replace"))
    try:
        while rest:
            rest = rest[os.write(1, rest) :]
    except BrokenPipeError:
        raise ReaderLeft from None
    except OSError as error:
        raise _cannot_write(str(error.strerror)) from None


def line(text: object) -> None:
    """Print a line with control characters escaped. `StyledText` text is coloured on a terminal."""
    in_colour = isinstance(text, colour.StyledText) and colour.is_wanted() and text.coloured
    write(f"{in_colour or printable(str(text))}\n")


def raw(text: str) -> None:
    """Print a user's text exactly, except that control characters are escaped on a terminal."""
    text = printable(text) if os.isatty(1) else text
    write(text if text.endswith("\n") else f"{text}\n")


def json(value: object, indent: int | None = None) -> None:
    write(f"{to_json(value, indent)}\n")


def result(value: object, text: object) -> None:
    """Print `value` as JSON with --json, and otherwise print `text`."""
    if wants_json():
        json(value)
    else:
        line(text)


def verdict(value: object, text: object) -> None:
    """Print like `result`, for a command whose exit code is its answer.

    A closed pipe is ignored, since `ReaderLeft` would turn the exit code into 0.
    """
    with suppress(ReaderLeft):
        result(value, text)


@contextmanager
def delivering() -> Iterator[None]:
    """Make a closed pipe an error within the block, for output that must not be lost."""
    try:
        yield
    except ReaderLeft:
        raise _cannot_write("its reader has left") from None


def json_or_raw(value: object, bare: str, wants_raw: bool) -> None:
    """Print `value` as JSON. With --raw and no --json, print only `bare`, which may be empty."""
    if not wants_raw or wants_json():
        json(value)
    elif bare:
        raw(bare)


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    empty: str = "",
    *,
    cut: Collection[str] = (),
    drop: Sequence[str] = (),
) -> str:
    """Return a table, or `empty` if there are no rows.

    On a terminal it is wrapped to fit or, with `cut`, made to fit as `tables.one_line_each` does.
    Anywhere else each row is one line, however long.
    """
    if not (cells := [[one_line(str(cell)) for cell in row] for row in rows]):
        return empty
    if (room := tables.terminal_width()) and cut:
        lines = tables.one_line_each(headings, cells, room, cut=cut, drop=drop)
        return colour.StyledText.of_lines(lines)
    return tables.lay_out(headings, [[cell or "-" for cell in row] for row in cells], room)


def _cannot_write(reason: str) -> RhizoError:
    hint = "Give the command an open stdout. Anything it was about to hand over is still waiting."
    return RhizoError("output_failed", f"Cannot write to stdout: {reason}.", hint)
