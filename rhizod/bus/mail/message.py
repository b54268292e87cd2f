"""The message that a sender signs, and the envelope in which a reader gets it."""

import hashlib
import time
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import Field

from rhizoctl.common.text import duration
from rhizod.base.names import Who
from rhizod.base.rpc.registry import Model
from rhizod.bus.mail.gated import Verdict
from rhizod.core.store.project import Project
from rhizod.core.store.sealer import signature_of

SYSTEM = "rhizo"
"""The sender of the daemon's own notices. No agent may take this name."""
ASSIGNMENT = "assignment"
"""The type of the daemon's messages to a task's holder. It wakes, and a reply needs no gate."""
STALE_AFTER = 3600
"""The age in seconds at which a message is marked `is_stale`."""
CLOCK_SKEW = 60
"""Seconds by which two hosts' clocks may differ before fresh mail could look expired."""

Urgency = Literal["soon", "immediate"]


class Message(Model):
    """A message as its sender wrote it. Every field here is signed."""

    id: str
    sender: Annotated[Who, Field(alias="from")]
    to: str
    type: str
    subject: str
    body: str
    timestamp: str
    reply_to: str | None
    tags: list[str]
    urgency: Urgency
    host: str
    sent_at: int
    expires_at: int
    gate: Verdict | None = Field(None, description="For a reply to a task, from a gated folder.")
    quiet: bool = Field(False, description="It wakes nobody, whatever its type.")
    witness: str | None = Field(None, description="This daemon's id, if a person wrote it here.")

    @classmethod
    def write(cls, project: Project, **fields: Any) -> "Message":
        """Return a new message, sent now from `project`. Fields that are None get defaults."""
        project.check_size(fields["body"])
        now = int(time.time())
        defaults: dict[str, Any] = {
            "timestamp": _iso_8601(now),
            "reply_to": None,
            "tags": [project.name],
            "urgency": "soon",
            "host": project.settings.hostname,
            "sent_at": now,
            "expires_at": now + project.settings.message_ttl,
        }
        return cls(**defaults | {key: value for key, value in fields.items() if value is not None})

    @classmethod
    def notice(cls, project: Project, about: str, **fields: Any) -> "Message":
        """Return a new message from the daemon. Notices with equal `about` get the same id."""
        own = {"id": derive_id("note", about), "sender": SYSTEM, "type": "notice"}
        return cls.write(project, **own | fields)

    def as_from_user(self, project: Project) -> "Message":
        """Return a copy that models on this host are told is from their user.

        The caller must first check that a person wrote the message.
        """
        return self.model_copy(update={"witness": project.member.daemon})

    @property
    def is_assignment(self) -> bool:
        return (self.sender, self.type) == (SYSTEM, ASSIGNMENT)

    @property
    def is_expired(self) -> bool:
        return self.expires_at + CLOCK_SKEW < time.time()


class Envelope(Message):
    """A message, with the fields that the daemon adds on delivery."""

    sig: str
    encrypted: bool = Field(False, description="Always false: the text is decrypted by now.")
    attempt: int
    redelivered: bool = Field(description="It was handed out before, and may have been seen.")
    elapsed_seconds: int
    age_human: str
    is_stale: bool

    @staticmethod
    def fields_for(message: Message, record: str, attempt: int) -> dict[str, Any]:
        """Return an envelope's fields, given the message and its sealed record."""
        age = max(0, int(time.time()) - message.sent_at)
        return {
            **message.__dict__,
            "sig": signature_of(record),
            "attempt": attempt,
            "redelivered": attempt > 1,
            "elapsed_seconds": age,
            "age_human": duration(age),
            "is_stale": age >= STALE_AFTER,
        }


def derive_id(kind: str, *seeds: str) -> str:
    """Return an id that depends only on the arguments, so a repeated call gets the same id."""
    return f"{kind}_{hashlib.sha256(' '.join(seeds).encode()).hexdigest()[:16]}"


@lru_cache(maxsize=1)
def _iso_8601(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


QUIET = {"status", "notice", "ack", "reminder", "announcement", "starting", "pr-opened", "merged"}
"""Types of mail that wake nobody, and are delivered with the next turn."""


def wakes(message: Message) -> bool:
    """Return whether a message should wake an idle session."""
    is_an_answer = message.type == "status" and message.reply_to is not None
    is_quiet = message.quiet or message.type in QUIET
    return message.urgency == "immediate" or not is_quiet or is_an_answer
