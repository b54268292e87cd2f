"""Budgets: the rules as pure functions, and then sessions that are played from hook input."""

import time
from datetime import datetime

import pytest

from rhizod.core.config.settings import Settings
from rhizod.work.dispatch.budgets import DailyCount, next_midnight
from rhizod.work.dispatch.meter import Meter, MeterReading
from rhizod.work.dispatch.task_budgets import exhausted_budget
from rhizod.work.tasks.records import Attempt, Cost, SessionUsage, StoredTask
from tests.support.attention import await_item, await_nothing, await_tokens
from tests.work.landing.support import Shop, config
from tests.work.tasks.support import task_when, worker_in
from tests.work.tasks.test_usage import begin, spend

HOUR = 3600


def meter_at(seconds, tokens=None):
    names = dict.fromkeys(("project_key", "task", "agent", "harness", "session"), "x")
    first = MeterReading(at=0)
    meter = Meter(**names, attempt=2, token=1, session_began_at=0, first=first, last=first)
    return meter.advanced_to(MeterReading(at=seconds, seconds=seconds, tokens=tokens))


def exhausted(meter, before=None, **budgets):
    """Judge a task whose first attempt took an hour and 600 tokens, and that is held for days."""
    usage = SessionUsage(session="old", harness="pi", seconds=HOUR, tokens=600)
    attempts = [Attempt(agent="ann", daemon="", number=n, began_at=1) for n in (1, 2)]
    attempts[0] = attempts[0].model_copy(update={"usage": (usage,)})
    task = StoredTask(
        id="a", phase="working", attempts=tuple(attempts), cost_when_reopened=before or Cost()
    )
    settings = Settings.model_validate({f"budget.{key}": n for key, n in budgets.items()})
    return exhausted_budget(task, meter, settings, 100 * HOUR)


def test_a_tasks_budget_covers_all_attempts_since_it_was_reopened():
    assert not exhausted(meter_at(0))
    assert not exhausted(meter_at(HOUR - 1, 10**9))
    assert exhausted(meter_at(HOUR)) == "120 min of working time (budget.task_minutes)"
    assert not exhausted(meter_at(50 * HOUR), task_minutes=0)
    assert not exhausted(meter_at(1, 399), task_tokens=1000)
    assert exhausted(meter_at(1, 400), task_tokens=1000) == "1,000 tokens (budget.task_tokens)"

    reopened = Cost(seconds=HOUR, tokens=600)
    assert not exhausted(meter_at(2 * HOUR - 1, 999), reopened, task_tokens=1000)
    assert "task_minutes" in exhausted(meter_at(2 * HOUR), reopened)
    assert "task_tokens" in exhausted(meter_at(1, 1000), reopened, task_tokens=1000)


def test_waiting_for_a_landing_is_not_working_time():
    waited = meter_at(60).advanced_to(MeterReading(at=0, seconds=5 * HOUR), is_waiting=True)
    later = waited.advanced_to(MeterReading(at=0, seconds=5 * HOUR + 30))
    assert (waited.usage.seconds, later.usage.seconds) == (60, 90)
    assert not exhausted(later)


def test_a_day_counts_each_token_once_and_the_pause_ends_with_it():
    noon = datetime.fromisoformat("2030-06-01T12:00").timestamp()
    count = DailyCount().with_total("a", 60, noon).with_total("b", 30, noon)
    count = count.with_total("a", 50, noon).with_total("a", 70, noon)
    assert count.tokens == 100
    assert [count.paused_for(each, noon) for each in (0, 100, 101)] == [0, 12 * HOUR, 0]
    assert count.paused_for(100, noon + 12 * HOUR) == 0
    tomorrow = count.with_total("a", 75, noon + 12 * HOUR)
    assert (tomorrow.tokens, tomorrow.ends_at) == (5, noon + 36 * HOUR)


def test_a_day_ends_at_local_midnight_when_the_clocks_change(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        began = datetime.fromisoformat("2030-03-31T00:00+01:00").timestamp()
        ends = next_midnight(began)
    time.tzset()
    assert ends - began == 23 * HOUR


@pytest.mark.parametrize("value", [-1, True, "2M", 1.5])
def test_a_bad_budget_is_refused_by_its_name(rhizo, value):
    (file := rhizo.cwd / ".rhizo.toml").write_text(config(budget_task_tokens=value))
    refusal = rhizo("config", "trust", code=2).err
    file.unlink()
    assert "budget.task_tokens" in refusal


@pytest.mark.slow
def test_an_agent_that_its_person_started_goes_on_and_gets_an_item(rhizo):
    shop = Shop(rhizo, budget_task_tokens=100, budget_daily_tokens=1)
    rhizo.cwd = shop.path
    ann, worktree = worker_in(shop, "ann")
    begin(rhizo, ann, "work")
    worktree.write({".rhizo.toml": config(budget_task_tokens=10**6)})
    ann.call("config.trust")  # which counts for nothing, from a session
    spend(ann, 100)
    ann.rests("Shall I go on?")
    ann("UserPromptSubmit")
    item = await_item(rhizo, "stalled", "Task 'work' has used its budget of 100 tokens")
    assert item["agent"] == "ann"
    task_when(rhizo, "work", stage="working")
    await_tokens(rhizo, work=100)
    rhizo.call("task.reopen", id="work")
    await_nothing(rhizo)
