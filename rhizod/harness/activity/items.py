"""The items of feeds and history, and the one filter that everything shown must pass."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from rhizod.base.rpc.registry import Model
from rhizod.harness.activity.redaction import redact
from rhizod.harness.sessions.transcripts import AssistantAction

LONGEST_TEXT = 32_000
"""The most bytes in an item's text."""
_CUT = " [cut]"
_TOOL_NAME = re.compile(r"[\w.:/@+-]{1,128}", re.ASCII)
_OWN_TOOL = re.compile(r"(mcp_+)?rhizo[_.]")


Moment = Annotated[
    AwareDatetime, Field(gt=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(9001, 1, 1, tzinfo=UTC))
]
"""A time that can be shown in any zone."""


class Item(Model):
    kind: Literal["text", "tool", "turn", "published", "session", "gap"]
    text: str = Field(
        max_length=LONGEST_TEXT,
        description="The words, the tool's name, how a turn or session ended, or what is missing.",
    )
    at: Moment | None = None

    @property
    def size(self) -> int:
        """The item's size as JSON, in bytes."""
        return len(self.model_dump_json().encode())

    def cut_to(self, size: int) -> "Item":
        return self.model_copy(update={"text": cut(self.text, size)})


def visible_items(deeds: Iterable[AssistantAction], at: datetime | None) -> list[Item]:
    """Turn actions into items that others may see, with secrets masked.

    Calls of Rhizo's own tools, and tool names that are not plain names, are left out.
    """
    return [
        Item(kind=kind, text=shown, at=at)
        for kind, text in deeds
        if kind != "tool" or (_TOOL_NAME.fullmatch(text) and not _OWN_TOOL.match(text))
        if (shown := redact_and_cut(text, LONGEST_TEXT))
    ]


def redact_and_cut(text: str, size: int) -> str:
    """Return `text` with its secrets masked, in at most `size` bytes."""
    if len(text := text.strip()) > size:
        # Half a secret matches no rule, so drop the word that the cut goes through.
        kept, last_word = text[:size], re.match(r"[!-~]*", text[size - 1 :: -1])
        assert last_word
        text = kept[: size - last_word.end()].rstrip() + _CUT
    return cut(redact(text), size)


def cut(text: str, size: int) -> str:
    """Return `text` in at most `size` bytes, marked if it was cut."""
    data = text.encode(errors="replace")  # JSON can hold half of a surrogate pair
    if len(data) <= size:
        return data.decode()
    return data[: size - len(_CUT)].decode(errors="ignore") + _CUT


def gap(what: str) -> Item:
    """Return an item that says what is missing from a feed."""
    return Item(kind="gap", text=what)


def left_out() -> Item:
    return gap("earlier items were left out")
