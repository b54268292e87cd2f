"""The errors that callers see. Each has a stable code, what happened, and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from typing import Any

from pydantic import ValidationError

MOST_COMPARED = 500
"""The most words that `did_you_mean` compares. Comparing is slow, and blocks the event loop."""


class RhizoError(Exception):
    """Base of all errors that are reported to a caller.

    `number` is the JSON-RPC error code, and `code` tells apart the errors that share a number.
    """

    number = -32603

    def __init__(self, code: str, message: str, hint: str = "", **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.details = details

    def as_json(self) -> dict[str, Any]:
        data = {"code": self.code, "hint": self.hint, **self.details}
        return {"code": self.number, "message": self.message, "data": data}


class Unparsable(RhizoError):
    """The line is not JSON."""

    number = -32700


class Malformed(RhizoError):
    """The line is not an acceptable JSON-RPC request."""

    number = -32600


class UnknownMethod(RhizoError):
    number = -32601


class Invalid(RhizoError):
    """The call is wrong in itself, and repeating it cannot help."""

    number = -32602


class Refused(RhizoError):
    """The call is well formed, but the present state does not allow it."""

    number = 1001


class Unavailable(RhizoError):
    """Something that the call needs is down. It may be repeated with the same `request_id`."""

    number = 1003


def is_transient(error: RhizoError) -> bool:
    """Whether the same call may work later with no change by its caller."""
    return isinstance(error, Unavailable) or error.code == "store_full"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the closest known word, with a trailing space, or ""."""
    closest = get_close_matches(word[:200], list(islice(known, MOST_COMPARED)), n=1)
    return f"Did you mean '{closest[0]}'? " if closest else ""


def explain(error: ValidationError, fields: Iterable[str] = ()) -> str:
    """Describe a validation error without quoting the input, which may be secret or huge."""
    problems = []
    for problem in error.errors(include_input=False)[:3]:
        place = ".".join(map(str, problem["loc"]))[:64]
        reason = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            reason = f"unknown field. {did_you_mean(place, fields)}".strip()
        if problem["type"] == "string_pattern_mismatch":
            reason = (
                f"is empty, or has a character that is not allowed ({problem['ctx']['pattern']})"
            )
        problems.append(f"{place}: {reason}" if place else reason)
    return "; ".join(problems)
