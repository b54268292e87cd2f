"""Results, on stdout. Writes are unbuffered, so a failure is known before mail is confirmed."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from rhizoctl.cli import colour, tables
from rhizoctl.cli.invocation import wants_json
from rhizoctl.common.errors import RhizoError
from rhizoctl.common.text import one_line, printable, to_json


class ReaderLeft(SystemExit):
    """A reader that has had enough, as `head` does, ends the command in silence."""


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
    in_colour = isinstance(text, colour.Painted) and colour.is_wanted() and text.coloured
    write(f"{in_colour or printable(str(text))}\n")


def raw(text: str) -> None:
    """A user's text: exact in a pipe or a file, and made harmless on a terminal."""
    text = printable(text) if os.isatty(1) else text
    write(text if text.endswith("\n") else f"{text}\n")


def json(value: object, indent: int | None = None) -> None:
    write(f"{to_json(value, indent)}\n")


def result(value: object, text: object) -> None:
    """`value` with --json, and otherwise `text`."""
    if wants_json():
        json(value)
    else:
        line(text)


def verdict(value: object, text: object) -> None:
    """A result that an exit code follows, which a reader that has left must not turn into 0."""
    with suppress(ReaderLeft):
        result(value, text)


@contextmanager
def handing_over() -> Iterator[None]:
    """What is written inside must be read, so a reader that has left is an error."""
    try:
        yield
    except ReaderLeft:
        raise _cannot_write("its reader has left") from None


def json_or_raw(value: object, bare: str, wants_raw: bool) -> None:
    """`value` as JSON or, with --raw, just `bare`, which may be nothing."""
    if not wants_raw or wants_json():
        json(value)
    elif bare:
        raw(bare)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> str:
    """Fitted to a terminal. Anywhere else it has one line a row, however long."""
    cells = [[one_line(str(cell)) or "-" for cell in row] for row in rows]
    return tables.lay_out(headings, cells, tables.terminal_width()) if cells else empty


def _cannot_write(reason: str) -> RhizoError:
    hint = "Give the command an open stdout. Anything it was about to hand over is still waiting."
    return RhizoError("output_failed", f"Cannot write to stdout: {reason}.", hint)
