"""What to do about the difference between what should be running and what is. There is no I/O here.

`reconciler` observes each spawned agent, asks `next_step`, and carries that step out.
"""

import math
from dataclasses import dataclass
from typing import Literal

from rhizod.harness.sessions.obstacles import Limit
from rhizod.work.spawning.records import Spawned

QUICK = 2 * 60
"""Seconds after its start within which a harness's failure continues a series of failures."""
CRASHES_BEFORE_ITEM = 3
LONGEST_PAUSE = 30 * 60
LONGEST_SERIES = 100
LONG_LIMIT = 5 * 60

Step = Literal[
    "finish_start", "note_outage", "restart", "end_leftovers", "start_afresh", "fall_back"
]


@dataclass(frozen=True)
class Observed:
    """What is in fact running for one spawned agent."""

    has_harness: bool
    has_environment: bool = True
    limit: Limit | None = None
    """What keeps its session from working, unless the agent is paused."""
    is_busy: bool = False
    was_halted: bool = False
    """Rhizo has stopped its turn. Its background commands could run on, and begin another."""


def next_step(record: Spawned, observed: Observed, now: float) -> Step | float:
    """Return what to do now, or else the seconds until something is due if nothing changes.

    The agent's lock is free, so a start that the record shows as under way was cut short.
    """
    if record.handing_to or not record.started:
        return "finish_start"
    if record.is_restarting:
        return "note_outage"
    if observed.has_harness and observed.was_halted and observed.has_environment:
        return math.inf if observed.is_busy else "end_leftovers"
    if observed.has_harness:
        return _step_at_limit(record, observed, now)
    if not record.should_run:
        return math.inf
    if not record.outage:
        return "note_outage"
    if not observed.has_environment:
        return math.inf
    return max(record.outage.since + pause_after(len(record.crashes)) - now, 0) or "restart"


def _step_at_limit(record: Spawned, observed: Observed, now: float) -> Step | float:
    if not (limit := observed.limit):
        return math.inf
    if limit.cause != "overflow":
        return seconds_until_long_limit(limit, now) or "fall_back"
    if observed.is_busy:
        return math.inf
    earlier = overflows_before(record, limit)
    waits_from = max([limit.since, *earlier])
    return max(waits_from + pause_after(len(earlier)) - now, 0) or "start_afresh"


def overflows_before(record: Spawned, limit: Limit) -> list[float]:
    """Return the fresh starts that led up to this overflow, or have failed to end it."""
    is_quick = any(limit.since < each + QUICK for each in record.overflows[-1:])
    return record.overflows[-LONGEST_SERIES:] if is_quick else []


def crashes_with(record: Spawned, now: float) -> list[float]:
    """Return the times of the quick crashes in a row that end with one now."""
    is_quick = record.outage or now < record.running_since + QUICK
    return [*record.crashes[: LONGEST_SERIES - 1], now] if is_quick else [now]


def pause_after(failures: int) -> float:
    """Seconds before the next start: 1, 4, 16 and so on."""
    return min(4.0 ** (failures - 1), LONGEST_PAUSE) if failures else 0


def keeps_crashing(record: Spawned, now: float) -> bool:
    """Whether it has crashed quickly several times, and has not run for long since."""
    has_recovered = not record.outage and now >= record.running_since + QUICK
    return len(record.crashes) >= CRASHES_BEFORE_ITEM and not has_recovered


def seconds_until_long_limit(limit: Limit, now: float) -> float:
    """Return the seconds until a rate limit or quota counts as long, or infinity for neither.

    A limit is long once it has lasted `LONG_LIMIT` seconds, or is known to last that long.
    """
    if limit.cause not in ("rate_limit", "quota"):
        return math.inf
    is_known = limit.until and limit.until - limit.since >= LONG_LIMIT
    return 0 if is_known else max(limit.since + LONG_LIMIT - now, 0)
