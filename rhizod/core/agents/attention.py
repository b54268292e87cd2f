"""What needs the person. Nothing is stored: each feature derives its items from their causes."""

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
    """What `answer` was given: a verdict, text, or both."""

    allow: bool | None
    text: str | None
    request_id: str


Answerer = Callable[[Caller, Response], Awaitable[str]]
"""Checks that the caller may answer, acts, and says in a sentence what it did."""


@dataclass(frozen=True)
class Item:
    project: Project
    kind: Kind
    cause: str
    """Tells this item from every other of its kind, earlier and later ones included."""
    agent: str | None
    text: str
    since: float
    """When it began, in seconds since the epoch."""
    answer: Answerer | None = None
    """Without one, `text` says what to do."""
    dismiss: Answerer | None = None
    """Puts it away unanswered, if it can be."""
    is_barred: bool = False
    """`answer` would only refuse, and say why."""

    @property
    def id(self) -> str:
        identity = f"{self.project.key} {self.kind} {self.cause}"
        return hashlib.sha256(identity.encode()).hexdigest()[:8]


lists_items = ExtensionPoint[Callable[[Daemon, Project], Awaitable[list[Item]]]]()
"""A feature's items in one project, as things stand."""


def changed(project: Project) -> None:
    """Say that an item may have come, so that it is notified. Any event says so too."""
    project.ring(TOPIC)
