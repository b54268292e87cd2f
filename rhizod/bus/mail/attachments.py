"""Attachments: text that is added to a harness session's next turn, and never starts a turn."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from rhizod.base.extension import ExtensionPoint
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon


@dataclass(frozen=True)
class ContextAttachment:
    text: str
    """Text that is ready for a model, with other people's words indented and attributed."""
    delivered: Callable[[], Awaitable[object]] | None = None
    """Awaited once the text has been delivered. Until then, the source should offer it again."""


AttachmentSource = Callable[[Daemon, Agent, int], Awaitable[ContextAttachment | None]]


attachment_sources = ExtensionPoint[AttachmentSource]()
"""Functions `(daemon, agent, room)` that are asked for an attachment at each turn and delivery.

`room` is in bytes of UTF-8, and a longer attachment is left out. Reminders, `harness.activity` and
`work.dispatch` each add a source.
"""
