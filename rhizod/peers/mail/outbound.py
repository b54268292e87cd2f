"""Mail to a peer. It is stored first, and leaves the outbox only once the peer has stored it too.

One worker works each lane, a call at a time. That, and the peer's memory of ids, is why mail
arrives once and in order however often the link breaks.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile

import trio

from rhizod.base.names import Address
from rhizod.base.rpc import registry
from rhizod.base.rpc.errors import Refused, RhizoError, Unavailable
from rhizod.bus.mail import send_methods
from rhizod.bus.mail.mailbox import Receipt
from rhizod.bus.mail.message import SYSTEM, Message
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.projects import Projects, reconciler
from rhizod.core.daemon.runtime import Daemon, with_retries
from rhizod.core.store.project import Again, Project
from rhizod.peers.mail import outbox
from rhizod.peers.mail.outbox import Head, Lane
from rhizod.peers.mail.protocol import (
    DELIVER,
    DELIVER_RUN,
    MOST_AT_ONCE,
    Deliveries,
    Delivery,
    Stored,
)
from rhizod.peers.transport import frames
from rhizod.peers.transport.errors import Lost
from rhizod.peers.transport.guest import Guest
from rhizod.peers.transport.hosts import Hosts, Peer, on_revocation
from rhizod.peers.transport.links import Links, on_link

log = logging.getLogger(__name__)

RECEIPT_TIMEOUT = 5
"""Seconds for which a sender waits to hear what the peer made of its letter."""
LONGEST_RETRY = 30
IN_FLIGHT = 8
"""Letters on their way to one peer."""
PASSING = ("inbox_full", "store_full", "internal_error")
"""Refusals that time may cure. The letter waits them out, unless its sender is there to be told."""


@dataclass
class Expected:
    """What a waiting sender is to hear."""

    known: trio.Event = field(default_factory=trio.Event)
    outcome: Stored | RhizoError | None = None


class LaneWorker:
    """Works a lane until it is empty, or its peer is out of reach."""

    def __init__(self, daemon: Daemon, lane: Lane) -> None:
        self._daemon = daemon
        self._workers = daemon.service(Outbound)
        self._lane = lane
        self.roused = trio.Event()
        self.waiting_since = math.inf
        self.obstacle: str | None = None
        self._run_length = MOST_AT_ONCE

    async def run(self) -> None:
        try:
            while self.roused.is_set():
                self.roused = trio.Event()
                heads = await self._advance([])
                while heads:
                    carried = await self._carry_run(heads)
                    heads = await (self._advance(carried) if carried else self._carry(heads[0]))
        except Lost:
            pass
        finally:
            del self._workers.working[self._lane.key]
        if self.roused.is_set():
            self._workers.rouse(self._lane)

    async def _advance(
        self, past: list[Head], state: outbox.State = "handed", code: str | None = None
    ) -> list[Head]:
        return await with_retries(outbox.advance, self._lane, self._run_length, past, state, code)

    async def _carry_run(self, heads: list[Head]) -> list[Head]:
        """Hand over together the letters for which no sender waits. Returns those that were taken.

        Whatever is wrong with one of them, `_carry` finds out.
        """
        letters = [*takewhile(self._is_unawaited, (each.letter for each in heads))]
        count, peer = 0, self._daemon.service(Hosts).granted(self._lane.grant)
        if peer and len(letters) > 1:
            run = [_delivery(self._lane.project, letter) for letter in filter(None, letters)]
            self.waiting_since = trio.current_time()
            try:
                async with self._workers.in_flight[peer.id]:
                    links, method = self._daemon.service(Links), registry.find(DELIVER_RUN, "peer")
                    batch = Deliveries.model_construct(letters=run)
                    count = await links.ask(peer, method, batch, math.inf)
            except RhizoError as error:
                if error.code == "method_not_found":  # Rhizo 0.1.0
                    self._run_length = 1
            self.waiting_since = math.inf
        return heads[: min(max(count, 0), len(letters))]

    def _is_unawaited(self, letter: Message | None) -> bool:
        if not letter or letter.expires_at <= time.time():
            return False
        return self._lane.key_of(letter) not in self._workers.expected

    async def _carry(self, head: Head) -> list[Head]:
        """See one letter to its end, and return the next."""
        if not (letter := head.letter):
            log.warning("a letter in the outbox failed verification")
            return await self._advance([head], "rejected", "signature")
        self.waiting_since = trio.current_time()
        outcome = await self._hand_over(letter)
        self.waiting_since, self.obstacle = math.inf, None
        if isinstance(outcome, Stored):
            self._answer(letter, outcome)
            return await self._advance([head])
        # A notice goes before the letter is dropped, so that a crash cannot lose both. An answer
        # goes after, so that the sender may use the same id again at once.
        if not self._workers.expected.get(self._lane.key_of(letter)):
            await with_retries(self._return, letter, outcome)
        state: outbox.State = "expired" if outcome.code == "expired" else "rejected"
        following = await self._advance([head], state, outcome.code)
        if not self._answer(letter, outcome):
            await with_retries(self._return, letter, outcome)
        return following

    async def _hand_over(self, letter: Message) -> Stored | RhizoError:
        pause = 0.5
        while (peer := self._daemon.service(Hosts).granted(self._lane.grant)) and (
            letter.expires_at > time.time()
        ):
            try:
                async with self._workers.in_flight[peer.id]:
                    delivery = _delivery(self._lane.project, letter)
                    links, method = self._daemon.service(Links), registry.find(DELIVER, "peer")
                    stored: Stored = await links.ask(peer, method, delivery, math.inf)
                    return stored
            except Lost:
                if not self._daemon.service(Links).lines[peer.id].link:
                    raise
            except RhizoError as error:
                is_awaited = self._lane.key_of(letter) in self._workers.expected
                if not isinstance(error, Unavailable) and (is_awaited or error.code not in PASSING):
                    return error
                self.obstacle, pause = error.message, min(2 * pause, LONGEST_RETRY)
                await trio.sleep(max(error.details.get("retry_after", pause), 0.01))
        if peer:
            return Refused("expired", f"It expired before {peer.name} took it.", "Send it again.")
        return Refused("host_revoked", "The pairing was revoked.", "See `rhizoctl peers list -a`.")

    def _answer(self, letter: Message, outcome: Stored | RhizoError) -> bool:
        waiting = self._workers.expected.get(self._lane.key_of(letter), [])
        for expected in waiting:
            expected.outcome = outcome
            expected.known.set()
        return bool(waiting)

    async def _return(self, letter: Message, error: RhizoError) -> None:
        if letter.sender != SYSTEM:
            name, _, host = letter.sender.rpartition("+")
            is_relayed = host == letter.host != self._lane.project.settings.hostname
            await send_methods.tell(
                self._daemon,
                Agent(
                    self._lane.project, f"{name}@{host}" if name and is_relayed else letter.sender
                ),
                f"Your message to {letter.to} could not be delivered",
                f"{letter.id} ({letter.subject}): {error.message} {error.hint}",
                about=f"returned {letter.id} {letter.to} {letter.sent_at}",
            )


def _delivery(project: Project, letter: Message) -> Delivery:
    address, now = Address.parse(letter.to), int(time.time())
    return Delivery.model_construct(
        **letter.model_dump(
            include={"id", "type", "subject", "timestamp", "reply_to", "urgency", "gate", "quiet"}
        ),
        sender=letter.sender,
        sender_project=project.name,
        to=address.name,
        to_project=address.project,
        age=max(0, now - letter.sent_at),
        lifetime=max(1, letter.expires_at - now),
        attachment=letter.body,
    )


class Outbound:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self.working: dict[str, LaneWorker] = {}
        self.expected: dict[str, list[Expected]] = {}
        self.in_flight: dict[str, trio.Semaphore] = defaultdict(lambda: trio.Semaphore(IN_FLIGHT))

    def rouse(self, lane: Lane) -> LaneWorker:
        if not (worker := self.working.get(lane.key)):
            worker = self.working[lane.key] = LaneWorker(self._daemon, lane)
            self._daemon.spawn(worker.run)
        worker.roused.set()
        return worker

    async def rouse_all(self, project: Project) -> None:
        for lane in await outbox.lanes(project):
            self.rouse(lane)

    def why_waiting(self, lane: Lane, peer: Peer) -> str:
        worker = self.working.get(lane.key)
        problem = self._daemon.service(Links).problem_with(peer) or (worker and worker.obstacle)
        return (
            f"It waits in the outbox for {peer.name}: {problem or 'no answer yet'}".rstrip(".")
            + "."
        )

    @contextmanager
    def expecting(self, lane: Lane, letter: Message) -> Iterator[Expected]:
        key, expected = lane.key_of(letter), Expected()
        self.expected.setdefault(key, []).append(expected)
        try:
            yield expected
        finally:
            self.expected[key].remove(expected)
            if not self.expected[key]:
                del self.expected[key]


@send_methods.forward_to_peer.provide
async def send(daemon: Daemon, sender: Agent, letter: Message, request_id: str) -> Receipt:
    address, sending_lanes, links = (
        Address.parse(letter.to),
        daemon.service(Outbound),
        daemon.service(Links),
    )
    (peer := daemon.service(Hosts).find(str(address.host))).check_paired()
    (guest := Guest(daemon, peer)).check_may_write(sender)
    if len(letter.body.encode()) > frames.MAX_ATTACHMENT:
        problem = f"A body may take {frames.MAX_ATTACHMENT} bytes between hosts."
        raise Refused("too_large", problem, "Use `rhizoctl files send`.")
    letter = letter.model_copy(
        update={"to": str(Address(address.name, address.project, peer.name))}
    )
    lane = Lane(sender.project, peer.grant, address.name)
    with sending_lanes.expecting(lane, letter) as expected:
        is_duplicate, depth = await outbox.enqueue(lane, letter, request_id)
        worker = sending_lanes.rouse(lane)
        if not is_duplicate and sender.name != SYSTEM and await links.reachable(peer):
            since = min(worker.waiting_since, trio.current_time())
            with trio.move_on_at(since + RECEIPT_TIMEOUT):
                await expected.known.wait()
    if isinstance(expected.outcome, RhizoError):
        raise expected.outcome
    if expected.outcome and not is_duplicate:
        return expected.outcome.receipt(guest, sender, letter.id)
    return Receipt(
        id=letter.id,
        recipient=letter.to,
        recipient_status="OFFLINE",
        recipient_state="OUTBOX",
        listener_attached=False,
        inbox_depth=depth,
        duplicate=is_duplicate,
        note=None if is_duplicate else sending_lanes.why_waiting(lane, peer),
    )


@on_link
@on_revocation
def resume_lanes(daemon: Daemon, peer: Peer) -> None:
    for project in daemon.service(Projects).served.values():
        daemon.spawn(daemon.service(Outbound).rouse_all, project)


@reconciler()
async def mind_outbox(daemon: Daemon, project: Project) -> Again:
    """Picks up after a restart or an outage, and returns what has expired."""
    if daemon.service(Hosts).rows:
        await daemon.service(Outbound).rouse_all(project)
    return Again()
