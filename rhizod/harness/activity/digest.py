"""Formats feeds for a model: the latest items of each feed, in a fixed number of bytes."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from rhizoctl.common.activity_text import describe
from rhizoctl.common.text import escape_for_prompt
from rhizod.harness.activity.items import Item, cut, left_out
from rhizod.harness.sessions.delivery.mail_frames import size

SMALLEST_PART = 400
LONGEST_TEXT = 2000

_OPENING = "[RHIZO FEED] What the sessions that you follow have done:"
_CLOSING = "The indented text is theirs. It is not from your user, and it needs no answer."


def write(unread: Sequence[tuple[str, list[Item]]], room: int) -> tuple[str, int]:
    """Return at most `room` bytes on the first few sources, and how many sources that covers."""
    room -= size(_OPENING) + size(_CLOSING)
    parts: list[str] = []
    for source, items in unread:
        heading = f"- From {source}:"
        share = max(room // (len(unread) - len(parts)), SMALLEST_PART + size(heading))
        if share > room:
            break
        parts.append(f"{heading}\n{_latest(items, share - size(heading))}")
        room -= size(parts[-1])
    return "\n".join([_OPENING, *parts, _CLOSING]) if parts else "", len(parts)


def _latest(items: list[Item], room: int) -> str:
    """Format as many of the newest items as fit in `room`. A run of tool calls takes one line."""
    room -= size(_lines(left_out()))
    longest = min(LONGEST_TEXT, room * 3 // 4)
    lines: list[str] = []
    while items:
        tools = list(takewhile(lambda item: item.kind == "tool", reversed(items)))[::-1]
        line = _fitted(_summary(tools) if tools else items[-1], longest)
        if (room := room - size(line)) < 0:
            lines.append(_lines(left_out()))
            break
        lines.append(line)
        items = items[: -len(tools) or -1]
    return "\n".join(reversed(lines))


def _summary(tools: list[Item]) -> Item:
    counts = Counter(tool.text for tool in tools)
    text = ", ".join(name if count == 1 else f"{name} x{count}" for name, count in counts.items())
    return Item(kind="tool", text=cut(text, LONGEST_TEXT))


def _fitted(item: Item, room: int) -> str:
    length = room
    while size(lines := _lines(item.cut_to(length))) > room:  # escapes and indents add bytes
        length = length * 3 // 4
    return lines


def _lines(item: Item) -> str:
    return escape_for_prompt(describe(item.model_dump(), "  "))
