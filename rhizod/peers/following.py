"""Sessions, feeds and history across a pairing. `rhizod.activity` does all but carry them."""

from collections import defaultdict
from contextlib import nullcontext
from typing import Any

import trio

from rhizod.activity import remote
from rhizod.daemon.runtime import Daemon
from rhizod.peers.guest import Guest
from rhizod.peers.hosts import Hosts
from rhizod.peers.links import Links
from rhizod.peers.methods import METHODS, peer_method

PATIENCE = {"activity.sessions": 5, "feed.next": 35, "history.search": 30, "history.read": 30}
FEED_WAITS = 48
"""At once, on one peer. More could use up its calls in progress or its rate, and hold up mail."""


def _pass_through(name: str) -> None:
    @peer_method(name)
    async def serve(guest: Guest, params: dict[str, Any]) -> Any:
        terms = guest.peer.terms
        projects = None if terms.projects is None else frozenset(terms.projects)
        return await remote.serve(guest.daemon, name, params, projects)


for _name in PATIENCE:
    _pass_through(_name)


@remote.carries
class OverLinks(remote.Links):
    def __init__(self, daemon: Daemon) -> None:
        super().__init__(daemon)
        self._waits: dict[str, trio.Semaphore] = defaultdict(lambda: trio.Semaphore(FEED_WAITS))

    def hosts(self) -> list[str]:
        return [peer.name for peer in self.daemon.part(Hosts).paired()]

    async def ask(self, host: str, method: str, params: dict[str, Any]) -> Any:
        peer = self.daemon.part(Hosts).find(host)
        links, is_wait = self.daemon.part(Links), method == "feed.next" and "after" in params
        async with self._waits[peer.id] if is_wait else nullcontext():
            return await links.ask(peer, METHODS[method], params, PATIENCE[method])
