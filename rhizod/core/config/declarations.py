"""How a setting is declared, and who may set it."""

from enum import Enum
from typing import Any

from pydantic import BeforeValidator, Field

from rhizoctl.common import durations


class Mark(Enum):
    """Annotations on a setting that say who may set it, and whether it may be shown."""

    HARMLESS = "a repository's file may set it without `config trust`"
    DAEMON = "read by the daemon as a whole, from the user's and the system's files"
    SECRET = "never shown"
    TEAM = "counts as it was last trusted from outside any session, and only for its repository"


HARMLESS, DAEMON, SECRET, TEAM = Mark


def setting(default: Any, description: str, **rules: Any) -> Any:
    return Field(default, description=description, **rules)


def _to_seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    if (seconds := durations.parse(value)) is None:
        raise ValueError(f"must be a length of time, such as {durations.EXAMPLES}")
    return seconds


SECONDS = BeforeValidator(_to_seconds)
"""Marks a number of seconds, which may also be written as `10m`."""
