"""Sending mail to a peer. A message leaves the outbox only once the peer has stored it.

Each lane has one worker, which makes one call at a time, and the peer remembers message ids. So
mail arrives once and in order however often the link breaks.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
from rhizod.peers.mail.outbox import Lane, QueuedMessage
from rhizod.peers.mail.protocol import (
    DELIVER,
    DELIVER_RUN,
    MAX_BATCH,
    Delivery,
    DeliveryBatch,
    DeliveryResult,
)
from rhizod.peers.transport import frames
from rhizod.peers.transport.errors import LinkLost
from rhizod.peers.transport.hosts import Hosts, Peer, on_revocation
from rhizod.peers.transport.links import Links, on_link
from rhizod.peers.transport.peer_context import PeerContext

log = logging.getLogger(__name__)

RECEIPT_TIMEOUT = 5
"""Seconds for which a sender waits for the peer's answer to its message."""
LONGEST_RETRY = 30
IN_FLIGHT = 8
"""The most calls with mail that may be in progress to one peer."""
TRANSIENT_CODES = ("inbox_full", "store_full", "internal_error")
"""Refusals that may pass. The message is retried, unless its sender is waiting for an answer."""


@dataclass
class PendingReceipt:
    """The outcome of a message, for a sender that is waiting to hear it."""

    known: trio.Event = field(default_factory=trio.Event)
    outcome: DeliveryResult | RhizoError | None = None


class LaneWorker:
    """Sends one lane's messages until the lane is empty, or its peer is out of reach."""

    def __init__(self, daemon: Daemon, lane: Lane) -> None:
        self._daemon = daemon
        self._workers = daemon.service(Outbound)
        self._lane = lane
        self.has_work = trio.Event()
        self.waiting_since = math.inf
        self.obstacle: str | None = None

    async def run(self) -> None:
        try:
            while self.has_work.is_set():
                self.has_work = trio.Event()
                heads = await self._advance([])
                while heads:
                    accepted = await self._send_batch(heads)
                    heads = await (
                        self._advance(accepted) if accepted else self._send_one(heads[0])
                    )
        except LinkLost:
            pass
        finally:
            del self._workers.working[self._lane.key]
        if self.has_work.is_set():
            self._workers.schedule(self._lane)

    async def _advance(
        self, finished: list[QueuedMessage], state: outbox.State = "handed", code: str | None = None
    ) -> list[QueuedMessage]:
        return await with_retries(outbox.advance, self._lane, MAX_BATCH, finished, state, code)

    async def _send_batch(self, heads: list[QueuedMessage]) -> list[QueuedMessage]:
        """Send in one call the leading messages that no sender awaits, and return those stored.

        Errors are ignored here: `_send_one` then sends the first message alone, and handles them.
        """
        messages = [*takewhile(self._is_unawaited, (each.message for each in heads))]
        count, peer = 0, self._daemon.service(Hosts).granted(self._lane.grant)
        if peer and len(messages) > 1:
            run = [_delivery(self._lane.project, message) for message in filter(None, messages)]
            self.waiting_since = trio.current_time()
            with suppress(RhizoError):
                async with self._workers.in_flight[peer.id]:
                    links, method = self._daemon.service(Links), registry.find(DELIVER_RUN, "peer")
                    batch = DeliveryBatch.model_construct(letters=run)
                    count = await links.ask(peer, method, batch, math.inf)
            self.waiting_since = math.inf
        return heads[: min(max(count, 0), len(messages))]

    def _is_unawaited(self, message: Message | None) -> bool:
        if not message or message.expires_at <= time.time():
            return False
        return self._lane.key_of(message) not in self._workers.pending

    async def _send_one(self, head: QueuedMessage) -> list[QueuedMessage]:
        """Send one message until it is stored, refused or expired, and return the next few."""
        if not (message := head.message):
            log.warning("a message in the outbox failed verification")
            return await self._advance([head], "rejected", "signature")
        self.waiting_since = trio.current_time()
        outcome = await self._send_with_retries(message)
        self.waiting_since, self.obstacle = math.inf, None
        if isinstance(outcome, DeliveryResult):
            self._notify_senders(message, outcome)
            return await self._advance([head])
        # Bounce before dropping the message, so that a crash cannot lose both. Answer a waiting
        # sender afterwards, so that it may use the same id again at once.
        if not self._workers.pending.get(self._lane.key_of(message)):
            await with_retries(self._bounce, message, outcome)
        state: outbox.State = "expired" if outcome.code == "expired" else "rejected"
        following = await self._advance([head], state, outcome.code)
        if not self._notify_senders(message, outcome):
            await with_retries(self._bounce, message, outcome)
        return following

    async def _send_with_retries(self, message: Message) -> DeliveryResult | RhizoError:
        """Return the peer's answer or the final refusal. Raises `LinkLost` if there is no link."""
        pause = 0.5
        while (peer := self._daemon.service(Hosts).granted(self._lane.grant)) and (
            message.expires_at > time.time()
        ):
            try:
                async with self._workers.in_flight[peer.id]:
                    delivery = _delivery(self._lane.project, message)
                    links, method = self._daemon.service(Links), registry.find(DELIVER, "peer")
                    stored: DeliveryResult = await links.ask(peer, method, delivery, math.inf)
                    return stored
            except LinkLost:
                if not self._daemon.service(Links).by_peer[peer.id].link:
                    raise
            except RhizoError as error:
                is_awaited = self._lane.key_of(message) in self._workers.pending
                if not isinstance(error, Unavailable) and (
                    is_awaited or error.code not in TRANSIENT_CODES
                ):
                    return error
                self.obstacle, pause = error.message, min(2 * pause, LONGEST_RETRY)
                await trio.sleep(max(error.details.get("retry_after", pause), 0.01))
        if peer:
            return Refused("expired", f"It expired before {peer.name} took it.", "Send it again.")
        return Refused("host_revoked", "The pairing was revoked.", "See `rhizoctl peers list -a`.")

    def _notify_senders(self, message: Message, outcome: DeliveryResult | RhizoError) -> bool:
        """Give the outcome to the senders that await it, and return whether there were any."""
        waiting = self._workers.pending.get(self._lane.key_of(message), [])
        for pending in waiting:
            pending.outcome = outcome
            pending.known.set()
        return bool(waiting)

    async def _bounce(self, message: Message, error: RhizoError) -> None:
        """Tell a message's sender, by mail, that it could not be delivered."""
        if message.sender != SYSTEM:
            name, _, host = message.sender.rpartition("+")
            is_relayed = host == message.host != self._lane.project.settings.hostname
            await send_methods.tell(
                self._daemon,
                Agent(
                    self._lane.project, f"{name}@{host}" if name and is_relayed else message.sender
                ),
                f"Your message to {message.to} could not be delivered",
                f"{message.id} ({message.subject}): {error.message} {error.hint}",
                about=f"returned {message.id} {message.to} {message.sent_at}",
            )


def _delivery(project: Project, message: Message) -> Delivery:
    address, now = Address.parse(message.to), int(time.time())
    return Delivery.model_construct(
        **message.model_dump(
            include={"id", "type", "subject", "timestamp", "reply_to", "urgency", "gate", "quiet"}
        ),
        sender=message.sender,
        sender_project=project.name,
        to=address.name,
        to_project=address.project,
        age=max(0, now - message.sent_at),
        lifetime=max(1, message.expires_at - now),
        attachment=message.body,
    )


class Outbound:
    """The running lane workers, and the senders that await an outcome from them."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self.working: dict[str, LaneWorker] = {}
        self.pending: dict[str, list[PendingReceipt]] = {}
        self.in_flight: dict[str, trio.Semaphore] = defaultdict(lambda: trio.Semaphore(IN_FLIGHT))

    def schedule(self, lane: Lane) -> LaneWorker:
        """Have a lane's worker look for mail, and start that worker if need be."""
        if not (worker := self.working.get(lane.key)):
            worker = self.working[lane.key] = LaneWorker(self._daemon, lane)
            self._daemon.spawn(worker.run)
        worker.has_work.set()
        return worker

    async def schedule_all(self, project: Project) -> None:
        for lane in await outbox.lanes(project):
            self.schedule(lane)

    def why_waiting(self, lane: Lane, peer: Peer) -> str:
        worker = self.working.get(lane.key)
        problem = self._daemon.service(Links).problem_with(peer) or (worker and worker.obstacle)
        return (
            f"It waits in the outbox for {peer.name}: {problem or 'no answer yet'}".rstrip(".")
            + "."
        )

    @contextmanager
    def awaiting_receipt(self, lane: Lane, message: Message) -> Iterator[PendingReceipt]:
        key, pending = lane.key_of(message), PendingReceipt()
        self.pending.setdefault(key, []).append(pending)
        try:
            yield pending
        finally:
            self.pending[key].remove(pending)
            if not self.pending[key]:
                del self.pending[key]


@send_methods.forward_to_peer.provide
async def send(daemon: Daemon, sender: Agent, message: Message, request_id: str) -> Receipt:
    """Put a message in the outbox and, if the peer is linked, wait briefly for its answer."""
    address = Address.parse(message.to)
    outbound, links = daemon.service(Outbound), daemon.service(Links)
    (peer := daemon.service(Hosts).find(str(address.host))).check_paired()
    (guest := PeerContext(daemon, peer)).check_may_write(sender)
    if len(message.body.encode()) > frames.MAX_ATTACHMENT:
        problem = f"A body may take {frames.MAX_ATTACHMENT} bytes between hosts."
        raise Refused("too_large", problem, "Use `rhizoctl files send`.")
    message = message.model_copy(
        update={"to": str(Address(address.name, address.project, peer.name))}
    )
    lane = Lane(sender.project, peer.grant, address.name)
    with outbound.awaiting_receipt(lane, message) as pending:
        is_duplicate, depth = await outbox.enqueue(lane, message, request_id)
        worker = outbound.schedule(lane)
        if not is_duplicate and sender.name != SYSTEM and await links.reachable(peer):
            since = min(worker.waiting_since, trio.current_time())
            with trio.move_on_at(since + RECEIPT_TIMEOUT):
                await pending.known.wait()
    if isinstance(pending.outcome, RhizoError):
        raise pending.outcome
    if pending.outcome and not is_duplicate:
        return pending.outcome.receipt(guest, sender, message.id)
    return Receipt(
        id=message.id,
        recipient=message.to,
        recipient_status="OFFLINE",
        recipient_state="OUTBOX",
        listener_attached=False,
        inbox_depth=depth,
        duplicate=is_duplicate,
        note=None if is_duplicate else outbound.why_waiting(lane, peer),
    )


@on_link
@on_revocation
def resume_lanes(daemon: Daemon, peer: Peer) -> None:
    for project in daemon.service(Projects).served.values():
        daemon.spawn(daemon.service(Outbound).schedule_all, project)


@reconciler()
async def resume_outbox(daemon: Daemon, project: Project) -> Again:
    """Restart the lanes after a restart or an outage, which also bounces expired mail."""
    if daemon.service(Hosts).rows:
        await daemon.service(Outbound).schedule_all(project)
    return Again()
