"""What a forge's page does not show is removed, and the rest keeps its spelling."""

import pytest

from rhizod.base._visible_text import visible_text

TAGGED = "".join(chr(0xE0000 + ord(letter)) for letter in "SECRET")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a<!-- SECRET -->b", "ab"),
        ("a\n\n<!--\n\n```\nSECRET\n```\n-->\nb", "a b"),
        ("a <!-- SECRET", "a"),
        ("a <!<!-- x -->-- SECRET --> b", "a b"),
        ("a <?SECRET?> <![CDATA[SECRET]]> <!X SECRET> b", "a b"),
        ("a\n\n[//]: # (SECRET)\n[x]: <> 'SECRET'\nb", "a b"),
        ("> [SECRET\n> too]: #\n\nb", "b"),
        ("- [x]: SECRET\n\nb", "b"),
        ('See [1].\n\n[1]: https://a.example "SECRET"', "See [1]. [1]: https://a.example"),
        ("a\n\n[^1]: SECRET words", "a"),
        ("a <span hidden>SECRET <span>SECRET</span> SECRET</span> b", "a b"),
        ('<div style="display: none">\n\nSECRET\n\n</div>\n\nb', "b"),
        ("a <p hidden>SECRET", "a"),
        ("<script>SECRET</script>b", "b"),
        ('<b title="> SECRET" data-x=SECRET>a</b>', "a"),
        ('> a <b\n> title="SECRET">b</b>', "> a b"),
        ("<div \n'SECRET>a</div SECRET>", "a"),
        ('<img alt="SECRET" src="https://a.example/i.png">', "![](https://a.example/i.png)"),
        ('<a href="https://a.example" title="SECRET">a</a>', "a"),
        ('![SECRET [SECRET]](i.png "SECRET")', "![](i.png)"),
        ("![SECRET][1]\n\n[1]: i.png", "![][1] [1]: i.png"),
        ("![SECRET]\n\n[SECRET]: i.png", "![]"),
        ("[a](b 'SECRET') [](SECRET) [c](<SECRET words>)", "[a](b) [c]()"),
        ('[a](b((c)) "SECRET")', "[a](b((c)))"),
        ("```sh SECRET words\nls\n```", "```sh ls ```"),
        ("```sh SECRET", "```sh"),
        ("a ![SECRET<!-- ](b)", "a"),
        ("| a |\n|---|\n| b | SECRET |", "| a | |---| | b |"),
        ("| a | b |\n|---|---|\n| ` | <!-- SECRET --> ` |", "| a | b | |---|---| | ` | ` |"),
        (f"a{TAGGED}\u200b\u202e\ufe01&#xE0041;&ZeroWidthSpace;b", "ab"),
        ("\\`<!-- SECRET -->`", "\\``"),
        ("`a\n\n<!-- SECRET -->\n\nb`", "`a b`"),
        ("<div>\n`<!-- SECRET -->`\n</div>", "``"),
        ("`\u200b``\n<!-- SECRET -->\n```", "``` ```"),
        ("> " * 30 + "<!-- SECRET -->\n\n[//]: # (SECRET)\nb", "> " * 30 + "b"),
        ("[a][SECRET words in a label]\n\n[SECRET words in a label]: b", "[a]"),
    ],
)
def test_hidden_text_is_removed(text, expected):
    assert visible_text(text).split() == expected.split()


@pytest.mark.parametrize(
    "text",
    [
        "Use `<!-- this -->` and ``a ` <b hidden>``.",
        "```html\n<!-- kept -->\n<p hidden>[a]: b</p>\n```",
        "- item\n\n  ```\n  <!-- kept -->\n  ```",
        "> ```\n> <b>kept</b>\n> ```",
        "    <!-- kept -->",
        "# Title\n\n- [ ] a < b && c > d, List<User>, __init__ &amp; \\<b>",
        "See <https://a.example> and [the guide](https://a.example/a_(b)).",
        "It fails with\n[error]: timeout",
        "A note[^1].\n\n[^1]: Its text.",
        "| a | b |\n|---|---|\n| `<b>` | c \\| d |",
    ],
)
def test_visible_text_is_unchanged(text):
    assert visible_text(text) == text


def test_a_title_keeps_the_names_of_tags():
    title = "Fix <Button /><b hidden>SECRET</b><!-- SECRET --> in <div>"
    assert visible_text(title, is_title=True) == "Fix <Button /> in <div>"
