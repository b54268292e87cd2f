"""The reconciler's rules, on a mock clock."""

import math
from pathlib import Path

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from rhizod.core.config.team import Engine
from rhizod.harness.sessions.obstacles import Limit
from rhizod.work.spawning import member_state
from rhizod.work.spawning.member_state import Observed, crashes_with, keeps_crashing, next_step
from rhizod.work.spawning.records import Outage, Spawned, Started

STARTED = Started.model_construct()
ENDED, RUNNING = Observed(has_harness=False), Observed(has_harness=True)
CRASHED = Outage(reason="crashed", since=1000)


def member(**fields):
    record = Spawned(project_key="", name="ann", engine=Engine(harness="pi"), folder=Path())
    return record.model_copy(update={"started": STARTED, "should_run": True} | fields)


def at_limit(cause, *, until=None, is_busy=False):
    limit = Limit(cause=cause, until=until, since=1000, failures=1, retry_at=0)
    return Observed(has_harness=True, limit=limit, is_busy=is_busy)


@pytest.mark.parametrize(
    ("record", "observed", "now", "expected"),
    [
        (member(), RUNNING, 1000, math.inf),
        (member(started=None), RUNNING, 1000, "finish_start"),
        (member(is_restarting=True), RUNNING, 1000, "note_outage"),
        (member(), ENDED, 1000, "note_outage"),
        (member(should_run=False), ENDED, 1000, math.inf),
        (member(outage=CRASHED, crashes=[1000]), ENDED, 1000, 1),
        (member(outage=CRASHED, crashes=[1000]), ENDED, 1001, "restart"),
        (member(outage=CRASHED, crashes=[1000] * 3), ENDED, 1001, 15),
        (member(outage=CRASHED, crashes=[1000] * 100), ENDED, 1000, 30 * 60),
        (member(outage=CRASHED), Observed(False, has_environment=False), 9000, math.inf),
        (member(), at_limit("quota", until=1300), 1000, "fall_back"),
        (member(), at_limit("rate_limit", until=1100), 1000, 300),
        (member(), at_limit("rate_limit"), 1290, 10),
        (member(), at_limit("rate_limit"), 1400, "fall_back"),
        (member(), at_limit("api_error", until=9000), 2000, math.inf),
        (member(), at_limit("overflow", is_busy=True), 1000, math.inf),
        (member(), at_limit("overflow"), 1000, "start_afresh"),
        (member(overflows=[900, 980]), at_limit("overflow"), 1000, 4),
        (member(overflows=[50, 90]), at_limit("overflow"), 1000, "start_afresh"),
        (member(overflows=[5000, 5001]), at_limit("overflow"), 5001, 4),  # both have failed
        (member(), Observed(True, was_halted=True, is_busy=True), 1000, math.inf),
        (member(), Observed(True, was_halted=True), 1000, "end_leftovers"),
    ],
)
def test_the_next_step(record, observed, now, expected):
    assert next_step(record, observed, now) == expected


@seed(1)
@given(st.lists(st.sampled_from([0, 5, 119, 120, 3600]), max_size=15))
def test_pauses_grow_and_an_item_shows_while_crashes_are_quick(lifetimes):
    record, now, in_a_row, last_pause = member(), 1000, 0, 0
    for lifetime in lifetimes:
        record = record.model_copy(update={"running_since": now, "outage": None})
        now += lifetime
        is_quick = lifetime < member_state.QUICK
        assert keeps_crashing(record, now) == (is_quick and in_a_row >= 3)
        in_a_row = in_a_row + 1 if is_quick else 1
        record.crashes = crashes_with(record, now)
        record.outage = Outage(reason="crashed", since=now)
        assert keeps_crashing(record, now) == (in_a_row >= 3)
        pause = next_step(record, ENDED, now)
        assert pause == 1 if in_a_row == 1 else last_pause < pause or pause == 30 * 60
        now, last_pause = now + pause, pause
        assert next_step(record, ENDED, now) == "restart"
