"""A document fits any terminal, and its text stays text in Markdown."""

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from rhizoctl.cli.document import (
    Advice,
    Column,
    Heading,
    Paragraph,
    Quotation,
    Table,
    as_markdown,
    for_terminal,
)
from rhizoctl.common.text import one_line

PIECES = [
    *"\\`*_[]()<>|#~&!-+=.:$ \n\t\r1a注🎉\x1b\u202e",
    *("<b>", "&amp;", "[a](b)", "http://a.example", "www.a.example", "1. ", "---", "    ", "a_b"),
    "x" * 50,
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join).filter(one_line)
COLUMNS = [
    Column("Task"),
    Column("Title", is_flexible=True),
    Column("Agent", optional_below=20),
    Column("Time", is_number=True),
]


def document(text):
    table = Table(COLUMNS, [[text, text, text, "1m"]])
    return [Heading(text), Paragraph(text), Quotation([text, text]), Advice(text), table]


@given(TEXTS)
def test_markdown_shows_the_text_and_nothing_else(text):
    def parse(words):
        return MarkdownIt("gfm-like", {"linkify": False}).parse(as_markdown(document(words)))

    tokens = parse(text)
    assert [each.type for each in tokens] == [each.type for each in parse("plain")]
    inline = [child for each in tokens for child in each.children or ()]
    assert {each.type for each in inline} == {"text", "hardbreak"}
    assert [each.content for each in inline].count(one_line(text)) == 8


def test_an_address_is_no_link_and_a_command_is_code():
    markdown = as_markdown([Paragraph("See http://a.example or www.a.example: `rhizoctl now`")])
    assert markdown == r"See http\://a.example or www\.a.example: `rhizoctl now`"


@given(TEXTS, st.integers(10, 120))
def test_no_line_is_wider_than_the_terminal(text, width):
    shown = for_terminal(document(text), width)
    assert max(map(cell_len, shown.split("\n"))) <= width
    assert "\x1b" not in shown


def test_a_row_is_one_line_and_ids_and_commands_stay_whole():
    rows = [["a", "Add the table of orders, with an index", "ann", "1m"], ["b" * 30, "B", "", "2m"]]
    advice = Paragraph("It is stalled, so run `rhizoctl task reopen a`.")
    assert for_terminal([Table(COLUMNS, rows), advice], 32).split("\n") == [
        "TASK  TITLE                 TIME",
        "a     Add the table of or…    1m",
        "b" * 30,
        "      B                       2m",
        "It is stalled, so run",
        "`rhizoctl task reopen a`.",
    ]
