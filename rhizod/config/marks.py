"""How a setting is declared, and who may set it."""

from enum import Enum
from typing import Any

from pydantic import Field


class Mark(Enum):
    HARMLESS = "a repository's file may set it without `config trust`"
    DAEMON = "read by the daemon as a whole, from the user's and the system's files"
    SECRET = "never shown"


HARMLESS, DAEMON, SECRET = Mark


def setting(default: Any, description: str, **rules: Any) -> Any:
    return Field(default, description=description, **rules)
