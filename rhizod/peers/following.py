"""Sessions, feeds and history across a pairing. `rhizod.activity` does all but carry them."""

from typing import Any

from rhizod.activity import remote
from rhizod.peers.guest import Guest
from rhizod.peers.hosts import Hosts
from rhizod.peers.links import Links
from rhizod.peers.methods import METHODS, peer_method

PATIENCE = {"activity.sessions": 5, "feed.next": 35, "history.search": 30, "history.read": 30}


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
    def hosts(self) -> list[str]:
        lines = self.daemon.part(Links).lines
        return [peer.name for peer in self.daemon.part(Hosts).paired() if lines[peer.id].link]

    async def ask(self, host: str, method: str, params: dict[str, Any]) -> Any:
        peer = self.daemon.part(Hosts).find(host)
        return await self.daemon.part(Links).ask(peer, METHODS[method], params, PATIENCE[method])
