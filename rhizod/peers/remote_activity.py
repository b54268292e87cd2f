"""Carries the calls of `harness.activity` (sessions, feeds and history) across a pairing."""

from collections import defaultdict
from contextlib import nullcontext
from typing import Any

import trio

from rhizod.base.rpc import registry
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.activity import remote
from rhizod.peers.transport.hosts import Hosts
from rhizod.peers.transport.links import Links

CALL_TIMEOUTS = {"activity.sessions": 5, "feed.next": 35, "history.search": 30, "history.read": 30}
FEED_WAITS = 48
"""The most `feed.next` calls that may wait on one peer at once.

More could exhaust the peer's limits on calls, and hold up mail.
"""


@remote.carries.provide
class LinkedHosts(remote.PairedHosts):
    """Gives the activity methods access to paired hosts, over their links."""

    def __init__(self, daemon: Daemon) -> None:
        super().__init__(daemon)
        self._waits: dict[str, trio.Semaphore] = defaultdict(lambda: trio.Semaphore(FEED_WAITS))

    def hosts(self) -> list[str]:
        return [peer.name for peer in self.daemon.service(Hosts).paired()]

    async def ask(self, host: str, method: str, params: dict[str, Any]) -> Any:
        peer = self.daemon.service(Hosts).find(host)
        links, is_wait = self.daemon.service(Links), method == "feed.next" and "after" in params
        async with self._waits[peer.id] if is_wait else nullcontext():
            return await links.ask(
                peer, registry.find(method, "peer"), params, CALL_TIMEOUTS[method]
            )
