"""What can keep a session from working: a dialog, a question to the person, or a failing model.

These models hold tool input and a model's words, so they never leave this host.
"""

import re
import secrets
import time
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from rhizod.base.rpc.registry import Model
from rhizod.harness.sessions.payload import Payload

LONGEST_TEXT = 4000
LATEST_TIME = 2**33
SHOWN_WITHIN = 2
"""Seconds after its hook within which a dialog appears on the screen, if it ever will."""
AFTER_OVERFLOW = (
    "Compact its conversation in its window, or begin a new one there. "
    "Rhizo starts a spawned agent afresh by itself."
)

Cause = Literal["rate_limit", "quota", "overflow", "api_error"]

_OVERFLOW = re.compile(
    r"(prompt|input) (is )?too long|context.(length|window).exceeded"
    r"|maximum (context|prompt) length"
    r"|exceeds? (the )?(model'?s? |available )?context (window|size|limit)|request_too_large"
    r"|greater than the context length|reduce the length of the messages"
    r"|exceeds the (maximum number of tokens|limit of \d)|ran out of room in the model",
    re.IGNORECASE,
)
_QUOTA = re.compile(
    r"quota|(?<!not your )usage.?limit|billing|credit balance|spend(ing)? limit|out of budget"
    r"|out of (extra usage|usage|credits)|insufficient.(balance|credits|funds)|payment required",
    re.IGNORECASE,
)
_RATE_LIMIT = re.compile(r"\b429\b|rate.limit|too many requests", re.IGNORECASE)


class Dialog(Model):
    """Something on a harness's screen that stops the turn until a person answers."""

    kind: Literal["permission", "question"]
    text: str = Field(description="The tool and its input, or the question. It is not escaped.")
    cut: bool = Field(default=False, description="`text` is only the beginning.")
    ref: str = Field(
        default="", max_length=200, description="The harness's name for it, or for who asks."
    )
    answerable: bool = Field(default=False, description="The harness takes an answer from Rhizo.")
    id: str = Field(default_factory=lambda: secrets.token_hex(8), description="Never used twice.")
    since: float = Field(default_factory=time.time)

    @model_validator(mode="after")
    def _cut_to_size(self) -> Self:
        if len(self.text) > LONGEST_TEXT:
            self.text, self.cut = self.text[:LONGEST_TEXT], True
        return self


class Decision(Model):
    """A person's answer to a dialog."""

    allow: bool
    text: str = ""
    """The answer to a question, or the reason for a denial."""


class Question(Model):
    """The last words of a turn that ended by asking the person something."""

    text: str
    since: float


class Failure(Model):
    """Why the model's provider did not answer."""

    cause: Cause = "api_error"
    text: str = ""
    until: float | None = Field(
        default=None,
        ge=0,
        lt=LATEST_TIME,
        description="When the limit lifts, in seconds since 1970.",
    )

    @model_validator(mode="after")
    def _read_text(self) -> Self:
        """Take the cause from the text where that says more. A 400 or a 429 has many meanings."""
        if self.cause == "api_error" and _OVERFLOW.search(self.text):
            self.cause = "overflow"
        elif self.cause in ("api_error", "rate_limit") and _QUOTA.search(self.text):
            self.cause = "quota"
        elif self.cause == "api_error" and _RATE_LIMIT.search(self.text):
            self.cause = "rate_limit"
        self.text = self.text[:500]
        return self


class Limit(Failure):
    """A run of failures, with no answer from the model between them."""

    since: float
    failures: int
    retry_at: float


def describe_call(tool: str, arguments: dict[str, Any]) -> str:
    """Describe a tool call for a person to judge. Every field is shown, the shortest first."""
    fields = sorted((f"{name}: {value}" for name, value in arguments.items()), key=len)
    # JavaScript may cut a string in the middle of a character, which UTF-8 cannot carry.
    return "\n".join([tool, *fields]).encode(errors="backslashreplace").decode()


def describe_questions(questions: list[Payload]) -> str:
    lines = []
    for question in questions:
        lines.append(question.text("question"))
        for option in question.parts("options"):
            lines.append(f"- {option.text('label')}: {option.text('description')}".rstrip(": "))
    return "\n".join(lines)


def is_from_person(prompt: str) -> bool:
    """Whether the person wrote this prompt.

    Harnesses also run their prompt hook for Rhizo's text and for their own notifications.
    """
    return not prompt.lstrip().startswith(("[RHIZO", "<task-notification", "<cross-session"))


def ends_on_question(text: str) -> bool:
    return (
        text.rstrip()
        .rstrip("*_\"')\N{RIGHT DOUBLE QUOTATION MARK}")
        .endswith(("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}"))
    )
