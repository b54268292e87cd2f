"""Keeping a link to each peer. Both hosts dial, and a link in either direction serves both."""

import logging
import math
import random
import time
from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from rhizod.base.extension import ExtensionPoint
from rhizod.base.rpc.errors import RhizoError
from rhizod.base.rpc.registry import Method, Model
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.homes import Homes
from rhizod.core.store.scripts import Script
from rhizod.peers.transport import handshake, methods
from rhizod.peers.transport.endpoints import Endpoint
from rhizod.peers.transport.errors import LinkLost
from rhizod.peers.transport.frames import Call
from rhizod.peers.transport.handshake import Greeting, LocalHost, VersionMismatch
from rhizod.peers.transport.hosts import Hosts, Peer, Watcher, on_revocation
from rhizod.peers.transport.link import MAX_CALLS, MAX_PROJECT_CALLS, Link, TokenBucket
from rhizod.peers.transport.peer_context import PeerContext

if TYPE_CHECKING:
    from rhizod.peers.transport._wire import Wire

log = logging.getLogger(__name__)

P = TypeVar("P", bound=Model)
R = TypeVar("R")

_ANNOUNCE = Script("peers/announce")

SHORTEST_PAUSE, LONGEST_PAUSE = 0.5, 30
"""Seconds between dials. The pause doubles until a link has lasted."""
STABLE_AFTER = 5
"""Seconds after which a link counts as having lasted."""
ANSWER_TIMEOUT = 5
FIRST_DIAL_TIMEOUT = 2
HEARTBEATS_PER_LIMIT = 3


on_link = ExtensionPoint[Watcher]()


class PeerLinks:
    """The links to one peer, and the state of dialling it."""

    def __init__(self) -> None:
        self.links: dict[bool, Link] = {}
        """By whether this host dialled, newest last."""
        self.problem: str | None = None
        self.mismatch: str | None = None
        """Which host must be upgraded. It outlasts failed dials, and ends with the next link."""
        self.bucket = TokenBucket()
        self.dialler: trio.CancelScope | None = None
        self.changed = trio.Event()
        self.tried = trio.Event()
        """Set once a link has been made, or the first dial has failed."""

    @property
    def link(self) -> Link | None:
        """The newest link that is still up, if any."""
        return next((link for link in reversed(self.links.values()) if not link.lost), None)

    def notify_changed(self) -> None:
        self.changed.set()
        self.changed = trio.Event()

    def cut(self, why: LinkLost) -> None:
        """End the peer's links, and stop dialling it."""
        for link in self.links.values():
            link.end(why)
        if self.dialler and True not in self.links:  # a dialled link must hang up first
            self.dialler.cancel()
        self.dialler = None
        self.tried.set()


class Links:
    """The links to all peers. `ask` makes a call to one."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._hosts = daemon.service(Hosts)
        self.local_host: LocalHost | None = None
        self.by_peer: dict[str, PeerLinks] = defaultdict(PeerLinks)
        self.started = trio.Event()
        """Set once the gateway has come up with the daemon, or has failed to."""

    def open(self, local_host: LocalHost) -> None:
        self.local_host = local_host
        for peer in self._hosts.paired():
            self.keep_linked(peer)

    def close(self) -> None:
        self.local_host = None
        for peer_links in self.by_peer.values():
            peer_links.cut(LinkLost("this host's gateway was turned off"))

    def keep_linked(self, peer: Peer) -> None:
        """Have a peer dialled soon, unless it has a link."""
        peer_links = self.by_peer[peer.id]
        if self.local_host and not peer_links.dialler and self._hosts.granted(peer.grant):
            peer_links.dialler, peer_links.tried = trio.CancelScope(), trio.Event()
            self._daemon.spawn(self._keep_dialling, self.local_host, peer.id, peer_links.dialler)
        peer_links.notify_changed()

    def problem_with(self, peer: Peer) -> str | None:
        """Return why there is no link to a peer, or None if there is one."""
        if (peer_links := self.by_peer[peer.id]).link:
            return None
        if not self.local_host:
            return "this host's gateway is off"
        return peer_links.mismatch or peer_links.problem or "not dialled yet"

    def note_mismatch(self, peer: Peer, reason: str) -> None:
        """Record that a handshake with a peer failed because the two hosts' versions differ."""
        if (peer_links := self.by_peer[peer.id]).mismatch != reason:
            log.warning("peer %s cannot link: %s", peer.name, reason)
            peer_links.mismatch = reason

    async def reachable(self, *among: Peer) -> list[Peer]:
        """Return the peers that have a link. Just after a start, wait briefly for first dials."""
        peers = among or self._hosts.paired()
        if unlinked := [
            peer_links for peer in peers if not (peer_links := self.by_peer[peer.id]).link
        ]:
            with trio.move_on_after(FIRST_DIAL_TIMEOUT):
                await self.started.wait()
                for peer_links in unlinked:
                    if peer_links.dialler:
                        await peer_links.tried.wait()
        return [peer for peer in peers if self.by_peer[peer.id].link]

    async def ask(
        self, peer: Peer, method: Method[P, R], params: P, timeout: float = ANSWER_TIMEOUT
    ) -> R:
        """Call a method on a peer, and return its result. Raises `LinkLost` if no answer comes."""
        peer.check_paired()
        await self.reachable(peer)
        if not (link := self.by_peer[peer.id].link):
            self.keep_linked(peer)
            raise LinkLost(str(self.problem_with(peer)), host=peer.name)
        with trio.move_on_after(timeout):
            try:
                answer = await link.call(method.name, params)
            except LinkLost as lost:
                raise LinkLost(lost.reason, host=peer.name) from None
            return answer.read(method.result_adapter, peer.name)
        raise LinkLost("it does not answer", host=peer.name)

    async def run_link(self, wire: "Wire", peer: Peer, theirs: Greeting, *, dialled: bool) -> None:
        """Use a connection as a link until it ends."""
        peer_links = self.by_peer[peer.id]
        heartbeat_interval = theirs.silence_limit / HEARTBEATS_PER_LIMIT
        link = Link(
            wire, heartbeat_interval, partial(self._admit, peer.id), partial(self._serve, peer.id)
        )
        if self._hosts.granted(peer.grant) and self.local_host:  # either may have changed meanwhile
            self._attach(peer_links, link, peer, dialled=dialled)
            if not dialled and theirs.endpoint:  # the peer's address may have changed
                self._hosts.update(peer.id, endpoint=theirs.endpoint)
            try:
                lost = await link.run()
            finally:
                self._detach(peer_links, link, peer, dialled=dialled)
            if lost.revoked:
                self._hosts.revoke(self._hosts.rows[peer.id], "that host")
        await wire.hang_up(revoked=self._hosts.rows[peer.id].revoked_by == "this host")

    def _attach(self, peer_links: PeerLinks, link: Link, peer: Peer, *, dialled: bool) -> None:
        is_first = not peer_links.links
        if stale := peer_links.links.pop(dialled, None):
            stale.end(LinkLost("it dialled again"))
        peer_links.links[dialled] = link
        peer_links.mismatch = None
        peer_links.tried.set()
        peer_links.notify_changed()
        if is_first:
            self._report(peer, "connected")
        for watcher in on_link:
            watcher(self._daemon, peer)

    def _detach(self, peer_links: PeerLinks, link: Link, peer: Peer, *, dialled: bool) -> None:
        if peer_links.links.get(dialled) is link:
            del peer_links.links[dialled]
            if not peer_links.links:
                peer_links.problem = link.lost.reason if link.lost else None
                self._report(peer, "disconnected", f": {peer_links.problem}")
            peer_links.notify_changed()

    def _report(self, peer: Peer, what: str, why: str = "") -> None:
        log.info("peer %s %s%s", peer.name, what, why)
        peer = self._hosts.update(peer.id, seen_at=time.time())
        for project in PeerContext(self._daemon, peer).projects():
            self._daemon.spawn(partial(project.run, _ANNOUNCE, what=what, host=peer.name))

    def _admit(self, host_id: str, call: Call) -> int:
        """Apply the rate limit to a call, and return how many of its kind may be in progress.

        Calls between a guest and its home have no rate limit.
        """
        is_guest = self._hosts.rows[host_id].terms.guest_in
        is_home = any(
            each.host_id == host_id for each in self._daemon.service(Homes).table.values()
        )
        if call.method.startswith("project.") and (is_guest or is_home):
            return MAX_PROJECT_CALLS
        self.count_call(host_id)
        return MAX_CALLS

    def count_call(self, host_id: str) -> None:
        """Count one call against a peer's rate limit, and raise if that is exceeded."""
        if self.local_host:
            per_minute = self.local_host.settings.gateway_calls_per_minute
            self.by_peer[host_id].bucket.spend(per_minute, time.monotonic())

    async def _serve(self, host_id: str, call: Call) -> Any:
        return await methods.serve(PeerContext(self._daemon, self._hosts.rows[host_id]), call)

    async def _keep_dialling(
        self, local_host: LocalHost, host_id: str, scope: trio.CancelScope
    ) -> None:
        peer_links, pause = self.by_peer[host_id], SHORTEST_PAUSE
        with scope:
            while peer_links.dialler is scope:
                began, peer = trio.current_time(), self._hosts.rows[host_id]
                if peer_links.link:
                    await peer_links.changed.wait()
                else:
                    await self._dial(local_host, peer, peer_links)
                    peer_links.tried.set()
                lasted = trio.current_time() - began > STABLE_AFTER
                pause = SHORTEST_PAUSE if lasted else min(2 * pause, LONGEST_PAUSE)
                wanted = peer_links.changed
                await trio.sleep(SHORTEST_PAUSE * random.uniform(0.5, 1))
                with trio.move_on_after((pause - SHORTEST_PAUSE) * random.uniform(0.5, 1)):
                    await wanted.wait()

    async def _dial(self, local_host: LocalHost, peer: Peer, peer_links: PeerLinks) -> None:
        if not peer.endpoint:
            peer_links.problem = "it gave no address, so it must dial this host"
            return
        try:
            endpoint, ours = Endpoint.parse(peer.endpoint), local_host.greeting(peer.invitation)
            async with handshake.dial(local_host, endpoint, peer.id) as (wire, opening):
                theirs = await handshake.exchange(wire, "pair.link", ours, Greeting, peer.name)
                opening.deadline = math.inf
                await self.run_link(wire, peer, theirs, dialled=True)
        except VersionMismatch as mismatch:
            self.note_mismatch(peer, mismatch.reason)
        except RhizoError as error:
            peer_links.problem = error.reason if isinstance(error, LinkLost) else error.message
            if error.code == "host_revoked":
                self._hosts.revoke(peer, "that host")


@on_revocation
def cut_off(daemon: Daemon, peer: Peer) -> None:
    log.info("peer %s revoked by %s", peer.name, peer.revoked_by)
    daemon.service(Links).by_peer[peer.id].cut(LinkLost("the pairing was revoked"))
