"""One agent's mail in Redis: storing messages, and reading them without consuming them."""

import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from rhizod.base.extension import Port
from rhizod.base.names import HUMAN
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.bus.mail import scripts
from rhizod.bus.mail.message import Envelope, Message
from rhizod.bus.mail.scripts import Index
from rhizod.core.agents.roster import Agent, Card, Condition
from rhizod.core.agents.who import condition_with_unread_mail, state_of
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.core.store.scripts import Row
from rhizod.core.store.slices import SLICE

BATCH_BYTES = 8 * 1024 * 1024
"""A batch of mail ends with the message that takes it past this size."""
MAX_FORWARDS = 8
"""The most renames that are followed to find a recipient."""

State = Literal["queued", "delivered", "settled", "expired", "rejected"]


class Receipt(Model):
    """The message is stored. Nothing more is claimed: `mail.trace` tells what came of it."""

    status: Literal["ENQUEUED"] = "ENQUEUED"
    id: str
    recipient: str
    recipient_status: Literal["ACTIVE", "OFFLINE"]
    recipient_state: str = Field(description="IDLE, BUSY or the agent's own word, or OFFLINE.")
    condition: Condition | None = Field(
        default=None, description="The recipient's, unless it is on a host that has not said."
    )
    until: int | None = Field(default=None, description="When its limit lifts, if that is known.")
    listener_attached: bool
    inbox_depth: int
    duplicate: bool = Field(description="This id was sent before, so nothing new was stored.")
    crossed: int = Field(default=0, description="Unread mail that the sender has from it.")
    note: str | None = Field(
        default=None, description="Why it may have to wait, where that is known."
    )


class KeptMessage(Envelope):
    state: State


@dataclass(frozen=True)
class StoredMessage:
    """A stored message. `message` is its content, or None if that failed verification."""

    id: str
    position: str
    message: Message | None
    row: scripts.PeekedRow

    def shown(self) -> KeptMessage:
        """Return the message as a client sees it. It must have passed verification."""
        assert self.message
        fields = Envelope.fields_for(self.message, self.row["record"], self.row["attempt"])
        return KeptMessage(**fields, state=self.row["state"])


Explainer = Callable[[Daemon, Agent, str], str | None]


explain_waiting = Port[Explainer]()
"""Port that says why a sender's mail is waiting for a recipient, or None if it does not know.

Receipts and traces show the answer. `harness.sessions.reachability` provides it.
"""


def why_waiting(daemon: Daemon, recipient: Agent, sender: str) -> str | None:
    return explain_waiting.call(daemon, recipient, sender)


def topic_of(agent: Agent) -> str:
    """Return the doorbell topic that rings when an agent's inbox changes."""
    return f"inbox/{agent.name}"


def seal(agent: Agent, message: Message) -> str:
    return agent.project.seal(message, f"inbox/{agent.name}/{message.id}")


def unseal(agent: Agent, message_id: str, record: object) -> Message | None:
    """Verify and decode a record from an agent's inbox. Return None if verification fails."""
    message = agent.project.unseal(Message, record, f"inbox/{agent.name}/{message_id}")
    if message and message.witness and message.witness != agent.project.member.daemon:
        message.witness = None  # another host's person is not this one's user
    return message


def _script_arguments(recipient: Agent, message: Message, force: bool = False) -> Row:
    return {
        "agent": recipient.name,
        "id": message.id,
        "sender": message.sender,
        "record": seal(recipient, message),
        "ttl": (message.expires_at - int(time.time())) * 1000,
        "limit": recipient.project.settings.max_inbox_messages,
        "force": force or recipient.name == HUMAN,
    } | ({"answers": message.reply_to} if message.reply_to else {})


async def post_many(recipient: Agent, messages: list[tuple[Message, str]]) -> int:
    """Store messages in order, each under its request id, until one is refused.

    Return how many are now stored, duplicates included.
    """
    rows = [_script_arguments(recipient, message) | {"request": once} for message, once in messages]
    stored = await scripts.send_run(recipient.project, agent=recipient.name, messages=rows)
    if recipient.name == HUMAN:
        recipient.project.server.doorbell.ring_everywhere(topic_of(recipient))
    return stored


async def post(
    recipient: Agent, message: Message, request_id: str, *, force: bool = False
) -> Receipt | None:
    """Store a message, following the recipient's renames.

    Return None if no agent ever had that name, unless `force` is set. Raise `Refused` if the inbox
    is full, or another sender has used the id.
    """
    for _ in range(MAX_FORWARDS):
        project = recipient.project
        project.ring_early(topic_of(recipient))
        found = await scripts.send(
            project, request_id, **_script_arguments(recipient, message, force)
        )
        card = recipient.unseal_card(found.get("card"))
        if found["outcome"] != "renamed" or not (card and card.renamed_to):
            break
        recipient = Agent(project, card.renamed_to)
    match found["outcome"]:
        case "unknown" | "renamed":
            return None
        case "full":
            raise Refused(
                "inbox_full",
                f"The inbox of '{recipient.name}' is full: {found['depth']} messages.",
                "Wait until it reads some, or raise max_inbox_messages.",
            )
        case "id_taken":
            raise Refused(
                "id_taken",
                f"'{recipient.name}' has a message '{message.id}' from another sender.",
                "Choose another id, or leave it out.",
            )
    alive = found["alive"]
    if recipient.name == HUMAN:
        project.server.doorbell.ring_everywhere(topic_of(recipient))  # readers are in any project
        alive = alive or not card or card.is_person
    card = card or Card()
    is_listening = found["listening"] or (alive and card.wakeable and card.condition != "deaf")
    condition = card.condition_if(alive=alive)
    return Receipt(
        id=message.id,
        recipient=recipient.name,
        recipient_status="ACTIVE" if alive else "OFFLINE",
        recipient_state=state_of(card.state, alive=alive),
        condition=condition_with_unread_mail(condition, recipient.name, is_listening=is_listening),
        until=card.until if alive else None,
        listener_attached=is_listening,
        inbox_depth=found["depth"],
        duplicate=found["outcome"] == "duplicate",
        crossed=found["crossed"],
    )


async def tell(recipient: Agent, subject: str, body: str, *, about: str, **fields: Any) -> None:
    """Send a notice from the daemon. Notices that share `about` are delivered once."""
    fields |= {"to": recipient.name, "subject": subject, "body": body}
    try:
        message = Message.notice(recipient.project, about, **fields)
        await post(recipient, message, message.id, force=True)
    except Refused as refusal:
        if refusal.code == "store_full":
            raise


async def peek(
    agent: Agent,
    indexes: list[Index],
    count: int,
    *,
    after: str | None = None,
    newest: bool = False,
) -> list[StoredMessage]:
    """Return up to `count` messages from these indexes, sorted oldest first.

    The search runs from the oldest message or, with `newest`, back from the newest. It starts past
    the position `after`, and stops early at `BATCH_BYTES`.
    """
    found: list[StoredMessage] = []
    bytes_left, cursor = BATCH_BYTES, after
    while (wanted := min(count - len(found), SLICE)) > 0 and bytes_left > 0:
        rows = await scripts.peek(
            agent.project,
            agent=agent.name,
            indexes=indexes,
            count=wanted,
            bytes=bytes_left,
            after=cursor,
            newest=newest,
        )
        found += (
            StoredMessage(r["id"], r["position"], unseal(agent, r["id"], r["record"]), r)
            for r in rows
        )
        if len(rows) < wanted:
            break
        bytes_left, cursor = (
            bytes_left - sum(len(row["record"]) for row in rows),
            rows[-1]["position"],
        )
    return sorted(found, key=lambda each: each.position)


async def iterate_messages(agent: Agent, indexes: list[Index]) -> AsyncIterator[StoredMessage]:
    """Yield every message in these indexes, oldest first, reading a page at a time."""
    after = None
    while page := await peek(agent, indexes, SLICE, after=after):
        for each in page:
            yield each
        after = page[-1].position


async def list_messages(agent: Agent, indexes: list[Index]) -> list[StoredMessage]:
    return [each async for each in iterate_messages(agent, indexes)]


@reconciler()
async def expire_mail(daemon: Daemon, project: Project) -> Again:
    return Again(0) if await scripts.expire(project) else Again()
