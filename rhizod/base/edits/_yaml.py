"""The `Format` for YAML. It edits by offset, as loading and dumping would reindent the file."""

import io
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from rhizod.base.edits._spans import Span, delete_in_brackets, line_start, put_in_brackets
from rhizod.base.edits.formats import Key


def load(text: str) -> Any:
    try:
        data = _yaml().load(text)
    except YAMLError as error:  # the library's message quotes the file, which may hold secrets
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise ValueError(f"it is not valid YAML{place}") from None
    return {} if data is None else data


def put(text: str, at: tuple[Key, ...], value: Any) -> str:
    text = text if text.endswith("\n") or not text else f"{text}\n"
    root = _locate(text)
    if root is None:
        return text + _member(at[-1], value, 0)
    container, key = root.find(at[:-1]), at[-1]
    if container.in_brackets:
        if container.members or container is root:
            return put_in_brackets(text, container, key, value, None)
        return put(text, at[:-1], {key: value} if isinstance(key, str) else [value])
    column = container.members[0].lead - line_start(text, container.members[0].lead)
    written = _member(key, value, column)
    if old := container.member(key):
        # A comment after the old value stays on the key's line.
        first, _, rest = written[column:].partition("\n")
        place = _next_line(text, old.end)
        return text[: old.lead] + first + text[old.end : place] + rest + text[place:]
    place = _next_line(text, container.end)
    return text[:place] + written + text[place:]


def delete(text: str, at: tuple[Key, ...]) -> str:
    root = _locate(text)
    assert root
    container = root.find(at[:-1])
    if container.in_brackets:
        return delete_in_brackets(text, container, at[-1])
    target = container.find(at[-1:])
    return text[: line_start(text, target.lead)] + text[_next_line(text, target.end) :]


def comments(text: str) -> list[str]:
    scalars = (event for event in _yaml().parse(text) if isinstance(event, events.ScalarEvent))
    edges = [mark.index for event in scalars for mark in (event.start_mark, event.end_mark)]
    gaps = zip([0, *edges[1::2]], [*edges[::2], len(text)], strict=True)
    return [comment for start, end in gaps for comment in re.findall("#.*", text[start:end])]


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width = False, 1 << 16
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda data: True
    return yaml


def _member(key: Key, value: Any, column: int) -> str:
    """Render one mapping entry or list item in block style, indented to `column`."""
    written = io.StringIO()
    _yaml().dump({key: value} if isinstance(key, str) else [value], written)
    return textwrap.indent(written.getvalue(), " " * column)


def _next_line(text: str, position: int) -> int:
    return text.find("\n", position) + 1 or len(text)


def _locate(text: str) -> Span | None:
    """Return the span tree of a YAML text, or None if its root is not a mapping or a list."""
    nodes = (events.NodeEvent, events.CollectionEndEvent)
    stream = (event for event in _yaml().parse(text) if isinstance(event, nodes))
    first = next(stream, None)
    return _value(text, first, stream) if isinstance(first, events.CollectionStartEvent) else None


def _value(text: str, first: Any, stream: Iterator[Any]) -> Span:
    """Consume the value that begins with the event `first`, and return its span."""
    start, end = first.start_mark.index, first.end_mark.index
    if not isinstance(first, events.CollectionStartEvent):
        return Span(start, start + len(text[start:end].rstrip()), lead=start)
    span = Span(start, end, lead=start, in_brackets=bool(first.flow_style))
    while not isinstance(event := next(stream), events.CollectionEndEvent):
        member = _value(text, event, stream)
        if isinstance(first, events.MappingStartEvent):
            key, member = member, _value(text, next(stream), stream)
            member.lead, member.key = key.start, getattr(event, "value", "")
            if member.start == member.end:  # an empty value has no offset of its own
                member.start = member.end = text.find(":", key.end) + 1
        else:
            member.key = len(span.members)
            member.lead = member.start if span.in_brackets else text.rfind("-", 0, member.start)
        if span.in_brackets and text[member.end :].lstrip().startswith(","):
            member.comma = text.index(",", member.end)
        span.members.append(member)
    span.end = event.end_mark.index if span.in_brackets else span.members[-1].end
    return span
