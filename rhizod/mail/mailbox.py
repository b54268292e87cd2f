"""One agent's mail in Redis: putting a letter in, and looking without taking."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from rhizod.agents.listing import state_of
from rhizod.agents.roster import Agent
from rhizod.daemon.projects import chore
from rhizod.daemon.runtime import Daemon
from rhizod.hooks import Hook
from rhizod.mail.letter import Envelope, Letter, Urgency
from rhizod.rpc.errors import Refused
from rhizod.rpc.registry import Model
from rhizod.store.project import Again, Project
from rhizod.store.scripts import Script

_SEND = Script("mail/send")
_PEEK = Script("mail/peek")
_EXPIRE = Script("mail/expire")

BATCH_BYTES = 8 * 1024 * 1024
"""A batch of mail ends with the message that takes it past this size."""
MAX_FORWARDS = 8

State = Literal["queued", "delivered", "settled", "expired", "rejected"]
Shelf = Literal["inbox", "unsettled", "history"]


class Receipt(Model):
    """The message is stored. Nothing more is claimed: `mail.trace` tells what came of it."""

    status: Literal["ENQUEUED"] = "ENQUEUED"
    id: str
    recipient: str
    recipient_status: Literal["ACTIVE", "OFFLINE"]
    recipient_state: str = Field(description="IDLE, BUSY or the agent's own word, or OFFLINE.")
    listener_attached: bool
    inbox_depth: int
    duplicate: bool = Field(description="This id was sent before, so nothing new was stored.")
    note: str | None = Field(
        default=None, description="Why it may have to wait, where that is known."
    )


class Kept(Envelope):
    state: State


@dataclass(frozen=True)
class Shelved:
    """A stored message. `letter` is None if it failed verification."""

    id: str
    position: str
    letter: Letter | None
    row: dict[str, Any]

    def shown(self) -> Kept:
        assert self.letter
        fields = Envelope.fields_for(self.letter, self.row["record"], self.row["attempt"])
        return Kept(**fields, state=self.row["state"])


Explainer = Callable[[Daemon, Agent, str], str | None]


explains_waiting = Hook[Explainer]()
"""Let `explainer(daemon, recipient, sender)` say in receipts and traces why mail waits."""


def why_waiting(daemon: Daemon, recipient: Agent, sender: str) -> str | None:
    reasons = (explain(daemon, recipient, sender) for explain in explains_waiting)
    return next(filter(None, reasons), None)


def topic_of(agent: Agent) -> str:
    return f"inbox/{agent.name}"


def seal(agent: Agent, letter: Letter) -> str:
    return agent.project.seal(letter, f"inbox/{agent.name}/{letter.id}")


def unseal(agent: Agent, message_id: str, record: object) -> Letter | None:
    return agent.project.unseal(Letter, record, f"inbox/{agent.name}/{message_id}")


async def post(
    recipient: Agent, letter: Letter, request_id: str, *, force: bool = False
) -> Receipt | None:
    """Store a letter, following a renamed recipient. None if nobody ever had that name."""
    for _ in range(MAX_FORWARDS):
        project = recipient.project
        project.foretell(topic_of(recipient))
        found = await project.run(
            _SEND,
            request_id,
            agent=recipient.name,
            id=letter.id,
            sender=letter.sender,
            answers=letter.reply_to,
            record=seal(recipient, letter),
            ttl=(letter.expires_at - int(time.time())) * 1000,
            limit=project.settings.max_inbox_messages,
            force=force,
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
                f"'{recipient.name}' has a message '{letter.id}' from another sender.",
                "Choose another id, or leave it out.",
            )
    return Receipt(
        id=letter.id,
        recipient=recipient.name,
        recipient_status="ACTIVE" if found["alive"] else "OFFLINE",
        recipient_state=state_of(card.state if card else "idle", alive=found["alive"]),
        listener_attached=found["listening"] or bool(found["alive"] and card and card.wakeable),
        inbox_depth=found["depth"],
        duplicate=found["outcome"] == "duplicate",
    )


async def tell(
    recipient: Agent, subject: str, body: str, *, about: str, urgency: Urgency = "soon"
) -> None:
    """Send a notice from the daemon. Notices that share `about` are delivered once."""
    fields = {"to": recipient.name, "subject": subject, "body": body, "urgency": urgency}
    try:
        letter = Letter.notice(recipient.project, about, **fields)
        await post(recipient, letter, letter.id, force=True)
    except Refused as refusal:
        if refusal.code == "store_full":
            raise


async def peek(
    agent: Agent,
    shelves: list[Shelf],
    count: int,
    *,
    after: str | None = None,
    newest: bool = False,
) -> list[Shelved]:
    """The oldest messages on these shelves that are past `after`, or the newest; oldest first."""
    rows = await agent.project.run(
        _PEEK,
        agent=agent.name,
        shelves=shelves,
        count=count,
        bytes=BATCH_BYTES,
        after=after,
        newest=newest,
    )
    found = [Shelved(r["id"], r["position"], unseal(agent, r["id"], r["record"]), r) for r in rows]
    return sorted(found, key=lambda each: each.position)


async def everything_on(agent: Agent, shelves: list[Shelf]) -> list[Shelved]:
    found: list[Shelved] = []
    while page := await peek(agent, shelves, 1000, after=found[-1].position if found else None):
        found += page
    return found


@chore()
async def expire_mail(daemon: Daemon, project: Project) -> Again:
    return Again(0) if await project.run(_EXPIRE) else Again()
