"""Parsing Markdown's blocks into an outline.

People write lists more loosely than CommonMark allows. So the parser is given a copy in which the
start of each line is spelled the standard way. Specs are cut from the original lines.
"""

import re
from collections.abc import Iterator, Sequence
from textwrap import dedent

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from rhizod.base.rpc.errors import Invalid
from rhizod.work.plans.markers import KINDS, caption_of
from rhizod.work.plans.outline import Fence, Node, Outline
from rhizod.work.plans.plan import MOST_LINES, MOST_TASKS, Notes, Status, check_size

DEEPEST_LIST = 20
MOST_BLOCKS = 200_000

_SPACES = str.maketrans(
    dict.fromkeys("\xa0\u2002\u2003\u2007\u2009\u202f", " ")
    | {"\u3000": "  ", "\u200b": "", "\ufeff": "", "\ufe0f": "", "\uff3b": "[", "\uff3d": "]"}
)
_TICKS = "xX\u0445\u0425\uff58\xd7✓✔✅☑☒√"
_BOX = (
    rf"(?:\\?\[[ \t]{{0,3}}(?P<mark>[{_TICKS}~/>!?*-]?)[ \t]{{0,3}}\\?\](?![(:,.;=)\]])"
    r"|(?P<glyph>[☐□⬜☑☒]))(?P<optional>\\?\*(?=\s))?[ \t]*+"
)
_BULLET = r"[-*+•◦▪‣●○·\u2013\u2014]|(?P<number>\d{1,9})[.)]"
_BOX_LINE = re.compile(
    rf"(?P<indent>[ \t]*+)(?P<bullet>(?:{_BULLET})[ \t]*+)?(?P<box>{_BOX})(?=\S)"
)
_LEADING_BOX = re.compile(rf"(?:- )?{_BOX}(?=\S)")
_ANY_BOX = re.compile(r"(?:[-*+>|]|\d[.)]) {0,3}\[[ xX]\](?![(\[])")
_BOLD_LINE = re.compile(r"(\*\*|__)(?P<text>[^*]{1,200}?)\1(?P<rest>:?| \([^()]{1,80}\):?) *$")
_LABEL_LINE = re.compile(rf"(?:{KINDS}) \d{{1,4}}(?::| [\u2013\u2014-] )", re.I)
_PROSE = re.compile(r"[^\W\d]|#|\*\*")
_UNSPACED_HEADING = re.compile(r"(#{2,6})(?=[^\s#])")
_QUOTE_OR_TAG = re.compile(r"([ \t]*+)(?:>|<(?!!--|/?(?:pre|script|style)\b))")
_FINISHED = re.compile(r"✅|[(\[](?:done|completed?)[)\]]", re.I)


def _limit(state: StateBlock, line: int, _end: int, _silent: bool) -> bool:
    """A block rule that matches nothing. Past its own limit the parser drops text in silence."""
    check_size(len(state.tokens) // 3, MOST_BLOCKS, "Markdown blocks")
    if state.level > 2 * DEEPEST_LIST:
        message = f"Line {line + 1}: lists are nested more than {DEEPEST_LIST} deep."
        raise Invalid("too_large", message, "Indent it less.")
    return False


def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": 4 * DEEPEST_LIST})
    # No task comes from a quote or a link, and both rules can take quadratic time.
    parser.disable(["inline", "text_join", "blockquote", "reference"])
    parser.block.ruler.before("code", "limit", _limit)
    return parser


def outline_of(lines: list[str], notes: Notes, *, fine: bool) -> Outline:
    check_size(len(lines), MOST_LINES, "lines")
    plain = dedent("\n".join(lines).translate(_SPACES)).split("\n")
    plain = list(_with_lists_at_the_margin(plain))
    boxes = {n: found for n, line in enumerate(plain) if (found := _BOX_LINE.match(line))}
    _refuse_early(plain, boxes, fine)
    standard = [_standard(line, boxes.get(n)) for n, line in enumerate(plain)]
    builder = _Builder(plain, boxes, notes)
    builder.read(_parser().parse("\n".join(standard)))
    read = {node.start for node in builder.root.walk() if node.status}
    unread = [
        n + 1
        for n, line in enumerate(plain)
        if n not in read and (n in boxes or _ANY_BOX.search(line))
    ]
    return Outline(lines, builder.root, builder.fences, set(unread))


def _with_lists_at_the_margin(lines: list[str]) -> Iterator[str]:
    """Take the indent off a list that is right under a line of prose, which would absorb it."""
    indent, previous = "", ""
    for line in lines:
        if line and not line.startswith(indent):
            indent = ""
        if line[:1].isspace() and _PROSE.match(previous) and (box := _BOX_LINE.match(line)):
            indent = box["indent"]
        yield line.removeprefix(indent)
        previous = line


def _refuse_early(lines: list[str], boxes: dict[int, re.Match[str]], fine: bool) -> None:
    """Refuse a plan that plainly has too many tasks, since parsing it would take seconds."""
    count, is_new_section = 0, True
    for n, line in enumerate(lines):
        if line.startswith("#"):
            is_new_section = True
        elif n in boxes and not boxes[n]["indent"] and (fine or is_new_section):
            count, is_new_section = count + 1, False
    check_size(count, MOST_TASKS, "tasks")
    check_size(len(boxes), 5 * MOST_TASKS, "boxes")


def _standard(line: str, box: re.Match[str] | None) -> str:
    """Return a line that has, in CommonMark, the role that its author meant `line` to have."""
    if box:
        width = min(max(len(box["bullet"] or "") - 2, 2), 5)
        return box["indent"] + "-".ljust(width) + line[box.start("box") :]
    if "-->" in line:
        return line
    # A tag such as <details> would hide the list after it, and a horizontal rule does not.
    if found := _QUOTE_OR_TAG.match(line):
        return f"{found[1]}***"
    if _BOLD_LINE.match(line) or _LABEL_LINE.match(line):
        return f"###### {line}"
    if hashes := _UNSPACED_HEADING.match(line):
        return f"{hashes[1]} {line[hashes.end() :]}"
    return line


class _Builder:
    """Builds the tree from the parser's tokens."""

    def __init__(self, lines: list[str], boxes: dict[int, re.Match[str]], notes: Notes) -> None:
        self.lines, self.boxes, self.notes = lines, boxes, notes
        start = next((n for n, line in enumerate(lines) if line), 0)
        self.root = Node("document", start, len(lines))
        self.fences: list[Fence] = []
        self._sections = [(0, self.root)]
        self._items: list[Node] = []
        self._code: set[int] = set()

    def read(self, tokens: Sequence[Token]) -> None:
        for index, token in enumerate(tokens):
            start, end = token.map or (0, 0)
            match token.type:
                case "heading_open" if not self._items:
                    self._heading(start, int(token.tag[1]), tokens[index + 1].content)
                case "paragraph_open" if not self._items:
                    self._introduction(end - 1)
                case "list_item_open":
                    self._item(start, end, tokens[index + 1 : index + 3])
                case "list_item_close":
                    self._items.pop()
                case "fence" | "code_block" | "html_block":
                    self._code.update(range(start, end))
                    if token.type == "fence":
                        language = token.info.strip().partition(" ")[0].lower()
                        self.fences.append(Fence(start + 1, language, token.content))
        self._tidy(self.root)
        self._share_prose()

    def _heading(self, start: int, level: int, text: str) -> None:
        is_bold = level == 6 and not self.lines[start].lstrip().startswith("#")
        node = Node("bold" if is_bold else "heading", start, len(self.lines))
        if box := _LEADING_BOX.match(text):
            node.status, text = self._status(box, node), text[box.end() :]
        node.caption = caption_of(text, is_heading=True)
        if is_bold:
            if any(each.word == "task" for rank, each in self._sections if rank <= 6):
                return
            around = self._sections[-1][1]
            if node.caption.is_aspect and around.kind == "bold" and not around.children:
                return
            level = 9 if node.word is None else 8 if node.word in {"task", "step"} else 7
        self._open(level, node)

    def _introduction(self, line: int) -> None:
        """Start a group at a line that ends in a colon and comes just before a box."""
        has_box = line + 1 in self.boxes or line + 2 in self.boxes
        if has_box and self.lines[line].rstrip().endswith(":"):
            self._open(10, Node("group", line, len(self.lines)))

    def _open(self, level: int, node: Node) -> None:
        while self._sections[-1][0] >= level:
            self._sections.pop()[1].end = node.start
        self._sections.append((level, self._sections[-1][1].adopt(node)))

    def _item(self, start: int, end: int, content: Sequence[Token]) -> None:
        parent = self._items[-1] if self._items else self._sections[-1][1]
        node = Node("group", start, end)
        first, *rest = content[-1].content.split("\n", 8)
        is_text = content[0].type in {"paragraph_open", "heading_open"}
        if is_text and (box := _LEADING_BOX.match(first)):
            text = first[box.end() :]
            for line in map(str.strip, rest):  # a sentence that was wrapped
                if not line[:1].islower() or ":" in line.partition(" ")[0]:
                    break
                text += f" {line}"
            node.kind, node.caption = "box", caption_of(text, is_heading=False)
            node.status, node.is_optional = self._status(box, node), bool(box["optional"])
            if node.caption.is_struck_out and node.status == "open":
                node.status = "cancelled"
            if start in self.boxes:
                node.list_number = self.boxes[start]["number"] or ""
        self._items.append(parent.adopt(node))

    def _status(self, box: re.Match[str], node: Node) -> Status:
        mark = box["mark"] or box["glyph"] or ""
        if mark and mark in _TICKS:
            return "completed"
        if box["mark"]:
            sentence = "Boxes marked [-], [~] or the like count as not done: {}."
            self.notes.add(sentence, f"line {node.line}")
        elif box["optional"]:
            self.notes.add("Optional boxes are imported like the others: {}.", f"line {node.line}")
        return "open"

    def _tidy(self, root: Node) -> None:
        """Mark what holds work, drop groups that hold none, and nest boxes by their numbers."""
        nodes = list(root.walk())
        has_boxes = any(node.status for node in nodes)
        for node in reversed(nodes):
            node.has_work = bool(node.status or node.parts)
            if not node.has_work and _is_task_heading(node, has_boxes):
                node.status, node.has_work = self._status_in_words(node), True
            if node.children:
                _nest_by_number(node, _sections_and_boxes(node.children))

    def _status_in_words(self, heading: Node) -> Status:
        above = (self.lines[each.start] for each in heading.lineage() if each.word)
        if not any(map(_FINISHED.search, above)):
            return "open"
        self.notes.add("Headings marked as done count as completed: {}.", f"line {heading.line}")
        return "completed"

    def _share_prose(self) -> None:
        owners = [self.root] * len(self.lines)
        for node in self.root.walk():
            owners[node.start : node.end] = [node] * (node.end - node.start)
        for n, (line, owner) in enumerate(zip(self.lines, owners, strict=True)):
            if line and n not in self._code:
                owner.prose.append((n + 1, line))


def _is_task_heading(node: Node, plan_has_boxes: bool) -> bool:
    """Whether a heading with no boxes under it is a task, as `Task 1:` is."""
    label = node.caption.label
    if label is None:
        return False
    if plan_has_boxes:
        return label.word == "task" and label.is_certain
    return label.word in {"task", "phase", "step"} or (label.is_certain and bool(label.word))


def _sections_and_boxes(nodes: list[Node]) -> list[Node]:
    """Drop the groups and bold lines that hold no work. They are prose of what is above them."""
    kept: list[Node] = []
    for node in nodes:
        if node.has_work or node.kind == "heading":
            kept.append(node)
        elif kept and kept[-1].kind == node.kind == "bold":
            kept[-1].end = node.end
    return kept


def _nest_by_number(parent: Node, children: list[Node]) -> None:
    """Give `parent` these children, with a box `3.1` in the `3.` before it, as Kiro means."""
    parent.children = []
    numbered: list[tuple[str, Node]] = []
    for child in children:
        label = child.caption.label if child.kind == "box" and child.word == "" else None
        while numbered and not (label and label.number.startswith(numbered[-1][0])):
            numbered.pop()
        for _, outer in numbered:
            outer.end = child.end
        (numbered[-1][1] if numbered else parent).adopt(child)
        if label:
            numbered.append((label.number.removesuffix(".0") + ".", child))
