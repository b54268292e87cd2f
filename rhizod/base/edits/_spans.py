"""The offsets of values in a JSON or YAML text, and editing inside `{...}` or `[...]`."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from rhizod.base.edits.formats import Key


@dataclass
class Span:
    """The offsets of one value in a text, with the spans of its members if it is a container."""

    start: int
    end: int
    lead: int = 0
    """Offset of the value's key or list dash. Equal to `start` if there is neither."""
    key: Key = 0
    members: list["Span"] = field(default_factory=list)
    comma: int | None = None
    """Offset of the comma that follows the value."""
    in_brackets: bool = True

    def member(self, key: Key) -> "Span | None":
        return next((each for each in reversed(self.members) if each.key == key), None)

    def find(self, at: tuple[Key, ...]) -> "Span":
        """Return the span at a key path.

        A key that is only inherited, as by a YAML alias, raises.
        """
        if not at:
            return self
        if member := self.member(at[0]):
            return member.find(at[1:])
        raise ValueError(f"{at[0]!r} is defined elsewhere")


def line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def put_in_brackets(text: str, container: Span, key: Key, value: Any, step: str | None) -> str:
    """Return `text` with `key` set to `value` in a bracketed container, matching its layout.

    `step` is one level of indentation, or None to write on one line.
    """
    old, last = container.member(key), next(reversed(container.members), None)
    layout_source = old or last or container
    margin = _margin(text, layout_source.lead)
    if layout_source is container:
        margin += step or ""
    elif not _begins_line(text, layout_source.lead):
        step = None
    written = json.dumps(value, indent=step, ensure_ascii=False).replace("\n", f"\n{margin}")
    if old:
        return text[: old.start] + written + text[old.end :]
    if isinstance(key, str):
        written = f"{json.dumps(key, ensure_ascii=False)}: {written}"

    # Insert after any comments that follow the last member, so that they stay beside that member.
    closer = container.end - 1
    place = len(text[:closer].rstrip())
    on_own_line = step is not None or "\n" in text[place:closer]
    if on_own_line:
        written = f"\n{margin}{written}"
    elif last:
        written = f" {written}"
    if not last:
        closing = f"\n{_margin(text, container.lead)}" if on_own_line and place == closer else ""
        return text[:place] + written + closing + text[place:]
    if last.comma is not None:
        return f"{text[:place]}{written},{text[place:]}"
    return f"{text[: last.end]},{text[last.end : place]}{written}{text[place:]}"


def delete_in_brackets(text: str, container: Span, key: Key) -> str:
    """Return `text` without the member `key` of a bracketed container, and without its comma."""
    target = container.find((key,))
    position = container.members.index(target)
    rest = text[target.end :]
    if target.comma is not None:
        rest = text[target.end : target.comma] + text[target.comma + 1 :]
    kept = text[: target.lead]
    if _begins_line(text, target.lead) and re.match(r"[ \t]*\r?\n", rest):
        kept, rest = text[: line_start(text, target.lead)], rest.partition("\n")[2]
    elif position:
        kept = kept.rstrip(" ")
    else:
        rest = rest.lstrip(" ")
    if target.comma is None and position:
        comma = container.members[position - 1].comma or len(kept)
        kept = kept[:comma] + kept[comma + 1 :]
    return kept + rest


def _begins_line(text: str, position: int) -> bool:
    return not text[line_start(text, position) : position].strip()


def _margin(text: str, position: int) -> str:
    """Return the indentation of the line that contains `position`."""
    line = text[line_start(text, position) : position]
    return line[: len(line) - len(line.lstrip())]
