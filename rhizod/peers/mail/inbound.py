"""Mail from a peer. The letter is written anew here, from the few things that a peer may say."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import takewhile

from pydantic import Field

from rhizod.base.extension import Port
from rhizod.base.names import Address, Id, Name, Word
from rhizod.base.rpc.errors import Invalid, Refused, RhizoError
from rhizod.base.rpc.registry import Model, peer_method
from rhizod.bus.mail import mailbox
from rhizod.bus.mail.gated import Verdict
from rhizod.bus.mail.mailbox import Receipt
from rhizod.bus.mail.message import Message, Urgency, derive_id
from rhizod.bus.mail.send_methods import Subject, Timestamp
from rhizod.core.agents.roster import Agent, Condition
from rhizod.core.sharing.remote_agents import Remark
from rhizod.peers.transport.guest import Guest
from rhizod.peers.transport.links import Links

MOST_AT_ONCE = 100


class Addressed(Model):
    sender: Name
    sender_project: Name
    to: Name
    to_project: Name | None

    async def recipient(self, guest: Guest) -> Agent:
        return await guest.find(Address(self.to, self.to_project), self.sender_project)

    def origin(self, guest: Guest, recipient: Agent) -> str:
        for name in (self.sender, self.sender_project):
            if recipient.project.normalise(name, "sender") != name:
                raise Invalid("invalid_name", "The sender's name is not in its normal form.")
        return guest.stamp(self.sender, self.sender_project, recipient.project)


class Delivery(Addressed):
    """Times are relative, because the hosts' clocks may differ."""

    id: Id
    type: Word
    subject: Subject
    timestamp: Timestamp
    reply_to: Id | None
    urgency: Urgency
    gate: Verdict | None = None
    quiet: bool = False
    age: int = Field(ge=0, lt=2**30)
    lifetime: int = Field(ge=1, description="Seconds from now.")
    attachment: str = Field(min_length=1, description="The body.")

    @property
    def request_id(self) -> str:
        """The same id by another spelling of the address is no retry, and its sender is told."""
        return derive_id("peer", self.id, str(Address(self.to, self.to_project)))

    def goes_with(self, other: "Delivery") -> bool:
        fields = ("to", "to_project", "sender_project")
        return all(getattr(self, name) == getattr(other, name) for name in fields)

    def letter(self, guest: Guest, recipient: Agent) -> Message:
        project, now = recipient.project, int(time.time())
        same = {"id", "type", "subject", "timestamp", "reply_to", "gate", "quiet"}
        return Message.write(
            project,
            **self.model_dump(include=same),
            sender=self.origin(guest, recipient),
            host=guest.peer.name,
            to=recipient.name,
            body=self.attachment,
            urgency=self.urgency if guest.peer.terms.may_interrupt else "soon",
            sent_at=now - self.age,
            expires_at=now + min(self.lifetime, project.settings.message_ttl),
        )


class Stored(Model):
    name: Name
    project: Name
    state: Remark
    condition: Condition | None = None
    until: int | None = None
    listening: bool
    depth: int
    duplicate: bool = False
    note: Remark | None

    def receipt(self, guest: Guest, sender: Agent, message_id: str) -> Receipt:
        return Receipt(
            id=message_id,
            recipient=guest.stamp(self.name, self.project, sender.project),
            recipient_status="OFFLINE" if self.state == "OFFLINE" else "ACTIVE",
            recipient_state=self.state,
            condition=self.condition,
            until=self.until,
            listener_attached=self.listening,
            inbox_depth=self.depth,
            duplicate=self.duplicate,
            note=self.note and f"{guest.peer.name} says: {self.note}",
        )


relays = Port[Callable[[Guest, Delivery], Awaitable[Stored | None]]]()
"""Takes a letter from one guest to another, if it is one."""


@peer_method("mail.deliver")
async def deliver(guest: Guest, params: Delivery) -> Stored:
    """A letter that comes again, because its answer was lost, is stored once."""
    if "+" in params.to and (relayed := await relays.call(guest, params)):
        return relayed
    recipient = await params.recipient(guest)
    project, letter, request_id = (
        recipient.project,
        params.letter(guest, recipient),
        params.request_id,
    )
    is_demoted = letter.urgency != params.urgency
    if not (receipt := await mailbox.post(recipient, letter, request_id)):
        raise Refused("unknown_recipient", f"'{params.to}' has moved away.", "See `rhizoctl who`.")
    demotion = "This host may not interrupt a turn, so it goes as `soon`." if is_demoted else None
    return Stored(
        name=receipt.recipient,
        project=project.name,
        state=receipt.recipient_state,
        condition=receipt.condition,
        until=receipt.until,
        listening=receipt.listener_attached,
        depth=receipt.inbox_depth,
        duplicate=receipt.duplicate,
        note=mailbox.why_waiting(guest.daemon, recipient, letter.sender) or demotion,
    )


class Deliveries(Model):
    letters: list[Delivery] = Field(min_length=1, max_length=MOST_AT_ONCE)


@peer_method("mail.deliver_run")
async def deliver_run(guest: Guest, params: Deliveries) -> int:
    """Store letters to one address, in order. Returns how many. `mail.deliver` gives reasons."""
    first, letters = params.letters[0], list[tuple[Message, str]]()
    with suppress(RhizoError):
        recipient = await first.recipient(guest)
        for each in takewhile(first.goes_with, params.letters):
            if letters:
                guest.daemon.service(Links).count_call(guest.peer.id)
            letters.append((each.letter(guest, recipient), each.request_id))
    return await mailbox.post_run(recipient, letters) if letters else 0
