"""Mail to a peer. It is stored first, and leaves the outbox only once the peer has stored it too.

One courier works each lane, a letter at a time. That, and the peer's memory of ids, is why mail
arrives once and in order however often the link breaks.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import trio

from rhizod.agents.roster import Agent
from rhizod.daemon.projects import Projects, chore
from rhizod.daemon.runtime import Daemon, persistently
from rhizod.mail import mailbox, sending
from rhizod.mail.letter import SYSTEM, Letter
from rhizod.mail.mailbox import Receipt
from rhizod.names import Address
from rhizod.peers import arrivals, frames, outbox
from rhizod.peers.arrivals import Delivery, Stored
from rhizod.peers.guest import Guest
from rhizod.peers.hosts import Hosts, Peer, on_revocation
from rhizod.peers.link import Lost
from rhizod.peers.links import Links, on_link
from rhizod.peers.outbox import Head, Lane
from rhizod.rpc.errors import Refused, RhizoError, Unavailable
from rhizod.store.project import Again, Project

log = logging.getLogger(__name__)

RECEIPT_PATIENCE = 5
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


class Courier:
    """Works a lane until it is empty, or its peer is out of reach."""

    def __init__(self, daemon: Daemon, lane: Lane) -> None:
        self._daemon = daemon
        self._couriers = daemon.part(Couriers)
        self._lane = lane
        self.roused = trio.Event()
        self.waiting_since = math.inf
        self.obstacle: str | None = None

    async def run(self) -> None:
        try:
            while self.roused.is_set():
                self.roused = trio.Event()
                head = await persistently(outbox.head, self._lane)
                while head:
                    head = await self._carry(head)
        except Lost:
            pass
        finally:
            del self._couriers.working[self._lane.key]
        if self.roused.is_set():
            self._couriers.rouse(self._lane)

    async def _carry(self, head: Head) -> Head | None:
        """See one letter to its end, and return the next."""
        if not (letter := head.letter):
            log.warning("a letter in the outbox failed verification")
            return await persistently(outbox.advance, self._lane, head, "rejected", "signature")
        self.waiting_since = trio.current_time()
        outcome = await self._hand_over(letter)
        self.waiting_since, self.obstacle = math.inf, None
        if isinstance(outcome, Stored):
            self._answer(letter, outcome)
            return await persistently(outbox.advance, self._lane, head, "handed")
        # A notice goes before the letter is dropped, so that a crash cannot lose both. An answer
        # goes after, so that the sender may use the same id again at once.
        if not self._couriers.expected.get(self._lane.key_of(letter)):
            await persistently(self._return, letter, outcome)
        state: outbox.State = "expired" if outcome.code == "expired" else "rejected"
        following = await persistently(outbox.advance, self._lane, head, state, outcome.code)
        if not self._answer(letter, outcome):
            await persistently(self._return, letter, outcome)
        return following

    async def _hand_over(self, letter: Letter) -> Stored | RhizoError:
        pause = 0.5
        while (peer := self._daemon.part(Hosts).granted(self._lane.grant)) and (
            letter.expires_at > time.time()
        ):
            try:
                async with self._couriers.in_flight[peer.id]:
                    delivery = _delivery(self._lane.project, letter)
                    links = self._daemon.part(Links)
                    return await links.ask(peer, arrivals.deliver, delivery, math.inf)
            except Lost:
                if not self._daemon.part(Links).lines[peer.id].link:
                    raise
            except RhizoError as error:
                is_awaited = self._lane.key_of(letter) in self._couriers.expected
                if not isinstance(error, Unavailable) and (is_awaited or error.code not in PASSING):
                    return error
                self.obstacle, pause = error.message, min(2 * pause, LONGEST_RETRY)
                await trio.sleep(max(error.details.get("retry_after", pause), 0.01))
        if peer:
            return Refused("expired", f"It expired before {peer.name} took it.", "Send it again.")
        return Refused("host_revoked", "The pairing was revoked.", "See `rhizoctl peers list -a`.")

    def _answer(self, letter: Letter, outcome: Stored | RhizoError) -> bool:
        waiting = self._couriers.expected.get(self._lane.key_of(letter), [])
        for expected in waiting:
            expected.outcome = outcome
            expected.known.set()
        return bool(waiting)

    async def _return(self, letter: Letter, error: RhizoError) -> None:
        if letter.sender != SYSTEM:
            await mailbox.tell(
                Agent(self._lane.project, letter.sender),
                f"Your message to {letter.to} could not be delivered",
                f"{letter.id} ({letter.subject}): {error.message} {error.hint}",
                about=f"returned {letter.id} {letter.to} {letter.sent_at}",
            )


def _delivery(project: Project, letter: Letter) -> Delivery:
    address, now = Address.parse(letter.to), int(time.time())
    return Delivery.model_construct(
        **letter.model_dump(
            include={"id", "type", "subject", "timestamp", "reply_to", "urgency", "gate"}
        ),
        sender=letter.sender,
        sender_project=project.name,
        to=address.name,
        to_project=address.project,
        age=max(0, now - letter.sent_at),
        lifetime=max(1, letter.expires_at - now),
        attachment=letter.body,
    )


class Couriers:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self.working: dict[str, Courier] = {}
        self.expected: dict[str, list[Expected]] = {}
        self.in_flight: dict[str, trio.Semaphore] = defaultdict(lambda: trio.Semaphore(IN_FLIGHT))

    def rouse(self, lane: Lane) -> Courier:
        if not (courier := self.working.get(lane.key)):
            courier = self.working[lane.key] = Courier(self._daemon, lane)
            self._daemon.spawn(courier.run)
        courier.roused.set()
        return courier

    async def rouse_all(self, project: Project) -> None:
        for lane in await outbox.lanes(project):
            self.rouse(lane)

    def why_waiting(self, lane: Lane, peer: Peer) -> str:
        courier = self.working.get(lane.key)
        problem = self._daemon.part(Links).problem_with(peer) or (courier and courier.obstacle)
        return (
            f"It waits in the outbox for {peer.name}: {problem or 'no answer yet'}".rstrip(".")
            + "."
        )

    @contextmanager
    def expecting(self, lane: Lane, letter: Letter) -> Iterator[Expected]:
        key, expected = lane.key_of(letter), Expected()
        self.expected.setdefault(key, []).append(expected)
        try:
            yield expected
        finally:
            self.expected[key].remove(expected)
            if not self.expected[key]:
                del self.expected[key]


@sending.carries_abroad
async def send(daemon: Daemon, sender: Agent, letter: Letter, request_id: str) -> Receipt:
    address, couriers, links = Address.parse(letter.to), daemon.part(Couriers), daemon.part(Links)
    (peer := daemon.part(Hosts).find(str(address.host))).check_paired()
    (guest := Guest(daemon, peer)).check_may_write(sender)
    if len(letter.body.encode()) > frames.MAX_ATTACHMENT:
        problem = f"A body may take {frames.MAX_ATTACHMENT} bytes between hosts."
        raise Refused("too_large", problem, "Use `rhizoctl files send`.")
    letter = letter.model_copy(
        update={"to": str(Address(address.name, address.project, peer.name))}
    )
    lane = Lane(sender.project, peer.grant, address.name)
    with couriers.expecting(lane, letter) as expected:
        is_duplicate, depth = await outbox.enqueue(lane, letter, request_id)
        courier = couriers.rouse(lane)
        if not is_duplicate and sender.name != SYSTEM and await links.reachable(peer):
            since = min(courier.waiting_since, trio.current_time())
            with trio.move_on_at(since + RECEIPT_PATIENCE):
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
        note=None if is_duplicate else couriers.why_waiting(lane, peer),
    )


@on_link
@on_revocation
def rouse_couriers(daemon: Daemon, peer: Peer) -> None:
    for project in daemon.part(Projects).served.values():
        daemon.spawn(daemon.part(Couriers).rouse_all, project)


@chore()
async def mind_outbox(daemon: Daemon, project: Project) -> Again:
    """Picks up after a restart or an outage, and returns what has expired."""
    if daemon.part(Hosts).rows:
        await daemon.part(Couriers).rouse_all(project)
    return Again()
