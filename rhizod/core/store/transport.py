"""The interface that carries commands to a server. `DirectLink` and `RemoteLink` implement it."""

from collections.abc import Callable
from typing import Any, Protocol

STORE_TIMEOUT = 5
"""Seconds that a server may stay silent, and that a call retries in an outage before it fails."""

Command = tuple[str | bytes | int, ...]
OnMessage = Callable[[bytes | None], None]


class ErrorReply(Exception):
    """An error reply from the server. Its text begins with a code such as NOSCRIPT."""


class Outage(Exception):
    """No answer came, so the command may or may not have run."""


class ReplyTimeout(Outage):
    """The server accepted the connection, but did not answer in time."""


class Transport(Protocol):
    async def exchange(self, commands: list[Command], deliver: Callable[[Any], None]) -> None:
        """Send one pipeline.

        For each command in order, deliver a reply, `ErrorReply` or `Outage`.
        """

    async def subscribe(self, channel: str, on_message: OnMessage) -> None:
        """Call `on_message` with None once subscribed, then with each message, until cut off."""

    def force_reconnect(self) -> None:
        """Use a new connection for the next exchange."""
