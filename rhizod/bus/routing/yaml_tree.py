"""Parsing YAML into a tree that keeps line numbers.

Every scalar stays text until the schema asks for a number, so `no` and `on` are not booleans.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

LARGEST = 256 * 1024
"""The most bytes in a file, and roughly the most characters that its aliases may expand to."""
DEEPEST = 32

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""


class YamlError(Exception):
    """A file that is not valid YAML or exceeds a limit, with the line at fault."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(reason)
        self.line = line


@dataclass(frozen=True)
class Node:
    """A YAML value and its line. `size` and `depth` are measured with aliases expanded."""

    line: int
    value: "str | list[Node] | dict[str, Node] | None"
    size: int = 1
    depth: int = 0

    def plain(self) -> Any:
        """Return the value as plain dicts, lists and strings."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value

    def line_of(self, place: Iterable[str | int]) -> int:
        """Return the line of the deepest part of `place` that the document has."""
        node = self
        for step in place:
            if isinstance(node.value, dict) and isinstance(step, str):
                node = node.value.get(step, node)
            elif isinstance(node.value, list) and isinstance(step, int):
                node = node.value[step] if step < len(node.value) else node
        return node.line


def parse(data: bytes) -> Node:
    from ruamel.yaml import YAML  # slow to import, and most daemons never route
    from ruamel.yaml.error import YAMLError

    if len(data) > LARGEST:
        raise YamlError(1, f"the file is larger than {LARGEST} bytes")
    try:
        return _Builder(YAML(typ="safe", pure=True).parse(data)).document()
    except YAMLError as error:  # its full text quotes the line, which may hold an API key
        if mark := getattr(error, "problem_mark", None):
            start = getattr(error, "context_mark", None) or mark
            since = f", in what begins on line {start.line + 1}" if start.line < mark.line else ""
            raise YamlError(mark.line + 1, f"bad YAML: {vars(error)['problem']}{since}") from None
        line = data[: getattr(error, "position", 0)].count(b"\n") + 1
        raise YamlError(line, "this is not UTF-8 text, or holds a control character") from None
    except (
        AssertionError,
        OverflowError,
        ValueError,
    ):  # ruamel's errors for `%YAML 1.9`, `\U9999…`
        raise YamlError(1, "bad YAML: a directive or an escape is out of range") from None


class _Builder:
    """Builds the tree from parser events, so that an alias bomb is refused unexpanded."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        starts = (event for event in self._events if _kind(event) == "DocumentStart")
        roots = (self._node(next(self._events), 0) for _ in starts)
        root = next(roots, Node(1, None))
        if second := next((other for other in roots if other.value), None):
            raise YamlError(second.line, "a second YAML document begins here; keep one")
        return root

    def _node(self, event: Any, level: int) -> Node:
        line, kind = event.start_mark.line + 1, _kind(event)
        if kind == "Alias":
            if event.anchor not in self._anchors:
                raise YamlError(line, f"no finished anchor &{event.anchor} stands above this")
            return self._anchors[event.anchor]
        if kind == "Scalar":
            # JSON writes a character beyond U+FFFF as two escapes, which YAML leaves unjoined.
            text = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            is_null = not event.style and text in ("", "~", "null")
            node = Node(line, None if is_null else text, max(len(text), 1))
        else:
            node = self._collection(line, level, is_mapping=kind == "MappingStart")
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, line: int, level: int, *, is_mapping: bool) -> Node:
        children, size, depth = [], 1, 1
        while level + depth <= DEEPEST and not _kind(event := next(self._events)).endswith("End"):
            children.append(child := self._node(event, level + 1))
            size, depth = size + child.size, max(depth, child.depth + 1)
            if size > LARGEST:
                reason = f"aliases expand this to more than {LARGEST} characters"
                raise YamlError(event.start_mark.line + 1, reason)
        if level + depth > DEEPEST:
            raise YamlError(line, f"this is nested more than {DEEPEST} levels deep")
        return Node(line, _paired(children) if is_mapping else children, size, depth)


def _kind(event: Any) -> str:
    return type(event).__name__.removesuffix("Event")


def _paired(children: list[Node]) -> dict[str, Node]:
    """Turn alternating keys and values into a mapping, and apply any `<<` merge key."""
    own: dict[str, Node] = {}
    for key, node in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise YamlError(key.line, "a key must be text; put quotes around a {{ template }}")
        if key.value in own:
            raise YamlError(key.line, f"{key.value[:64]!r} is set twice")
        own[key.value] = replace(node, line=key.line)
    merged: dict[str, Node] = {}
    if merge := own.pop("<<", None):
        for source in merge.value if isinstance(merge.value, list) else [merge]:
            if not isinstance(source.value, dict):
                raise YamlError(merge.line, "<< merges only mappings")
            merged = source.value | merged
    return merged | own
