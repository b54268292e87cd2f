"""Anyone's text stays text in a title, a body and a commit message."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rhizod.work.forge._github.descriptions import body_of, title_of
from rhizod.work.forge.interface import Description
from rhizod.work.forge.plain_text import inert
from tests.support.github import references

PIECES = [
    *("@", "ann", "acme/", "#", "12", "GH-", "Fixes ", "https://github.com/acme/shop/issues/"),
    *("\n", "\n\n", "\r", " ", "    ", "\t", "\u200b", "\x1b[0m", "\0", "\ud800", "\xa0"),
    *("`", "``", "```", "~~~", "\\", "*", "**", "_", "- ", "1. ", "> ", "|", "---", "=", "## "),
    *("<!--", "-->", "<img src=x>", "![", "](x)", "[a]: b", "&#64;", "&num;", "(", ")", "."),
]
texts = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
HARMLESS = {"paragraph", "inline", "text", "softbreak", "code_inline", "fence", "strong", "em"}
HARMLESS |= {"bullet_list", "ordered_list", "list_item", "hr"}


def body(text, closes=""):
    return body_of(Description("", [("Task", text), ("Result", "Done.")], closes))


def references_in(text):
    numbers = re.findall(r"(?:#|\bGH-|/acme/shop/issues/)\d+\b", text)
    return {*references.mentions(text), *references.closes(text, "acme/shop"), *numbers}


@pytest.mark.parametrize(
    "text",
    [
        "Mail pat@example.com about C# and the colour #1a2b3c.",
        "@@ -1,2 +1,2 @@ in docs/issues/12.md, as https://example.com/a/b says",
        "Größe: 5 € 🚀\n\n\tindented",
    ],
)
def test_text_without_references_is_unchanged(text):
    assert inert(text) == text


def test_a_space_breaks_each_reference():
    text = "Fixes #1, a/b#2, gh-3, https://git.corp/a/b/pull/4; cc @ann, `@acme/devs`, @\u200bcole"
    assert inert(text) == (
        "Fixes # 1, a/b# 2, gh- 3, https://git.corp/a/b/pull/ 4; cc @ ann, `@ acme/devs`, @ cole"
    )


def test_a_title_cannot_turn_checks_off():
    assert inert("Honour [Skip CI] and [no ci]") == "Honour [ Skip CI] and [ no ci]"


def test_prose_is_unchanged_and_other_markup_is_fenced():
    prose = "Add **order_total** to `list[Order]` & test it (2 > 1).\n\n- one\n  more\n1. two"
    code = "```py\nx = [1]\n\nimport os\n```"
    assert body(f"# Orders\n\n{prose}\n\n{code}\n\n<!-- hidden -->\n\nThanks", "#7") == (
        f"## Task\n\n\\# Orders\n\n{prose}\n\n````\n{code}\n\n<!-- hidden -->\n````\n\nThanks"
        "\n\n## Result\n\nDone.\n\nCloses #7"
    )


@settings(max_examples=150)
@given(texts)
def test_no_text_mentions_closes_hides_or_loads(text):
    markdown, title = body(text), title_of(Description(text, []), "rhizo/orders")
    for each in (inert(text), title, markdown, references.prose(markdown)):
        assert not references_in(each)
    assert inert(inert(text)) == inert(text)
    assert title.isprintable()
    assert title.strip()
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    kinds = [each.type.removesuffix("_open") for each in tokens if each.nesting >= 0]
    assert set(kinds) <= {"heading", *HARMLESS}
    assert kinds.count("heading") == 1 + markdown.startswith("## Task")
    assert references.html(markdown).endswith("<h2>Result</h2>\n<p>Done.</p>\n")


@pytest.mark.parametrize(
    ("closes", "expected"),
    [
        ("#7", {"#7"}),
        ("https://github.com/acme/plans/issues/7", {"acme/plans#7"}),
        ("#7, closes #8", set()),
    ],
)
def test_only_closes_closes_an_issue(closes, expected):
    markdown = body("Fixes #1\n```\nFixes #2", closes)
    assert references.closes(markdown, "acme/shop") == expected
    assert references.closes(references.prose(markdown), "acme/shop") == expected


@pytest.mark.parametrize("piece", ["word ", "`", "🚀", "<\n\na\n\n", "@a #1 "])
def test_long_text_is_cut_to_fit(piece):
    text = piece * (70_000 // len(piece))
    markdown = body(text, "#7")
    assert 40_000 < len(markdown.encode()) <= 65_536
    assert references.prose(markdown).endswith("Result\nDone.\nCloses #7\n")
    assert 200 < len(title_of(Description(text, []), "")) <= 256


def test_a_cut_makes_no_reference():
    for length in range(240, 256):
        title = title_of(Description(f"{'x' * length} fixes #123abc and more", []), "")
        assert not references_in(title)
        assert len(title) <= 256
