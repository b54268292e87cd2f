"""Laying out columns. On a terminal they fit its width, by wrapping or else by cutting."""

import os
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest

from rhizoctl.cli.colour import Span, StyledText, tone_of

GAP = 2
NARROWEST_PROSE = 16
"""The least width of a column of sentences. Names and ids stay whole, to be copied."""
_STATES = ("STATE", "STAGE", "STATUS", "LISTENER")


def terminal_width() -> int | None:
    """Return the width of the terminal, or None if stdout is a pipe or a file."""
    if not os.isatty(1):
        return None
    given = os.environ.get("COLUMNS", "")
    return (int(given) if given.isdecimal() else 0) or os.get_terminal_size(1).columns or 80


def terminal_height() -> int | None:
    """Return the height of the terminal, or None if stdout is a pipe or a file."""
    if not os.isatty(1):
        return None
    given = os.environ.get("LINES", "")
    return (int(given) if given.isdecimal() else 0) or os.get_terminal_size(1).lines or 24


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def clip(line: Sequence[Span], room: int | None) -> list[Span]:
    """Cut a line that is wider than `room`, and end it with an ellipsis."""
    spans = [(each, "") if isinstance(each, str) else each for each in line]
    if room is None or sum(width_of(text) for text, _ in spans) <= room:
        return list(line)
    kept: list[Span] = []
    for text, tone in spans:
        if width_of(text) >= room:
            return [*kept, (shorten(f"{text}..", room), tone)]
        kept.append((text, tone))
        room -= width_of(text)
    return kept


def shorten(text: str, width: int) -> str:
    """Cut text that is wider than `width`, and end it with an ellipsis."""
    if width_of(text) <= width:
        return text
    if text.isascii():
        return f"{text[: width - 1]}…"
    from rich.cells import set_cell_size

    return f"{set_cell_size(text, width - 1)}…"


def shrink(widths: Sequence[int], least: Sequence[int], room: int) -> list[int]:
    """Narrow the widest columns until all fit in `room`, but none below its width in `least`."""
    for limit in range(min(max(widths), room), 0, -1):
        capped = [min(w, max(limit, floor)) for w, floor in zip(widths, least, strict=True)]
        if sum(capped) <= room:
            return capped
    return list(map(min, widths, least))


def wrap(text: str, width: int) -> list[str]:
    """Break at spaces, and within a word only if it is wider than a line."""
    lines: list[str] = []
    for word in text.split(" "):
        if lines and width_of(lines[-1]) + 1 + width_of(word) <= width:
            lines[-1] += f" {word}"
        elif width_of(word) <= width:
            lines.append(word)
        else:
            from rich.cells import chop_cells

            lines += chop_cells(word, max(width, 2))
    return lines


def lay_out(headings: Sequence[str], rows: list[list[str]], room: int | None) -> StyledText:
    """Return a table or, if even wrapped it is wider than `room`, one paragraph for each row."""
    columns = list(zip(headings, *rows, strict=True))
    widths = [max(map(width_of, column)) for column in columns]
    if room and sum(widths) > (for_text := room - GAP * (len(columns) - 1)):
        widths = shrink(widths, list(map(_least_width, columns)), for_text)
        if sum(widths) > for_text:
            return StyledText.of_lines(list(_paragraphs(headings, rows, room))[1:])
    lines = list(_lines([(heading, "bold") for heading in headings], widths))
    for row in rows:
        lines += _lines(list(map(_toned, headings, row)), widths)
    return StyledText.of_lines(lines)


def is_cramped(widths: Collection[int], room: int) -> bool:
    """Whether columns of these widths overflow `room`, even with none over a third of it."""
    return sum(min(width, room // 3) + GAP for width in widths) - GAP > room


def one_line_each(
    headings: Sequence[str],
    rows: list[list[str]],
    room: int,
    *,
    cut: Collection[str],
    drop: Sequence[str] = (),
) -> list[list[Span]]:
    """Return a table's lines, with exactly one for each row and none wider than `room`.

    Empty columns are left out, and so are those in `drop`, in that order, while the rest would be
    cramped. Then those in `cut` are narrowed. An outsize cell in any other column stays whole, and
    pushes the rest of its own row aside.
    """
    columns = {name: cells for name, *cells in zip(headings, *rows, strict=True) if any(cells)}
    wanted = {name: max(map(width_of, (name, *cells))) for name, cells in columns.items()}
    for name in drop:
        if is_cramped(wanted.values(), room):
            wanted.pop(name, None)
    most = [w if name in cut else min(w, room * 2 // 5) for name, w in wanted.items()]
    least = [len(name) if name in cut else w for name, w in zip(wanted, most, strict=True)]
    widths = shrink(most, least, room - GAP * (len(wanted) - 1))

    def line(cells: list[tuple[str, str]]) -> list[Span]:
        spans: list[Span] = []
        start = end = 0  # of the column, and of the text so far
        for name, (text, tone), width in zip(wanted, cells, widths, strict=True):
            if text:
                text = shorten(text, width) if name in cut else text
                padding = max(start - end, GAP if spans else 0)
                spans += [" " * padding, (text, tone)]
                end += padding + width_of(text)
            start += width + GAP
        return clip(spans, room)

    body = ([_toned(name, columns[name][row]) for name in wanted] for row in range(len(rows)))
    return [line([(name, "bold") for name in wanted]), *map(line, body)]


def _least_width(column: Sequence[str]) -> int:
    names = (width_of(cell) for cell in column if " " not in cell and cell.isascii())
    return max(NARROWEST_PROSE, max(names, default=0))


def _toned(heading: str, cell: str) -> tuple[str, str]:
    return cell, tone_of(cell) if heading in _STATES else ""


def _lines(cells: list[tuple[str, str]], widths: list[int]) -> Iterator[list[Span]]:
    wrapped = (
        [text] if width_of(text) <= width else wrap(text, width)
        for (text, _), width in zip(cells, widths, strict=True)
    )
    for pieces in zip_longest(*wrapped, fillvalue=""):
        line: list[Span] = []
        padding = 0
        for piece, (_, tone), width in zip(pieces, cells, widths, strict=True):
            if piece:
                line += [" " * padding, (piece, tone)]
                padding = 0
            padding += width - width_of(piece) + GAP
        yield line


def _paragraphs(headings: Sequence[str], rows: list[list[str]], room: int) -> Iterator[list[Span]]:
    margin = max(map(len, headings))
    for row in rows:
        yield []
        for heading, cell in zip(headings, row, strict=True):
            widths = [margin, max(room - margin - GAP, 2)]
            yield from _lines([(heading, "bold"), _toned(heading, cell)], widths)
