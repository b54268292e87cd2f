"""Items that need the person's attention, as `rhizoctl now` lists them.

Items are not stored. Each feature derives its own from its current state.
"""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from rhizod.base.extension import ExtensionPoint
from rhizod.core.agents.caller import Caller
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project

TOPIC = "attention"

Kind = Literal["permission", "question", "mail", "review", "limited", "stalled", "broken"]


@dataclass(frozen=True)
class Response:
    """The person's answer to an item: a verdict, text, or both."""

    allow: bool | None
    text: str | None
    request_id: str


Answerer = Callable[[Caller, Response], Awaitable[str]]
"""Checks that the caller may answer, applies the response, and returns a sentence about it."""


@dataclass(frozen=True)
class Item:
    """One thing that needs the person, such as an open dialog or unread mail."""

    project: Project
    kind: Kind
    cause: str
    """Distinguishes this item from every other of its kind, past and future."""
    agent: str | None
    text: str
    since: float
    """When the item arose, in seconds since the epoch."""
    answer: Answerer | None = None
    """Handles `rhizoctl answer`. If None, `text` says what to do instead."""
    dismiss: Answerer | None = None
    """Removes the item without answering it. None if it cannot be dismissed."""
    is_barred: bool = False
    """Answering is not allowed: `answer` would only refuse, and say why."""

    @property
    def id(self) -> str:
        identity = f"{self.project.key} {self.kind} {self.cause}"
        return hashlib.sha256(identity.encode()).hexdigest()[:8]


lists_items = ExtensionPoint[Callable[[Daemon, Project], Awaitable[list[Item]]]]()
"""Each function returns one feature's current items in a project."""


def changed(project: Project) -> None:
    """Make the notifier look for new items. Every project event does that too."""
    project.ring(TOPIC)
