"""Where the values of a JSON or YAML text stand, and splicing within its brackets."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from rhizod.base.edits.formats import Key


@dataclass
class Span:
    start: int
    end: int
    lead: int = 0
    """Where its key or dash starts."""
    key: Key = 0
    members: list["Span"] = field(default_factory=list)
    comma: int | None = None
    """Where the comma after it stands."""
    in_brackets: bool = True

    def member(self, key: Key) -> "Span | None":
        return next((each for each in reversed(self.members) if each.key == key), None)

    def find(self, at: tuple[Key, ...]) -> "Span":
        if not at:
            return self
        if member := self.member(at[0]):
            return member.find(at[1:])
        raise ValueError(f"{at[0]!r} is defined elsewhere")


def line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def put_in_brackets(text: str, container: Span, key: Key, value: Any, step: str | None) -> str:
    """`step` is one level of indentation, or None to write on one line."""
    old, last = container.member(key), next(reversed(container.members), None)
    model = old or last or container
    margin = _margin(text, model.lead)
    if model is container:
        margin += step or ""
    elif not _begins_line(text, model.lead):
        step = None
    written = json.dumps(value, indent=step, ensure_ascii=False).replace("\n", f"\n{margin}")
    if old:
        return text[: old.start] + written + text[old.end :]
    if isinstance(key, str):
        written = f"{json.dumps(key, ensure_ascii=False)}: {written}"

    # After whatever comments follow the last member, so that they stay beside it.
    closer = container.end - 1
    place = len(text[:closer].rstrip())
    on_own_line = step is not None or "\n" in text[place:closer]
    written = (f"\n{margin}" if on_own_line else " " * bool(last)) + written
    if not last:
        closing = f"\n{_margin(text, container.lead)}" * (on_own_line and place == closer)
        return text[:place] + written + closing + text[place:]
    if last.comma is not None:
        return f"{text[:place]}{written},{text[place:]}"
    return f"{text[: last.end]},{text[last.end : place]}{written}{text[place:]}"


def delete_in_brackets(text: str, container: Span, key: Key) -> str:
    doomed = container.find((key,))
    position = container.members.index(doomed)
    rest = text[doomed.end :]
    if doomed.comma is not None:
        rest = text[doomed.end : doomed.comma] + text[doomed.comma + 1 :]
    kept = text[: doomed.lead]
    if _begins_line(text, doomed.lead) and re.match(r"[ \t]*\r?\n", rest):
        kept, rest = text[: line_start(text, doomed.lead)], rest.partition("\n")[2]
    elif position:
        kept = kept.rstrip(" ")
    else:
        rest = rest.lstrip(" ")
    if doomed.comma is None and position:
        comma = container.members[position - 1].comma or len(kept)
        kept = kept[:comma] + kept[comma + 1 :]
    return kept + rest


def _begins_line(text: str, position: int) -> bool:
    return not text[line_start(text, position) : position].strip()


def _margin(text: str, position: int) -> str:
    line = text[line_start(text, position) : position]
    return line[: len(line) - len(line.lstrip())]
