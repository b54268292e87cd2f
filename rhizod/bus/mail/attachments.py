"""Text that is not worth a turn of its own, and rides along with a harness session's next one."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from rhizod.base.extension import ExtensionPoint
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon


@dataclass(frozen=True)
class ContextAttachment:
    text: str
    """Ready for a model: other people's words are indented, and attributed."""
    delivered: Callable[[], Awaitable[object]] | None = None
    """Awaited once the text has been handed over. Until then, offer it again."""


AttachmentSource = Callable[[Daemon, Agent, int], Awaitable[ContextAttachment | None]]


attachment_sources = ExtensionPoint[AttachmentSource]()
"""Ask `rider(daemon, agent, room)` as each turn starts, and whenever mail is delivered.

`room` is in bytes of UTF-8. A longer ride is left behind.
"""
