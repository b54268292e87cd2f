"""Parsing and validating names and addresses, tolerating how people and models type them."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, StringConstraints, ValidationInfo

from rhizod.base.rpc.errors import Invalid

LONGEST = 1024
"""The hard limit on a name's length, whatever `max_name_length` is set to."""
HUMAN = "human"
"""The person's address."""

_WRAPPERS = ('""', "''", "``", "<>", "[]", "()")
_LEAD = re.compile(r"[@#]|(?:agent|user|bot|inbox|channel|queue|lock):", re.IGNORECASE)
_NAME = re.compile(r"\w[\w.:+-]*")

Id = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.:+/@=-]+$", max_length=200)]
"""A message or task id. It holds no white space, so it is safe as part of a stored key."""
Word = Annotated[str, StringConstraints(pattern=r"^[\w.:+-]+$", max_length=64)]


def undecorate(text: str) -> str:
    """Drop the quotes, sigils and punctuation that surround a name in prose. Case is kept."""
    previous = None
    while text != previous:
        previous, text = text, text.strip()
        if len(text) > 1 and text[0] + text[-1] in _WRAPPERS:
            text = text[1:-1]
        if lead := _LEAD.match(text):
            text = text[lead.end() :]
        text = text.rstrip(":,;.")
    return text


def check_length(text: str, what: str, limit: int) -> None:
    if len(text) > limit:
        raise Invalid(
            "name_too_long",
            f"The {what} name has {len(text)} characters, and the limit is {limit}.",
            "Shorten it, or raise max_name_length.",
        )


@lru_cache(maxsize=1024)
def normalise(text: str, what: str, limit: int = LONGEST) -> str:
    """Return the canonical spelling of an agent, tag, channel or other name, or raise `Invalid`.

    `what` is the kind of name, for the error message.
    """
    name = unicodedata.normalize("NFC", undecorate(text).lower()) if len(text) <= LONGEST else text
    check_length(name, what, limit)
    if not _NAME.fullmatch(name):
        raise Invalid(
            "invalid_name",
            f"{text!r} is not a valid {what} name.",
            "Use letters, digits and . : + - _, and begin with a letter or a digit.",
        )
    return name


def is_normal(name: str) -> bool:
    """Whether `name` is a valid name in its canonical spelling."""
    return len(name) <= LONGEST and name == name.lower() and _NAME.fullmatch(name) is not None


def is_member(name: str) -> bool:
    """Whether `name` is a canonical name, or that of a guest's agent: `name@host`."""
    return all(map(is_normal, name.split("@", 1)))


def _checked(is_valid: Callable[[str], bool]) -> AfterValidator:
    def check(name: str) -> str:
        if not is_valid(name):
            raise ValueError("is not a name")
        return name

    return AfterValidator(check)


def _translated(text: str, info: ValidationInfo) -> str:
    """Map each agent name through the function that is given as the validation context, if any."""
    if not info.context or text.lstrip().startswith("@"):
        return text
    words = (undecorate(word).lower() for word in text.split(","))
    return ",".join(info.context(word) if is_member(word) else word for word in words)


Name = Annotated[str, _checked(is_normal)]
"""A canonical name. It holds no `@` or `/`, so it cannot pass for a remote address."""
Member = Annotated[str, _checked(is_member)]
"""The canonical name of an agent in a project: `name`, or `name@host` for a guest's agent."""
Who = Annotated[str, AfterValidator(_translated)]
"""Comma-separated agent names, which are translated when sent between a guest and its home."""


def slug(text: str) -> str:
    """A valid name made from any text, such as a folder's name."""
    words = re.findall(r"\w+(?:\.\w+)*", unicodedata.normalize("NFC", text.lower()))
    return "-".join(words)[:64].rstrip(".") or "default"


@dataclass(frozen=True)
class Address:
    """A recipient's address: `[project/]name[@host]`."""

    name: str
    project: str | None = None
    host: str | None = None

    @classmethod
    @lru_cache(maxsize=1024)
    def parse(cls, text: str, limit: int = LONGEST) -> "Address":
        check_length(text, "recipient", 3 * LONGEST)
        local, at, host = undecorate(text).partition("@")
        project, slash, name = local.rpartition("/")
        return cls(
            normalise(name, "agent", limit),
            normalise(project, "project", limit) if slash else None,
            normalise(host, "host", limit) if at else None,
        )

    def __str__(self) -> str:
        project = f"{self.project}/" if self.project else ""
        return f"{project}{self.name}@{self.host}" if self.host else f"{project}{self.name}"
