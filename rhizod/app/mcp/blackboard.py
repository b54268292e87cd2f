"""Blackboard contents as tool results, cut to size: a room can outgrow a model's context."""

from collections.abc import Sequence

from rhizod.app.mcp.calls import Call
from rhizod.app.mcp.results import as_peer_text
from rhizod.bus.primitives.blackboard import Content, Snapshot

MAX_CHARACTERS = 20_000
"""The most characters of agents' text in one result."""
KEYS_NAMED = 50
_QUOTING = 8
"""Characters counted for each text's JSON syntax, so that many short texts add up too."""


def _size(value: Sequence[str]) -> int:
    return len(value) + _QUOTING if isinstance(value, str) else sum(map(_size, value))


async def snapshot(call: Call, found: Snapshot) -> list[str]:
    """Show the keys that fit, whole, and name the rest."""
    remaining, left_out = MAX_CHARACTERS, []
    for part in (found.kv, found.lists):
        for key, value in list(part.items()):
            if (size := _size(key) + _size(value)) <= remaining:
                remaining -= size
            else:
                left_out.append(key)
                del part[key]
    if not left_out:
        return await as_peer_text(call, found)
    shown = found.model_dump() | {"left_out": left_out[:KEYS_NAMED]}
    note = f"Keys left out for size: {len(left_out)}. Use `get`, or `rhizoctl blackboard snapshot`."
    return [*await as_peer_text(call, shown), call.wording(note)]


async def content(call: Call, found: Content) -> list[str]:
    """Show a value. If it is too long, show the start of a text or the end of a list."""
    value = found.value
    if not value or _size(value) <= MAX_CHARACTERS + _QUOTING:
        return await as_peer_text(call, found)
    if isinstance(value, str):
        found.value, part = (
            value[:MAX_CHARACTERS],
            f"first {MAX_CHARACTERS} of {len(value)} characters",
        )
    else:
        remaining, count = MAX_CHARACTERS, 0
        while (remaining := remaining - _size(value[-1 - count])) >= 0:
            count += 1
        found.value, part = value[len(value) - count :], f"last {count} of {len(value)} entries"
    note = f"That is only the {part}."
    note += "" if call.confined else " `rhizoctl blackboard get` prints all."
    return [*await as_peer_text(call, found), note]
