"""What each attempt is charged, with sessions played from hook input and written transcripts."""

import json
import secrets
from datetime import UTC, datetime

import pytest

from rhizod.work.dispatch.meter import Meter, MeterReading
from tests.harness.adapters.support import Window
from tests.harness.adapters.test_relay import Plugin
from tests.support.attention import await_tokens, costs
from tests.support.host import kill, send, until
from tests.work.tasks.support import Worker, task_when


def spend(window, tokens, at=None):
    """Write an answer to Claude Code's transcript."""
    message = {"id": secrets.token_hex(8), "usage": {"output_tokens": tokens}}
    line = {"type": "assistant", "timestamp": (at or datetime.now(UTC)).isoformat()}
    window.transcript.parent.mkdir(parents=True, exist_ok=True)
    with window.transcript.open("a") as file:
        print(json.dumps(line | {"message": message}), file=file)


def begin(host, worker, task_id):
    host.call("task.create", id=task_id, target=worker.name)
    worker.takes(task_id)


def test_tasks_in_a_row_share_out_what_was_used_for_them(rhizo):
    ann = Worker(rhizo, "ann")
    spend(ann, 9000)
    begin(rhizo, ann, "first")
    spend(ann, 1)
    ann.call("task.complete", id="first")
    spend(ann, 2)
    before_the_end = datetime.now(UTC)
    ann.rests()
    begin(rhizo, ann, "second")
    spend(ann, 4, before_the_end)  # a line that was written late
    spend(ann, 10)
    ann.call("task.yield", id="second")
    spend(ann, 20)
    send(rhizo.agent("lead"), "ann", "Another matter")
    assert "Another matter" in ann.rests()
    spend(ann, 9000)
    ann.rests()
    await_tokens(rhizo, first=7, second=30)


def test_a_turn_is_divided_where_the_next_task_is_claimed(rhizo):
    ann = Worker(rhizo, "ann")
    spend(ann, 9000)
    begin(rhizo, ann, "first")
    rhizo.call("task.create", id="second")
    spend(ann, 1)
    ann.call("task.complete", id="first")
    ann.call("task.claim", id="second")
    await_tokens(rhizo, second=0)
    spend(ann, 10)
    ann.call("task.complete", id="second")
    ann.rests()
    await_tokens(rhizo, first=1, second=10)


def test_an_attempt_goes_on_through_clear_and_counts_to_its_harnesss_death(rhizo):
    ann = Worker(rhizo, "ann")
    begin(rhizo, ann, "work")
    spend(ann, 1)
    ann.transcript = ann.transcript.with_name("next.jsonl")
    ann.clear()
    ann("UserPromptSubmit")
    spend(ann, 10)
    kill(ann.process.pid)
    await_tokens(rhizo, work=11)
    assert costs(rhizo)["work"]["attempts"] == 1


def test_a_plugins_totals_are_charged_without_those_of_the_resumed_conversation(rhizo):
    with Plugin(rhizo, rhizo.owner()) as pi:
        pi.report("session_start")
        rhizo.call("task.create", id="work", target="ann")
        pi.call("harness.confirm", parcel=pi.told("harness.wake")["parcel"])
        pi.report("turn_start", tokens=9000)
        pi.report("before_tool", tokens=9010)
        pi.report("said", tokens=9005)  # a new run of the plugin knows no earlier subagents
        pi.report("turn_end", tokens=9006)
        await_tokens(rhizo, work=11)


def test_a_session_with_no_transcript_has_its_time_and_no_tokens(rhizo):
    ann = Worker(rhizo, "ann")
    begin(rhizo, ann, "work")
    ann.call("task.complete", id="work")
    ann.rests()
    until(lambda: costs(rhizo)["work"]["uncounted"] == ["claude"])
    cost = costs(rhizo)["work"]
    assert cost["tokens"] is None and cost["seconds"] > 0


@pytest.mark.slow
def test_the_figures_outlive_the_daemon_the_store_and_the_harness(own):
    ann = Worker(own, "ann")
    spend(ann, 9000)
    begin(own, ann, "work")
    task_when(own, "work", stage="working")
    spend(ann, 1)
    kill(own.status["pid"])
    spend(ann, 2)
    own("daemon", "start")
    await_tokens(own, work=3)
    seconds = costs(own)["work"]["seconds"]

    status = own.status
    for pid in (status["pid"], status["store"]["pid"], ann.process.pid):  # as in a power cut
        kill(pid)
    ann.transcript.unlink()
    spend(ann, 4)
    own("daemon", "start")
    await_tokens(own, work=7)
    assert costs(own)["work"]["seconds"] >= seconds > 0

    again = Window(own, name="ann", session=ann.session).start()
    assert "Task 'work' is claimed for you" in again.answer_bell()
    spend(again, 10)
    again("Stop")
    await_tokens(own, work=17)
    assert costs(own)["work"]["attempts"] == 2


def test_a_meter_keeps_the_seconds_that_its_session_has_lost():
    names = dict.fromkeys(("project_key", "task", "agent", "harness", "session"), "x")
    first = MeterReading(at=100, seconds=5)
    meter = Meter(**names, attempt=1, token=1, session_began_at=0, first=first, last=first)
    assert meter.usage is None
    meter = meter.advanced_to(MeterReading(at=200, seconds=65)).advanced_to(
        MeterReading(at=300, seconds=9)
    )
    assert (meter.usage.seconds, meter.usage.tokens) == (60, None)
