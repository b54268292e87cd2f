"""Who has write access to a repository. A commenter's association with it does not tell."""

import re
from collections.abc import Iterable

import trio

from rhizod.core.daemon.runtime import Daemon
from rhizod.work.forge._github.address import Address
from rhizod.work.forge._github.client import Client
from rhizod.work.forge._github.replies import Part

LIFETIME = 300
"""Seconds for which an answer is remembered."""
MOST_LOOKUPS = 30
"""The most requests for one list, so that a crowd of strangers cannot use up the allowance."""

_LOGIN = re.compile(r"\w[\w-]{0,99}", re.ASCII)


class _Access(Part):
    permission: str


class Writers:
    """Recent answers about write access, each with the time when it expires."""

    def __init__(self, _daemon: Daemon) -> None:
        self._known: dict[tuple[Address, str], tuple[bool, float]] = {}

    async def among(self, client: Client, logins: Iterable[str]) -> set[str]:
        """Return the logins that are proved to have write access. List the likeliest first."""
        now, lookups, writers = trio.current_time(), 0, set()
        self._known = {key: answer for key, answer in self._known.items() if answer[1] > now}
        for login in filter(_LOGIN.fullmatch, dict.fromkeys(logins)):
            answer = self._known.get((client.address, login))
            if not answer and lookups < MOST_LOOKUPS:
                lookups += 1
                answer = await _may_write(client, login), now + LIFETIME
                self._known[client.address, login] = answer
            if answer and answer[0]:
                writers.add(login)
        return writers


async def _may_write(client: Client, login: str) -> bool:
    found = await client.get(f"collaborators/{login}/permission")
    return found is not None and _Access.of(found).permission in {"admin", "maintain", "write"}
