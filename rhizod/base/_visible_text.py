"""Removing from a forge's Markdown what its web page does not show.

Whoever accepts an issue or a comment reads that page, while a model reads the source. What is in
the source alone could instruct the model unseen. All else keeps its spelling.
"""

import html
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise

from markdown_it import MarkdownIt
from markdown_it.helpers import parseLinkDestination
from markdown_it.rules_block import StateBlock

from rhizod.base.invisible import INVISIBLE

MOST_PASSES = 4
LONGEST_LABEL = 20

_MAY_HIDE = re.compile(r"[<&|]|!\[|\][(:]|```|~~~")
_QUOTE_MARKS = re.compile(r"^[ \t]*+>[ \t>]*+", re.M)
_SPECIAL = re.compile(r"\\[!-/:-@\[-`{-~]|`++|!\[|[<\[\]]|&#?\w{1,32};")
_TICKS = re.compile(r"`++")
_FENCE = re.compile(r"[^`~\n]*+(?:`++|~++)[ \t]*+(?:[\w+#.-]{1,20}(?!\S))?(?P<unshown>.*)")
_CELL = re.compile(r"(?>(?:\\.|[^|\n])*)\|?")
_ROW_START = re.compile(r"[ \t]*+\|?")
_TITLE = r"""(?:"(?>(?:[^"\\]|\\.)*)"|'(?>(?:[^'\\]|\\.)*)'|\((?>(?:[^()\\]|\\.)*)\))"""
_LINK_START = re.compile(r"\(\s*+")
_LINK_END = re.compile(rf"\s*+{_TITLE}?\s*+\)", re.S)
_BRACKET_LINE = re.compile(r"^[ \t*+.)\d-]*+\[", re.M)
_DEFINITION = re.compile(
    r"(?>(?:[ \t\n*+-]|\d{1,9}[.)])*)\[(?P<label>(?>(?:[^\[\]\\]|\\.)+))\]:\s*+"
    rf"(?P<address><[^<>\n]*+>|[^ \t\n]++)(?:\s++{_TITLE})?[ \t]*+(?:\n|$)",
    re.S,
)
_FOOTNOTE = re.compile(r"[ \t]*+\[(?P<label>\^[^\[\]\s]++)\]:")
_LABEL = re.compile(r"\[([^\[\]]++)\](:?)")
_SOURCE = re.compile(r"""\bsrc=["']?(https?://[^\s"'<>()]++)""")
_AUTOLINK = re.compile(r"<(?:https?://[^\s<>]++|[\w.+-]++@[\w.-]++)>")
_TAG = re.compile(
    r"<(?P<closing>/?)(?P<name>[A-Za-z][A-Za-z0-9-]*+)"
    r"""(?P<attributes>(?>(?:\s++[A-Za-z_:][\w:.-]*+(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s"'<>`]++))?)*))"""
    r"\s*+/?>"
)
_LOOSE_TAG = re.compile(
    r"<(?P<closing>/?)(?P<name>[A-Za-z][^\s/>]*+|(?<=/))"
    r"""(?P<attributes>(?>(?:=\s*+(?:"[^"]*+"?|'[^']*+'?)|[^>])*))>?"""
)
_COMMENT = re.compile(r"<(?:!--(?:-?>)?|!\[CDATA\[|![A-Za-z]|\?)")
_COMMENT_ENDS = {"<!--": "-->", "<![CDATA[": "]]>", "<?": "?>", "<!-->": "", "<!--->": ""}
_HIDING = re.compile(
    r"(?<![\w-])hidden(?![\w-])|aria-hidden|display ?: ?none|color ?: ?(?:transparent|white|#fff)"
    r"|(?:font-size|opacity|width|height) ?: ?0(?![.\d])",
    re.I,
)
_UNSHOWN = {"script", "style", "template", "noscript", "iframe", "object", "svg", "head", "title"}
_UNSHOWN |= {"video", "audio", "canvas", "dialog", "datalist", "noembed", "noframes", "rp", "math"}
_EMPTY = {"img", "br", "hr", "input", "source", "meta", "link", "wbr", "embed", "area", "col"}
_SEPARATING = {"br", "p", "div", "li", "tr", "td", "th", "summary", "details", "hr"}
_TYPE_ARGUMENT = re.compile(r"(?<=\w)<(?:[A-Z]\w{0,19}|string|str|int|bool|any|void|[uif]\d{1,3})>")


def visible_text(markdown: str, *, is_title: bool = False) -> str:
    """Return `markdown` without hidden markup or invisible characters. Code keeps its text.

    A page shows the tags in a title, so a title keeps those that are only a name, as `<Button>`.
    """
    text = markdown.replace("\r\n", "\n").replace("\r", "\n")
    # A removal can join what was around it into new markup.
    for _ in range(MOST_PASSES):
        before = text
        if _MAY_HIDE.search(text):
            text = _Scanner(text, is_title).visible()
        text = INVISIBLE.sub("", text)
        if text == before:
            break
    return text.strip("\n").rstrip()


class _TooIntricateError(Exception):
    """Parsing the text would take time that grows with the square of its length."""


def _limit(state: StateBlock, _line: int, _end: int, _silent: bool) -> bool:
    state.env["steps"] -= 1
    is_too_deep = state.level >= state.md.options.maxNesting - 2
    # A table is given every cell that its rows lack, so a short text can make many tokens.
    if state.env["steps"] < 0 or is_too_deep or len(state.tokens) > 1000 + len(state.src):
        raise _TooIntricateError
    return False


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable("table").disable(["inline", "text_join", "reference"])
    parser.block.ruler.before("table", "limit", _limit, {"alt": ["blockquote"]})
    return parser


class _Scanner:
    """Copies one text from left to right, and skips what is hidden."""

    def __init__(self, source: str, is_title: bool) -> None:
        self.source, self.is_title = source, is_title
        # Patterns look at this copy, where a quote's marks cannot pass for the end of a tag.
        self.text = _QUOTE_MARKS.sub(lambda marks: " " * len(marks[0]), source)
        self.at = 0
        self.kept: list[str] = []
        labels = [(_folded(label), colon) for label, colon in _LABEL.findall(self.text)]
        self.used_labels = {label for label, colon in labels if not colon}
        self.defined_labels = {label for label, colon in labels if colon}
        self.ticks: dict[int, list[int]] = defaultdict(list)
        for run in _TICKS.finditer(source):
            self.ticks[len(run[0])].append(run.start())
        self.hidden: list[tuple[str, int]] = []
        """The open element that hides its content, and those of its name in it: each with the
        length of `kept` at its start."""
        self.hides_to_end = False

    def visible(self) -> str:
        for kind, start, end in self._blocks():
            if end <= self.at:
                continue
            self._keep(start)
            if kind == "fence" and (opening := _FENCE.match(self.text, self.at, end)):
                self._keep(opening.start("unshown"))
                self.at = opening.end()
            if kind in {"fence", "code_block"}:
                self._keep(end)
            elif kind == "surplus":
                self.at = end
            else:
                self._definitions(end)
                self._inline(end, is_html=kind == "html_block")
        self._keep(len(self.text))
        if self.hidden and self.hides_to_end:
            del self.kept[self.hidden[0][1] :]
        return "".join(self.kept)

    def _blocks(self) -> Iterator[tuple[str, int, int]]:
        """Yield the kind and the offsets of each block or table cell that holds text."""
        lines = self.source.split("\n")
        offsets = [0, *accumulate(len(line) + 1 for line in lines)]
        offsets[-1] -= 1
        try:
            tokens = _parser().parse(self.source, {"steps": 100 + 10 * len(lines)})
        except _TooIntricateError:
            # Nothing is then spared as code, and any line may begin a definition.
            starts = [found.start() for found in _BRACKET_LINE.finditer(self.text)]
            yield from (("html_block", *each) for each in pairwise([0, *starts, len(self.text)]))
            return
        columns, is_table = 0, False
        for index, token in enumerate(tokens):
            start, end = (offsets[line] for line in token.map or (0, 0))
            if token.type in {"table_open", "table_close"}:
                is_table = token.nesting > 0
            elif token.type == "tr_open":
                if tokens[index + 1].type == "th_open":
                    columns = self.text.count("|", start, end) + 1
                    header = tokens[index : index + 3 * columns + 1]
                    columns = sum(each.type == "th_open" for each in header)
                yield from self._cells(start, end, columns)
            elif token.type in {"fence", "code_block", "html_block", "inline"} and not is_table:
                yield token.type, start, end

    def _cells(self, start: int, end: int, columns: int) -> Iterator[tuple[str, int, int]]:
        end -= self.text.endswith("\n", 0, end)
        position = lead.end() if (lead := _ROW_START.match(self.text, start, end)) else start
        while columns and position < end and (cell := _CELL.match(self.text, position, end)):
            yield "inline", position, cell.end()
            position, columns = cell.end(), columns - 1
        yield "surplus", position, end

    def _keep(self, end: int) -> None:
        if end > self.at:
            self.kept.append(self.source[self.at : end])
            self.at = end

    def _definitions(self, end: int) -> None:
        """Skip the link definitions and unused footnotes that a paragraph begins with."""
        while True:
            if note := _FOOTNOTE.match(self.text, self.at, end):
                self.at = self.at if _folded(note["label"]) in self.used_labels else end
                return
            found = _DEFINITION.match(self.text, self.at, end)
            if not found:
                return
            if _folded(found["label"]) in self.used_labels and (
                address := _address(found["address"])
            ):
                self.kept.append(f"[{found['label']}]: {address}\n")
            self.at = found.end()

    def _inline(self, end: int, *, is_html: bool) -> None:
        brackets: list[tuple[int, int]] = []
        while found := _SPECIAL.search(self.text, self.at, end):
            mark = found[0]
            self._keep(found.start())
            if mark == "<":
                self._angle_bracket(end, is_html)
            elif mark[0] == "&" and INVISIBLE.search(html.unescape(mark)):
                self.at = found.end()
            elif mark[0] == "\\" and is_html:
                self._keep(self.at + 1)
            elif mark[0] == "`" and not is_html:
                runs = self.ticks[len(mark)]
                closing = runs[(index := bisect_right(runs, self.at)) : index + 1]
                self._keep(closing[0] + len(mark) if closing and closing[0] < end else found.end())
            elif mark == "]" and brackets:
                self._close_bracket(*brackets.pop(), end)
            else:
                if mark in {"[", "!["}:
                    brackets.append((len(self.kept), found.start()))
                self._keep(found.end())
        images = [index for index, start in brackets if self.text[start] == "!"]
        if images and self.at >= end:  # a comment in its description took the end of an image
            del self.kept[images[0] :]
        self._keep(end)

    def _close_bracket(self, opening: int, start: int, end: int) -> None:
        """Drop an image's description, a link's title or long label, and a link with no text.

        The opening bracket is at index `opening` of `kept`, and at offset `start` of the text.
        """
        is_image = self.text[start] == "!"
        is_blank = not "".join(self.kept[opening + 1 : opening + 8]).strip()
        address, link_end = self._link(self.at + 1, end)
        label = _LABEL.match(self.text, self.at + 1, end)
        if is_image and not (link_end or label):
            label = _LABEL.match(self.text, start + 1, end)
        is_defined = label is not None and _folded(label[1]) in self.defined_labels
        if is_image and (link_end or is_defined):
            del self.kept[opening + 1 :]
        self._keep(self.at + 1)
        if link_end:
            self.at = link_end
            self.kept.append(f"({address})")
            if is_blank and not is_image:
                del self.kept[opening:]
        elif label and is_defined and len(label[1]) > LONGEST_LABEL:
            self.at = max(self.at, label.end(1) + 1)

    def _link(self, start: int, end: int) -> tuple[str, int]:
        """Return the address in the `(address "title")` at `start`, and its end, or else 0."""
        if not (opening := _LINK_START.match(self.text, start, end)):
            return "", 0
        address = parseLinkDestination(self.text, opening.end(), end)
        position = address.pos if address.ok else opening.end()
        closing = _LINK_END.match(self.text, position, end)
        return _address(self.text[opening.end() : position]), closing.end() if closing else 0

    def _angle_bracket(self, end: int, is_html: bool) -> None:
        text, at = self.text, self.at
        if comment := _COMMENT.match(text, at):
            ending = _COMMENT_ENDS.get(comment[0], ">")
            close = text.find(ending, comment.end())
            self.at = len(text) if close < 0 else close + len(ending)
        elif shown := _AUTOLINK.match(text, at, end) or _TYPE_ARGUMENT.match(text, at, end):
            self._keep(shown.end())
        elif tag := _LOOSE_TAG.match(text, at) if is_html else _TAG.match(text, at, end):
            if self.is_title and not tag["attributes"]:
                self._keep(tag.end())
                if not self.hidden:
                    return
            self.at = tag.end()
            self._element(tag["name"].lower(), tag["attributes"], bool(tag["closing"]))
        else:
            self._keep(at + 1)

    def _element(self, name: str, attributes: str, is_closing: bool) -> None:
        """Drop a tag, and when a hidden element closes, its content."""
        if self.hidden and name == self.hidden[0][0]:
            if is_closing:
                start = self.hidden.pop()[1]
                del self.kept[start:]
            else:
                self.hidden.append((name, len(self.kept)))
        elif not is_closing and name not in _EMPTY and not (self.hidden and self.hides_to_end):
            is_marked = _HIDING.search(" ".join(html.unescape(attributes).split()))
            if is_marked or name in _UNSHOWN:
                self.hidden, self.hides_to_end = [(name, len(self.kept))], bool(is_marked)
        if name == "img" and (source := _SOURCE.search(attributes)):
            self.kept.append(f"![]({source[1]})")
        if name in _SEPARATING and self.kept and not self.kept[-1][-1:].isspace():
            self.kept.append(" ")


def _folded(label: str) -> str:
    return " ".join(label.casefold().split())


def _address(written: str) -> str:
    """Return where a link leads, unless that has spaces, and so may be a sentence."""
    address = written.strip("<>")
    return address if len(address.split()) == 1 and address != "#" else ""
