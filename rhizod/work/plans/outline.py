"""The tree of sections and boxes that a Markdown plan is read into."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from rhizod.work.plans.markers import Caption
from rhizod.work.plans.plan import Status


@dataclass(eq=False, slots=True)
class Node:
    """A section or a box. It covers the lines from `start` up to `end`, counted from 0.

    A `bold` section has a bold or plain line for a heading. A `group` is a list item, or a line
    that ends in a colon, with boxes under it.
    """

    kind: Literal["document", "heading", "bold", "group", "box"]
    start: int
    end: int
    caption: Caption = field(default_factory=Caption)
    status: Status | None = None
    """What its own box says. A section has one only if its heading is a task."""
    is_optional: bool = False
    list_number: str = ""
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    prose: list[tuple[int, str]] = field(default_factory=list)
    """Its own lines that are not code, each with its number counted from 1."""
    has_work: bool = False
    """Whether it, or anything in it, has a status."""
    id: str = ""

    @property
    def line(self) -> int:
        return self.start + 1

    @property
    def word(self) -> str | None:
        """The word of its label: "phase" for `Phase 2`, "" for `1.1`, None if it has no label."""
        return self.caption.label.word if self.caption.label else None

    @property
    def parts(self) -> list["Node"]:
        """Its children that hold work."""
        return [child for child in self.children if child.has_work]

    def adopt(self, child: "Node") -> "Node":
        child.parent = self
        self.children.append(child)
        return child

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all that are in it, in the order of the text."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))

    def around_all(self) -> list["Node"]:
        """Return this node, and the sections in it that hold all of its work, outermost first."""
        nodes = [self]
        while len(parts := nodes[-1].parts) == 1 and parts[0].kind != "box" and not parts[0].word:
            nodes += parts
        return nodes

    def lineage(self) -> Iterator["Node"]:
        """Yield this node, its parent, and so on up to the document."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent


@dataclass(frozen=True)
class Fence:
    """A fenced block of code, whose opening mark is on `line`, counted from 1."""

    line: int
    language: str
    content: str


@dataclass
class Outline:
    """A Markdown text and its structure."""

    lines: list[str]
    root: Node
    fences: list[Fence]
    unread_boxes: set[int]
    """The numbers of the lines that look like boxes, but are in code, a quote, and so on."""

    def text(self, start: int, end: int) -> str:
        """Return these lines, without the blank lines and rules at their end."""
        while end > start and self.lines[end - 1].strip() in {"", "---", "***", "___"}:
            end -= 1
        return "\n".join(self.lines[start:end]).lstrip("\n")
