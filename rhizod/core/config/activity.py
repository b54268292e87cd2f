"""The settings for listing sessions and sharing their history."""

from typing import Annotated

from pydantic import BeforeValidator

from rhizoctl.common import durations
from rhizod.base.rpc.registry import Model
from rhizod.core.config.declarations import DAEMON, setting


def seconds_in(span: str) -> int:
    """Parse a duration such as `90s`, `24h` or `1h30m`. A bare number is seconds."""
    if (seconds := durations.parse(span)) is None:
        raise ValueError("must be a length of time, such as 0s, 90m, 24h or 30d")
    return round(seconds)


def _span(value: object) -> str:
    seconds_in(span := str(value).lower().replace(" ", ""))
    return span


def _span_or_all(value: object) -> str:
    return "all" if str(value).lower() == "all" else _span(value)


class ActivityKeys(Model):
    recent_window: Annotated[str, BeforeValidator(_span)] = setting(
        "24h",
        "How long a session is listed after its last activity. `0s` lists only live ones.",
        alias="sessions.recent_window",
    )
    debug: bool = setting(False, "Have `sessions` show how Rhizo worked out each session's status.")
    shares_history: Annotated[bool, DAEMON] = setting(
        False, "Let paired hosts search and read history.", alias="gateway.history.enabled"
    )
    history_lookback: Annotated[str, BeforeValidator(_span_or_all), DAEMON] = setting(
        "30d",
        "How far back paired hosts may read history: a length of time, or `all`.",
        alias="gateway.history.lookback",
    )
