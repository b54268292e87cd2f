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
from rhizod.peers.transport.errors import Lost
from rhizod.peers.transport.frames import Call
from rhizod.peers.transport.guest import Guest
from rhizod.peers.transport.handshake import Greeting, Station
from rhizod.peers.transport.hosts import Hosts, Peer, Watcher, on_revocation
from rhizod.peers.transport.link import MAX_CALLS, MAX_PROJECT_CALLS, Allowance, Link

if TYPE_CHECKING:
    from rhizod.peers.transport._wire import Wire

log = logging.getLogger(__name__)

P = TypeVar("P", bound=Model)
R = TypeVar("R")

_ANNOUNCE = Script("peers/announce")

SHORTEST_PAUSE, LONGEST_PAUSE = 0.5, 30
"""Seconds between dials. The pause doubles until a link has lasted."""
LASTING = 5
ANSWER_TIMEOUT = 5
FIRST_DIAL_TIMEOUT = 2
BEATS_PER_LIMIT = 3


on_link = ExtensionPoint[Watcher]()


class Line:
    """What is known of the way to one peer."""

    def __init__(self) -> None:
        self.links: dict[bool, Link] = {}
        """By whether this host dialled, newest last."""
        self.problem: str | None = None
        self.allowance = Allowance()
        self.dialler: trio.CancelScope | None = None
        self.changed = trio.Event()
        self.tried = trio.Event()
        """Set once a link has been made, or the first dial has failed."""

    @property
    def link(self) -> Link | None:
        return next((link for link in reversed(self.links.values()) if not link.lost), None)

    def stir(self) -> None:
        self.changed.set()
        self.changed = trio.Event()

    def cut(self, why: Lost) -> None:
        for link in self.links.values():
            link.end(why)
        if self.dialler and True not in self.links:  # else it ends after its farewell
            self.dialler.cancel()
        self.dialler = None
        self.tried.set()


class Links:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._hosts = daemon.service(Hosts)
        self.station: Station | None = None
        self.lines: dict[str, Line] = defaultdict(Line)
        self.started = trio.Event()
        """Set once the gateway has come up with the daemon, or has failed to."""

    def open(self, station: Station) -> None:
        self.station = station
        for peer in self._hosts.paired():
            self.keep_up(peer)

    def close(self) -> None:
        self.station = None
        for line in self.lines.values():
            line.cut(Lost("this host's gateway was turned off"))

    def keep_up(self, peer: Peer) -> None:
        """Dial it soon, unless there is a link."""
        line = self.lines[peer.id]
        if self.station and not line.dialler and self._hosts.granted(peer.grant):
            line.dialler, line.tried = trio.CancelScope(), trio.Event()
            self._daemon.spawn(self._keep_dialling, self.station, peer.id, line.dialler)
        line.stir()

    def problem_with(self, peer: Peer) -> str | None:
        if (line := self.lines[peer.id]).link:
            return None
        return (line.problem or "not dialled yet") if self.station else "this host's gateway is off"

    async def reachable(self, *among: Peer) -> list[Peer]:
        """The peers that have a link. Just after a start, their first dials get a moment."""
        peers = among or self._hosts.paired()
        if unlinked := [line for peer in peers if not (line := self.lines[peer.id]).link]:
            with trio.move_on_after(FIRST_DIAL_TIMEOUT):
                await self.started.wait()
                for line in unlinked:
                    if line.dialler:
                        await line.tried.wait()
        return [peer for peer in peers if self.lines[peer.id].link]

    async def ask(
        self, peer: Peer, method: Method[P, R], params: P, timeout: float = ANSWER_TIMEOUT
    ) -> R:
        peer.check_paired()
        await self.reachable(peer)
        if not (link := self.lines[peer.id].link):
            self.keep_up(peer)
            raise Lost(str(self.problem_with(peer)), host=peer.name)
        with trio.move_on_after(timeout):
            try:
                answer = await link.call(method.name, params)
            except Lost as lost:
                raise Lost(lost.reason, host=peer.name) from None
            return answer.read(method.result_adapter, peer.name)
        raise Lost("it does not answer", host=peer.name)

    async def carry(self, wire: "Wire", peer: Peer, theirs: Greeting, *, dialled: bool) -> None:
        """Use a connection as a link until it ends."""
        line = self.lines[peer.id]
        beat_every = theirs.silence_limit / BEATS_PER_LIMIT
        link = Link(wire, beat_every, partial(self._admit, peer.id), partial(self._serve, peer.id))
        if self._hosts.granted(peer.grant) and self.station:  # either may have changed meanwhile
            self._attach(line, link, peer, dialled=dialled)
            if not dialled and theirs.endpoint:  # it may have moved
                self._hosts.update(peer.id, endpoint=theirs.endpoint)
            try:
                lost = await link.run()
            finally:
                self._detach(line, link, peer, dialled=dialled)
            if lost.revoked:
                self._hosts.revoke(self._hosts.rows[peer.id], "that host")
        await wire.hang_up(revoked=self._hosts.rows[peer.id].revoked_by == "this host")

    def _attach(self, line: Line, link: Link, peer: Peer, *, dialled: bool) -> None:
        is_first = not line.links
        if stale := line.links.pop(dialled, None):
            stale.end(Lost("it dialled again"))
        line.links[dialled] = link
        line.tried.set()
        line.stir()
        if is_first:
            self._report(peer, "connected")
        for watcher in on_link:
            watcher(self._daemon, peer)

    def _detach(self, line: Line, link: Link, peer: Peer, *, dialled: bool) -> None:
        if line.links.get(dialled) is link:
            del line.links[dialled]
            if not line.links:
                line.problem = link.lost.reason if link.lost else None
                self._report(peer, "disconnected", f": {line.problem}")
            line.stir()

    def _report(self, peer: Peer, what: str, why: str = "") -> None:
        log.info("peer %s %s%s", peer.name, what, why)
        peer = self._hosts.update(peer.id, seen_at=time.time())
        for project in Guest(self._daemon, peer).projects():
            self._daemon.spawn(partial(project.run, _ANNOUNCE, what=what, host=peer.name))

    def _admit(self, host_id: str, call: Call) -> int:
        is_guest = self._hosts.rows[host_id].terms.guest_in
        is_home = any(
            each.host_id == host_id for each in self._daemon.service(Homes).table.values()
        )
        if call.method.startswith("project.") and (is_guest or is_home):
            return MAX_PROJECT_CALLS
        self.count_call(host_id)
        return MAX_CALLS

    def count_call(self, host_id: str) -> None:
        if self.station:
            per_minute = self.station.settings.gateway_calls_per_minute
            self.lines[host_id].allowance.spend(per_minute, time.monotonic())

    async def _serve(self, host_id: str, call: Call) -> Any:
        return await methods.serve(Guest(self._daemon, self._hosts.rows[host_id]), call)

    async def _keep_dialling(self, station: Station, host_id: str, scope: trio.CancelScope) -> None:
        line, pause = self.lines[host_id], SHORTEST_PAUSE
        with scope:
            while line.dialler is scope:
                began, peer = trio.current_time(), self._hosts.rows[host_id]
                if line.link:
                    await line.changed.wait()
                else:
                    await self._dial(station, peer, line)
                    line.tried.set()
                lasted = trio.current_time() - began > LASTING
                pause = SHORTEST_PAUSE if lasted else min(2 * pause, LONGEST_PAUSE)
                wanted = line.changed
                await trio.sleep(SHORTEST_PAUSE * random.uniform(0.5, 1))
                with trio.move_on_after((pause - SHORTEST_PAUSE) * random.uniform(0.5, 1)):
                    await wanted.wait()

    async def _dial(self, station: Station, peer: Peer, line: Line) -> None:
        if not peer.endpoint:
            line.problem = "it gave no address, so it must dial this host"
            return
        try:
            endpoint, ours = Endpoint.parse(peer.endpoint), station.greeting(peer.invitation)
            async with handshake.dial(station, endpoint, peer.id) as (wire, opening):
                theirs = await handshake.exchange(wire, "pair.link", ours, Greeting, peer.name)
                opening.deadline = math.inf
                await self.carry(wire, peer, theirs, dialled=True)
        except RhizoError as error:
            line.problem = error.reason if isinstance(error, Lost) else error.message
            if error.code == "host_revoked":
                self._hosts.revoke(peer, "that host")


@on_revocation
def cut_off(daemon: Daemon, peer: Peer) -> None:
    log.info("peer %s revoked by %s", peer.name, peer.revoked_by)
    daemon.service(Links).lines[peer.id].cut(Lost("the pairing was revoked"))
