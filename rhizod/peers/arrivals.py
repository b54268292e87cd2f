"""Mail from a peer. The letter is written anew here, from the few things that a peer may say."""

import time
from typing import Annotated

from pydantic import AfterValidator, Field

from rhizoctl.text import inert, one_line
from rhizod.agents.roster import Agent
from rhizod.gate import Verdict
from rhizod.mail import mailbox
from rhizod.mail.letter import Letter, Urgency, derive_id
from rhizod.mail.mailbox import Receipt
from rhizod.mail.sending import Subject, Timestamp
from rhizod.names import Address, Id, Word
from rhizod.peers.guest import Guest
from rhizod.peers.methods import Name, peer_method
from rhizod.rpc.errors import Invalid, Refused
from rhizod.rpc.registry import Model

Remark = Annotated[str, AfterValidator(lambda text: inert(one_line(text[:400])))]
"""A peer's words, cut to one harmless line."""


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
    age: int = Field(ge=0, lt=2**30)
    lifetime: int = Field(ge=1, description="Seconds from now.")
    attachment: str = Field(min_length=1, description="The body.")


class Stored(Model):
    name: Name
    project: Name
    state: Remark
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
            listener_attached=self.listening,
            inbox_depth=self.depth,
            duplicate=self.duplicate,
            note=self.note and f"{guest.peer.name} says: {self.note}",
        )


@peer_method("mail.deliver")
async def deliver(guest: Guest, params: Delivery) -> Stored:
    """A letter that comes again, because its answer was lost, is stored once."""
    recipient, now = await params.recipient(guest), int(time.time())
    project = recipient.project
    is_demoted = params.urgency == "immediate" and not guest.peer.terms.may_interrupt
    letter = Letter.write(
        project,
        **params.model_dump(include={"id", "type", "subject", "timestamp", "reply_to", "gate"}),
        sender=params.origin(guest, recipient),
        host=guest.peer.name,
        to=recipient.name,
        body=params.attachment,
        urgency="soon" if is_demoted else params.urgency,
        sent_at=now - params.age,
        expires_at=now + min(params.lifetime, project.settings.message_ttl),
    )
    # The same id by another spelling of the address is no retry, and its sender must be told.
    request_id = derive_id("peer", params.id, str(Address(params.to, params.to_project)))
    if not (receipt := await mailbox.post(recipient, letter, request_id)):
        raise Refused("unknown_recipient", f"'{params.to}' has moved away.", "See `rhizoctl who`.")
    demotion = "This host may not interrupt a turn, so it goes as `soon`." if is_demoted else None
    return Stored(
        name=receipt.recipient,
        project=project.name,
        state=receipt.recipient_state,
        listening=receipt.listener_attached,
        depth=receipt.inbox_depth,
        duplicate=receipt.duplicate,
        note=mailbox.why_waiting(guest.daemon, recipient, letter.sender) or demotion,
    )
