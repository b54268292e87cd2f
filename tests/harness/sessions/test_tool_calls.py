"""What counts as a loop."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rhizod.harness.adapters import codex_transcripts
from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.tool_calls import CallPart, digest_of, latest_repeats


def history(letters):
    """Each letter is a call and then its result, which is a failure if the letter is a capital."""
    for at, letter in enumerate(letters):
        yield CallPart(str(at), "Bash", digest_of({"command": letter.lower()}), at=at)
        yield CallPart(str(at), failed=letter.isupper(), at=at)


def repeats(letters, since=0):
    return latest_repeats(reversed(list(history(letters))), since)


@pytest.mark.parametrize(
    ("letters", "is_loop"),
    [
        ("T" * 10, True),
        ("T" * 9, False),
        ("p" * 30, False),  # polling that succeeds
        ("eT" * 30, False),  # a test after each edit
        ("AB" * 30, False),
        ("T" * 30 + "t", False),
    ],
)
def test_a_loop_is_ten_identical_failures_in_a_row(letters, is_loop):
    assert repeats(letters).is_loop == is_loop


@given(st.text("ABab"))
def test_the_count_is_that_of_the_last_run_of_one_failing_call(letters):
    expected = len(letters) - len(letters.rstrip(letters[-1:])) if letters[-1:].isupper() else 0
    assert len(repeats(letters)) == expected


def test_calls_before_the_turn_or_before_a_change_do_not_count():
    assert len(repeats("T" * 30, since=25)) == 5
    assert len(repeats("T" * 30).after(26.5)) == 3


def test_a_call_that_is_still_running_ends_no_loop():
    running = CallPart("new", "Bash", digest_of("other"), at=99)
    assert len(latest_repeats([running, *reversed(list(history("T" * 12)))], 0)) == 12


def test_codex_counts_a_command_once_and_a_rejected_call_too():
    def count(*payloads):
        lines = (Payload(payload=each) for each in reversed(payloads * 3))
        parts = (p for line in lines for p in codex_transcripts.ToolCalls().read(line).calls)
        return len(latest_repeats(parts, 0))

    call = {"type": "function_call", "call_id": "c", "name": "exec_command", "arguments": "{}"}
    item = {"type": "CommandExecution", "id": "c", "command": ["ls"], "status": "failed"}
    output = {"type": "function_call_output", "call_id": "c", "output": "Chunk ID: 1"}
    assert count(call, {"type": "item_completed", "item": item}, output) == 3
    assert count(call, output | {"output": "unsupported call: nosuch"}) == 3
    assert count(call, output) == 0
