"""The session's state machine, on a clock that only the test moves."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rhizod.harness.sessions.obstacles import Dialog, Failure, ends_on_question
from rhizod.harness.sessions.state import Circumstances, SessionState, Signal, Unwakeable


class MockClock:
    def __init__(self):
        self.elapsed = self.correction = 0

    def time(self):
        return 1_800_000_000 + self.elapsed + self.correction

    def monotonic(self):
        return self.elapsed


@pytest.fixture
def clock():
    return MockClock()


@pytest.fixture
def state(clock):
    return SessionState(clock.time(), clock=clock)


@pytest.mark.parametrize(("in_tool", "minutes"), [(False, 5), (True, 30)])
def test_a_silent_turn_counts_as_work_for_5_minutes_or_30_in_a_tool(state, clock, in_tool, minutes):
    state.receive(Signal.TURN_BEGAN)
    if in_tool:
        state.tool_began("Bash")
    clock.elapsed = minutes * 60 - 1
    assert state.is_working
    clock.elapsed += 1
    assert state.busy and not state.is_working
    state.mark_active()
    assert state.is_working


def test_a_tool_that_reports_after_its_turn_counts_against_no_later_one(state):
    state.receive(Signal.TURN_BEGAN)
    state.tool_began("Bash")
    state.receive(Signal.TURN_ENDED)
    state.tool_ended("Bash")
    state.receive(Signal.TURN_BEGAN)
    state.tool_began("Bash")
    assert state.tool.name == "Bash"


def test_the_tool_that_has_run_longest_is_known_after_a_restart(state, clock):
    state.receive(Signal.TURN_BEGAN)
    began = clock.time()
    for name in ("Read", "Bash", "Edit"):
        state.tool_began(name)
        clock.elapsed += 10
    state.tool_ended("Read")
    state.tool_ended("Edit")
    restored = SessionState(began, busy=True, circumstances=state.circumstances, clock=clock)
    assert (restored.tool.name, restored.tool.since) == ("Bash", began + 10)
    restored.all_tools_ended()
    assert restored.tool is None


def test_mail_is_kept_from_a_stopping_turn_for_five_seconds(state, clock):
    state.receive(Signal.TURN_BEGAN)
    state.receive(Signal.STOP_ASKED)
    clock.elapsed = 4.9
    assert state.is_being_stopped
    clock.elapsed = 5
    assert state.busy and not state.is_being_stopped
    state.receive(Signal.STOP_ASKED)
    assert state.is_being_stopped
    state.receive(Signal.STOP_FAILED)
    assert state.busy and not state.is_being_stopped


def test_wakes_back_off_to_a_minute_whatever_the_wall_clock_does(state, clock):
    pauses = []
    for _ in range(7):
        assert not state.next_wake_in
        state.wake_began()
        clock.correction -= 3600
        pauses.append(state.next_wake_in)
        clock.elapsed += pauses[-1]
    assert pauses == [2, 4, 8, 16, 32, 60, 60]


def test_a_turn_ends_the_backing_off_and_the_problem(state):
    state.wake_began()
    state.wake_failed(Unwakeable("It does not answer."))
    assert state.problem
    state.receive(Signal.TURN_BEGAN)
    state.wake_failed(Unwakeable("It has begun a turn of its own."))
    assert (state.problem, state.wake_attempts, state.next_wake_in) == (None, 0, 0)


def test_a_turn_is_continued_five_times_in_a_row(state):
    for _ in range(5):
        assert state.may_continue
        state.continued()
    assert not state.may_continue
    state.reset_continuations()
    assert state.may_continue


@given(st.lists(st.sampled_from([Signal.TURN_BEGAN, Signal.TURN_ENDED, Signal.STOP_ASKED])))
def test_signals_in_any_order_leave_it_busy_just_between_a_beginning_and_an_end(signals):
    state, busy, stopping = SessionState(0, clock=MockClock()), False, False
    for signal in signals:
        was_busy = busy
        busy = {Signal.TURN_BEGAN: True, Signal.TURN_ENDED: False}.get(signal, busy)
        stopping = busy and (stopping or signal is Signal.STOP_ASKED)
        assert state.receive(signal) == (busy != was_busy)
        assert (state.busy, state.is_being_stopped) == (busy, stopping)


def fail_a_turn(state, **failure):
    state.receive(Signal.TURN_BEGAN)
    state.receive(Signal.TURN_ENDED)
    state.model_failed(Failure(**failure))


def holds(state):
    return state.wakes_held_for(urgent=False), state.wakes_held_for(urgent=True)


def test_a_limit_is_tried_after_a_minute_and_then_less_often(state, clock):
    began, pauses = clock.time(), []
    for _ in range(7):
        fail_a_turn(state)
        state.model_failed(Failure())  # reported twice
        pauses.append(state.wakes_held_for(urgent=True))
        clock.elapsed += pauses[-1]
        assert (state.condition, state.limit.since, holds(state)) == ("limited", began, (0, 0))
    assert pauses == [60, 120, 240, 480, 960, 1800, 1800]
    state.receive(Signal.TURN_BEGAN)
    assert state.condition == "working"
    state.model_answered()
    fail_a_turn(state)
    assert holds(state) == (60, 60)


def test_a_limit_lifts_at_its_time_but_a_provider_that_was_wrong_is_believed_less(state, clock):
    fail_a_turn(state, until=clock.time() + 5)
    assert (state.condition, state.until, holds(state)) == ("limited", clock.time() + 5, (5, 5))
    clock.elapsed += 5
    assert (state.condition, state.until, holds(state)) == ("idle", None, (0, 0))
    fail_a_turn(state, until=clock.time() + 5)
    assert holds(state) == (120, 120)


def test_a_turn_that_waits_to_retry_is_limited_and_is_not_interrupted(state):
    state.receive(Signal.TURN_BEGAN)
    state.model_failed(Failure())
    assert (state.condition, holds(state)) == ("limited", (math.inf, math.inf))
    state.model_answered()
    assert (state.condition, holds(state)) == ("working", (0, 0))


def test_only_a_dialog_holds_the_wakes_of_a_waiting_agent(state):
    state.receive(Signal.TURN_BEGAN)
    for ref in "ab":
        state.dialog_opened(Dialog(kind="permission", text=ref, ref=ref))
    state.dialog_closed("a")
    assert (state.condition, state.dialog.text, holds(state)[1]) == ("waiting", "b", math.inf)
    state.said("Which one?")
    state.receive(Signal.TURN_ENDED)
    state.asked_person()
    assert (state.condition, state.question.text, holds(state)) == ("waiting", "Which one?", (0, 0))
    state.receive(Signal.TURN_BEGAN)
    state.person_prompted()
    assert (state.condition, state.question) == ("working", None)


def test_a_question_stays_open_until_the_person_writes_after_it(state, clock):
    def turn(words):
        clock.elapsed += 10
        state.receive(Signal.TURN_BEGAN)
        clock.elapsed += 1
        state.said(words)
        state.receive(Signal.TURN_ENDED)
        if ends_on_question(words):
            state.asked_person()

    before = int(clock.time())
    for words in ("Tabs?", "Reviewed.", "Tabs?", "How wide?"):
        turn(words)
    state.person_wrote(before)
    assert not state.drop_earlier_question()
    assert (state.condition, state.question.text) == ("waiting", "Tabs?\n\nHow wide?")
    assert state.seconds_worked == 4
    state.person_wrote(int(clock.time()))
    assert state.condition == "idle"


@pytest.mark.parametrize("ending", ["prompt", "two minutes"])
def test_esc_holds_all_but_urgent_wakes(state, clock, ending):
    state.receive(Signal.TURN_BEGAN)
    state.person_interrupted()
    state.receive(Signal.TURN_ENDED)
    assert (state.condition, holds(state)) == ("idle", (120, 0))
    if ending == "prompt":
        state.receive(Signal.TURN_BEGAN)
        state.receive(Signal.TURN_ENDED)
    else:
        clock.elapsed += 120
    assert holds(state) == (0, 0)


def test_an_interruption_that_rhizo_asked_for_is_no_esc(state):
    for signal in (Signal.TURN_BEGAN, Signal.STOP_ASKED):
        state.receive(signal)
    state.person_interrupted()
    state.receive(Signal.TURN_ENDED)
    assert holds(state) == (0, 0)


@pytest.mark.parametrize(
    ("text", "asks"),
    [("Shall I?", True), ("**Shall I?**\n", True), ("Why? Because.", False), ("", False)],
)
def test_what_counts_as_ending_on_a_question(text, asks):
    assert ends_on_question(text) == asks


STEPS = {
    "begin": lambda state: state.receive(Signal.TURN_BEGAN),
    "end": lambda state: state.receive(Signal.TURN_ENDED),
    "open": lambda state: state.dialog_opened(Dialog(kind="question", text="?")),
    "close": lambda state: state.dialog_closed(None),
    "fail": lambda state: state.model_failed(Failure()),
    "answer": SessionState.model_answered,
    "ask": SessionState.asked_person,
    "esc": SessionState.person_interrupted,
    "prompt": SessionState.person_prompted,
}


@given(st.lists(st.sampled_from(list(STEPS))))
def test_any_condition_outlives_the_daemon_and_ends_with_a_good_turn(steps):
    state = SessionState(0, clock=(clock := MockClock()))
    for step in steps:
        STEPS[step](state)
    stored = Circumstances.model_validate_json(state.circumstances.model_dump_json())
    restored = SessionState(0, busy=state.busy, circumstances=stored, clock=clock)
    assert (restored.condition, holds(restored)) == (state.condition, holds(state))
    for step in ("end", "begin", "prompt", "answer", "end"):
        STEPS[step](restored)
    assert (restored.condition, holds(restored)) == ("idle", (0, 0))


def test_working_time_leaves_out_rest_dialogs_limits_and_sleep(state, clock):
    def after(seconds, change):
        clock.elapsed += seconds
        change()
        state.time_work()

    after(100, lambda: state.receive(Signal.TURN_BEGAN))
    noticed_late = Dialog(kind="permission", text="May I?", since=clock.time() + 1)
    after(50, lambda: state.dialog_opened(noticed_late))
    after(100, lambda: state.dialog_closed(None))
    after(2, lambda: state.model_retries(Failure(cause="rate_limit", text="429")))
    after(100, state.model_answered)
    clock.correction += 8 * 3600  # the machine slept
    after(4, lambda: state.receive(Signal.TURN_ENDED))
    clock.elapsed += 100
    assert state.seconds_worked == 7


def test_working_time_runs_through_a_restart_and_stops_in_a_long_silence(state, clock):
    state.receive(Signal.TURN_BEGAN)
    clock.elapsed = 60
    restored = SessionState(0, busy=True, circumstances=state.circumstances, clock=clock)
    assert restored.seconds_worked == 60
    clock.elapsed = 8 * 3600
    assert restored.seconds_worked == 5 * 60
    restored.work_stopped(ago=clock.elapsed - 90)  # it turns out to have been interrupted
    assert restored.seconds_worked == 90


def test_background_work_is_work_until_it_ends_or_is_dismissed(state, clock):
    def turn_leaving(*running):
        state.receive(Signal.TURN_BEGAN)
        state.background_is(list(running))
        state.receive(Signal.TURN_ENDED)
        clock.elapsed += 600
        return state.condition

    assert (turn_leaving("server"), state.is_working, holds(state)) == ("working", True, (0, 0))
    state.dismiss_background()
    assert [turn_leaving("server"), turn_leaving("server", "tests")] == ["idle", "working"]
    assert (turn_leaving(), state.seconds_worked) == ("idle", 1200)
    state.background_is(["build"], was_interrupted=True)
    assert state.condition == turn_leaving("build") == "idle"


def test_a_tool_that_is_seen_running_is_work_for_hours_and_sleep_is_no_silence(state, clock):
    state.receive(Signal.TURN_BEGAN)
    state.tool_began("Bash")
    state.time_work()
    clock.correction += 3600
    assert state.silent_for == 0
    for _ in range(12):
        clock.elapsed += 900
        state.stalled()
        state.still_runs()
        assert state.is_working
    assert state.seconds_worked == state.silent_for == 3 * 3600
    assert state.stalled_since == clock.time() - 11 * 900
    state.mark_active()
    assert not state.stalled_since


def test_a_turn_that_was_ordered_to_stop_gets_no_mail_and_its_end_is_no_esc(state, clock):
    state.receive(Signal.TURN_BEGAN)
    state.order_stop("Enough.")
    clock.elapsed += 60
    restored = SessionState(0, busy=True, circumstances=state.circumstances, clock=clock)
    assert restored.is_being_stopped
    restored.person_interrupted()
    restored.receive(Signal.TURN_ENDED)
    assert holds(restored) == (0, 0)
    restored.receive(Signal.TURN_BEGAN)
    assert not restored.stop_reason


def test_a_full_context_is_never_retried_but_may_be_compacted(state, clock):
    state.receive(Signal.TURN_BEGAN)
    state.model_retries(Failure(cause="overflow"))
    assert state.condition == "working"
    fail_a_turn(state, cause="overflow")
    state.limit_lifts(clock.time() + 5)
    clock.elapsed += 86400
    assert (state.condition, holds(state)) == ("limited", (math.inf, math.inf))
    state.context_lost()
    assert (state.condition, holds(state)) == ("idle", (0, 0))


@pytest.mark.parametrize(
    ("given", "text", "cause"),
    [
        ("api_error", "prompt is too long: 200,429 tokens > 200000 maximum", "overflow"),
        ("api_error", "Your input exceeds the context window of this model.", "overflow"),
        ("api_error", "This model's maximum context length is 8192 tokens", "overflow"),
        ("api_error", "Input token count (9) exceeds the maximum number of tokens", "overflow"),
        ("api_error", "400 You're out of extra usage. Add more and keep going.", "quota"),
        ("api_error", "Your credit balance is too low", "quota"),
        ("rate_limit", "You exceeded your current quota", "quota"),
        ("rate_limit", "Server is limiting requests (not your usage limit)", "rate_limit"),
        ("rate_limit", "This exceeds the limit of 30000 tokens a minute", "rate_limit"),
        ("api_error", "429 Too Many Requests", "rate_limit"),
        ("api_error", "500 Internal server error", "api_error"),
    ],
)
def test_a_failures_text_gives_its_cause(given, text, cause):
    assert Failure(cause=given, text=text).cause == cause
