"""The calls that carry mail between hosts: their names, parameters and results."""

import time

from pydantic import Field

from rhizod.base.names import Address, Id, Name, Word
from rhizod.base.rpc.errors import Invalid
from rhizod.base.rpc.registry import Model
from rhizod.bus.mail.gated import Verdict
from rhizod.bus.mail.mailbox import Receipt
from rhizod.bus.mail.message import Message, Urgency, derive_id
from rhizod.bus.mail.send_methods import Subject, Timestamp
from rhizod.core.agents.roster import Agent, Condition
from rhizod.core.sharing.remote_agents import PeerText
from rhizod.peers.transport.peer_context import PeerContext

DELIVER, DELIVER_RUN = "mail.deliver", "mail.deliver_run"
MAX_BATCH = 100


class Addressed(Model):
    """The sender and the recipient of something that a peer sends. Neither names a host."""

    sender: Name
    sender_project: Name
    to: Name
    to_project: Name | None

    async def recipient(self, context: PeerContext) -> Agent:
        return await context.find(Address(self.to, self.to_project), self.sender_project)

    def origin(self, context: PeerContext, recipient: Agent) -> str:
        """Return the sender's address as the recipient sees it, with the peer as its host."""
        for name in (self.sender, self.sender_project):
            if recipient.project.normalise(name, "sender") != name:
                raise Invalid("invalid_name", "The sender's name is not in its normal form.")
        return context.stamp(self.sender, self.sender_project, recipient.project)


class Delivery(Addressed):
    """A message as it goes between hosts. Times are relative, because the clocks may differ."""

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
        """The id that makes storing this message idempotent.

        It covers the address as written. The same message id under another spelling is then no
        retry, and its sender is told of the duplicate.
        """
        return derive_id("peer", self.id, str(Address(self.to, self.to_project)))

    def has_same_address(self, other: "Delivery") -> bool:
        fields = ("to", "to_project", "sender_project")
        return all(getattr(self, name) == getattr(other, name) for name in fields)

    def to_message(self, context: PeerContext, recipient: Agent) -> Message:
        """Build the local message, within this host's limits on urgency and lifetime."""
        project, now = recipient.project, int(time.time())
        same = {"id", "type", "subject", "timestamp", "reply_to", "gate", "quiet"}
        return Message.write(
            project,
            **self.model_dump(include=same),
            sender=self.origin(context, recipient),
            host=context.peer.name,
            to=recipient.name,
            body=self.attachment,
            urgency=self.urgency if context.peer.terms.may_interrupt else "soon",
            sent_at=now - self.age,
            expires_at=now + min(self.lifetime, project.settings.message_ttl),
        )


class DeliveryResult(Model):
    """A host's answer once it has stored a message: who got it, and that agent's state."""

    name: Name
    project: Name
    state: PeerText
    condition: Condition | None = None
    until: int | None = None
    listening: bool
    depth: int
    duplicate: bool = False
    note: PeerText | None

    def receipt(self, context: PeerContext, sender: Agent, message_id: str) -> Receipt:
        return Receipt(
            id=message_id,
            recipient=context.stamp(self.name, self.project, sender.project),
            recipient_status="OFFLINE" if self.state == "OFFLINE" else "ACTIVE",
            recipient_state=self.state,
            condition=self.condition,
            until=self.until,
            listener_attached=self.listening,
            inbox_depth=self.depth,
            duplicate=self.duplicate,
            note=self.note and f"{context.peer.name} says: {self.note}",
        )


class DeliveryBatch(Model):
    """Several messages for one address. `letters` is their name on the wire."""

    letters: list[Delivery] = Field(min_length=1, max_length=MAX_BATCH)
