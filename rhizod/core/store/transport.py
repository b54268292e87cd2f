"""What carries commands to a server. `DirectLink` and `RemoteLink` are the two kinds."""

from collections.abc import Callable
from typing import Any, Protocol

STORE_TIMEOUT = 5
"""Seconds that a server may stay silent, and that a call rides out an outage before it fails."""

Command = tuple[str | bytes | int, ...]
Hear = Callable[[bytes | None], None]


class ErrorReply(Exception):
    """The server's own words, which begin with a code such as NOSCRIPT."""


class Outage(Exception):
    """No answer came, so the command may or may not have run."""


class Silence(Outage):
    """The server is there, and does not answer."""


class Transport(Protocol):
    async def exchange(self, commands: list[Command], deliver: Callable[[Any], None]) -> None:
        """Send them at once. Deliver for each, in order, a reply, `ErrorReply` or `Outage`."""

    async def subscribe(self, channel: str, hear: Hear) -> None:
        """Pass on None once subscribed, and then each message. Returns when that breaks down."""

    def distrust(self) -> None:
        """Use a new connection for the next exchange."""
