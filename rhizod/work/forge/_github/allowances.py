"""Leaving the last of the person's hourly allowance of requests to their other tools."""

import trio

from rhizod.core.daemon.runtime import Daemon
from rhizod.work.forge._github import failures
from rhizod.work.forge._github.replies import Reply

RESERVE = 0.1
"""The share of an allowance that Rhizo does not use."""


class Allowances:
    """The allowances that are nearly used up, by host and API, as replies' headers have told."""

    def __init__(self, _daemon: Daemon) -> None:
        self._renewed_at: dict[tuple[str, str], float] = {}

    def note(self, host: str, api: str, reply: Reply) -> None:
        left, limit = reply.number("x-ratelimit-remaining"), reply.number("x-ratelimit-limit")
        if left is not None and limit and left < RESERVE * limit:
            pause = min(reply.seconds_to_reset or 0, failures.LONGEST_PAUSE)
            self._renewed_at[host, api] = trio.current_time() + pause

    def require(self, host: str, api: str) -> None:
        """Raise `rate_limited` while only the reserve is left."""
        now = trio.current_time()
        if (pause := self._renewed_at.get((host, api), now) - now) > 0:
            message = (
                f"Less than {RESERVE:.0%} of your hourly rate limit on {host} is left, "
                "and Rhizo leaves that to your other tools."
            )
            raise failures.rate_limited(message, pause)
