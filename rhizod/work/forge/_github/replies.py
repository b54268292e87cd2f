"""GitHub's replies, as `gh api --include` prints them, and the base of their JSON's models."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from rhizod.base.rpc.errors import Refused, explain

_STATUS_LINE = re.compile(r"HTTP/[\d.]{1,3} (\d{3})")
_BLANK_LINE = re.compile(r"\r?\n\r?\n")

T = TypeVar("T")


@dataclass(frozen=True)
class Reply:
    """One HTTP response. Its status is 0 if none came."""

    status: int
    headers: Mapping[str, str]
    body: str

    @classmethod
    def parse(cls, printed: bytes) -> "Reply":
        head, *body = _BLANK_LINE.split(printed.decode(errors="replace"), maxsplit=1)
        if not (status := _STATUS_LINE.match(head)):
            return cls(0, {}, "")
        fields = (each.partition(":") for each in head.splitlines()[1:])
        headers = {name.lower(): value.strip() for name, _, value in fields}
        return cls(int(status[1]), headers, "".join(body))

    @cached_property
    def json(self) -> dict[str, Any]:
        """The body's object, or an empty one if the body is anything else."""
        with suppress(ValueError):
            if isinstance(value := json.loads(self.body), dict):
                return value
        return {}

    def number(self, header: str) -> int | None:
        with suppress(KeyError, ValueError):
            return int(self.headers[header])
        return None

    @property
    def seconds_to_reset(self) -> float | None:
        """The time until the allowance is renewed, by GitHub's clock, since ours may be wrong."""
        if (reset := self.number("x-ratelimit-reset")) is None:
            return None
        with suppress(KeyError, ValueError):
            return reset - parsedate_to_datetime(self.headers["date"]).timestamp()
        return reset - time.time()


def malformed(problem: str) -> Refused:
    message = f"GitHub's reply is empty or malformed: {problem}."
    hint = "If it lasts, check GitHub's status page, and any proxy between."
    return Refused("forge_failed", message, hint)


class Part(BaseModel):
    """Base of the objects in a reply. A null counts as missing, and is dropped from a list."""

    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {
            name: [each for each in value if each is not None] if isinstance(value, list) else value
            for name, value in given.items()
            if value is not None
        }

    @classmethod
    def of(cls, value: Any) -> Self:
        """Validate a part of a reply. Raises `forge_failed`, which quotes none of it."""
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise malformed(explain(error)) from None


class Cursor(Part):
    """Where a page ends. Queries give these names to the fields for their own direction."""

    has_more: bool
    position: str | None = None


class Page(Part, Generic[T]):
    """One page of a GraphQL connection."""

    nodes: list[T] = []
    page_info: Cursor | None = None

    @property
    def next(self) -> str | None:
        """The cursor from which to go on, unless this is the last page."""
        return self.page_info.position if self.page_info and self.page_info.has_more else None


FORWARDS = "pageInfo { hasMore: hasNextPage position: endCursor }"
BACKWARDS = "pageInfo { hasMore: hasPreviousPage position: startCursor }"
