"""A document of headings, paragraphs, quotations and tables, for a terminal or as Markdown.

Any text may be another's, and stays text in both. Only a `rhizoctl` command in backticks is marked
up: it is code in Markdown, and is kept on one line of a terminal, to be copied.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rhizoctl.cli import tables
from rhizoctl.cli.colour import Span, StyledText
from rhizoctl.common.text import one_line

COMMAND = re.compile(r"(`rhizoctl [\w .:+/@=|-]{1,300}`)")
LEAST_FLEXIBLE = 12
"""If a table's flexible column would be narrower, its rows are written as paragraphs."""
WIDEST_KEY = 28
"""A longer cell in a table's first column gets a line of its own, so that it stays whole."""

_MARKUP = re.compile(r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
_BLOCK_START = re.compile(r"\d*+(?=[-+=.)])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_NO_BREAK = "\N{NO-BREAK SPACE}"
_INDENT = "  "
_BAR = "  │ "


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: str = ""


@dataclass(frozen=True)
class Quotation:
    lines: Sequence[str]


@dataclass(frozen=True)
class Advice:
    """What to do about the block before it."""

    text: str


@dataclass(frozen=True)
class Column:
    heading: str
    is_number: bool = False
    is_flexible: bool = False
    """On a terminal its cells are cut to the room that the other columns leave."""
    optional_below: int = 0
    """If the flexible column would be narrower than this, this column is left out."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[str]]


Block = Heading | Paragraph | Quotation | Advice | Table


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown, blocks))


def _markdown(block: Block) -> str:
    match block:
        case Heading():
            return f"{'#' * block.level} {_escaped(one_line(block.text))}"
        case Paragraph() | Advice():
            return _escaped_line(block.text)
        case Quotation():
            return "  \n".join(f"> {_escaped_line(line)}" for line in block.lines)
        case Table():
            headings = [each.heading for each in block.columns]
            rule = ["--:" if each.is_number else "---" for each in block.columns]
            rows = [headings, rule, *([_escaped(one_line(e)) for e in row] for row in block.rows)]
            return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text).translate(_ENTITIES)


def _escaped_line(text: str) -> str:
    """Escape text that begins a line, where it could also start a list or underline a heading."""
    pieces = COMMAND.split(one_line(text))
    pieces[::2] = map(_escaped, pieces[::2])
    line = "".join(pieces)
    start = _BLOCK_START.match(line)
    return f"{start[0]}\\{line[start.end() :]}" if start else line


def for_terminal(blocks: Iterable[Block], width: int) -> StyledText:
    """Lay a document out so that no line is wider than `width`."""
    return StyledText.of_lines([line for block in blocks for line in _lines(block, width)])


def _lines(block: Block, width: int) -> Iterator[list[Span]]:
    match block:
        case Heading():
            if block.level > 1:
                yield []
            yield from _text_lines(block.text, width, "bold")
        case Paragraph():
            yield from _text_lines(block.text, width, block.tone)
        case Quotation():
            for text in block.lines:
                yield from _text_lines(text, width, margin=_BAR)
        case Advice():
            is_command = COMMAND.fullmatch(block.text)
            text = block.text.strip("`") if is_command else block.text
            yield from _text_lines(text, width, "cyan", _INDENT)
        case Table():
            yield from _table_lines(block, width)


def _text_lines(text: str, width: int, tone: str = "", margin: str = "") -> Iterator[list[Span]]:
    for line in _wrapped(text, width - len(margin)):
        yield [(margin, "dim"), (line, tone)] if margin else [(line, tone)]


def _wrapped(text: str, width: int) -> list[str]:
    def joined(command: re.Match[str]) -> str:
        return command[0].replace(" ", _NO_BREAK) if len(command[0]) < width else command[0]

    lines = tables.wrap(COMMAND.sub(joined, one_line(text)), width)
    return [line.replace(_NO_BREAK, " ") for line in lines]


def _table_lines(table: Table, width: int) -> Iterator[list[Span]]:
    """Yield one line for each row. If the table cannot fit so, each row is a short paragraph."""
    key = table.columns[0]
    headings = {each: each.heading.upper() for each in table.columns}
    rows = [dict(zip(table.columns, map(one_line, row), strict=True)) for row in table.rows]
    if not (widths := _column_widths([headings, *rows], width)):
        for row in rows:
            yield from _text_lines(row.pop(key), width, "bold")
            cells = (f"{c.heading.lower()} {t}" if c.is_number else t for c, t in row.items() if t)
            yield from _text_lines(", ".join(cells), width, margin=_INDENT)
        return
    for row in (headings, *rows):
        if tables.width_of(row[key]) > widths[key]:
            yield from _text_lines(row[key], width)
            row[key] = ""
        padded = (_padded(row[column], column, size) for column, size in widths.items())
        yield [((" " * tables.GAP).join(padded).rstrip(), "dim" if row is headings else "")]


def _column_widths(rows: list[dict[Column, str]], width: int) -> dict[Column, int] | None:
    """Return the columns to show, with their widths, or None if too little is left for text."""
    key, *others = rows[0]
    keys = (tables.width_of(row[key]) for row in rows)
    widths = {key: max(each for each in keys if each <= WIDEST_KEY)}
    widths |= {each: max(tables.width_of(row[each]) for row in rows) for each in others}
    flexible = next(each for each in others if each.is_flexible)

    def room() -> int:
        return width - sum(widths[each] + tables.GAP for each in widths if each != flexible)

    for column in sorted(others, key=lambda each: -each.optional_below):
        if column.optional_below and room() < min(column.optional_below, widths[flexible]):
            del widths[column]
    if room() < min(LEAST_FLEXIBLE, widths[flexible]):
        return None
    return widths | {flexible: min(widths[flexible], room())}


def _padded(cell: str, column: Column, width: int) -> str:
    cell = tables.shorten(cell, width)
    padding = " " * (width - tables.width_of(cell))
    return padding + cell if column.is_number else cell + padding
