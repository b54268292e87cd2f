"""Whoever waits for setup, a gate or a harness sees which step runs, and its latest output."""

import re

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from rhizoctl.cli import progress
from rhizod.work.workspace import missing_programs
from rhizod.work.workspace.transcript import Transcript
from tests.harness.adapters.support import Window
from tests.support.host import until
from tests.support.progress import INCLUDED, SECRET, Screen, SlowCommand, read_until
from tests.work.landing.support import Shop


def shop_with(rhizo, **settings):
    shop = Shop(rhizo, INCLUDED, **settings)
    shop.write({".env": f"TOKEN={SECRET}\n"})
    return shop


def test_land_check_shows_setup_and_then_the_gate_in_a_pipe(rhizo):
    setup, gate = SlowCommand(rhizo, "installing"), SlowCommand(rhizo, "testing")
    shop = shop_with(rhizo, worktree_setup=setup.command, gate_command=gate.command)
    check = rhizo.start("land", "check", cwd=shop.path)
    said = read_until(check.stderr, rf"(?m)^Running setup \(.*s\) \| {setup.shown}\n")
    setup.release()
    said += read_until(check.stderr, rf"(?m)^Running the gate \(.*s\) \| {gate.shown}\n")
    gate.release()
    assert re.fullmatch(r"PASSED .*\n", check.finish().out)
    assert SECRET not in said and "\x1b" not in said and "\r" not in said


def test_land_redraws_one_line_on_a_terminal_and_erases_it(rhizo):
    gate = SlowCommand(rhizo, "testing")
    ann = shop_with(rhizo, gate_command=gate.command).author("ann")
    ann.commit({"a": "ann\n"})
    with Screen(rhizo, "land", "--json", "--agent-name", "ann", cwd=ann.path) as screen:
        line = rf"Running the gate for ann \(\w+\) \| {gate.shown}"
        screen.await_text(rf"{line}\r\x1b\[J{line}")
        gate.release()
        assert screen.finish().json["state"] == "landed"
    assert not any("Running the gate for" in each for each in screen.lines)


def test_task_complete_shows_its_gate(rhizo):
    gate = SlowCommand(rhizo, "testing")
    shop = shop_with(rhizo, gate_command=gate.command)
    rhizo("task", "create", "t", "--title", "T", cwd=shop.path)
    complete = rhizo.start("task", "complete", "t", cwd=shop.path)
    read_until(complete.stderr, rf"Running the gate \(.*s\) \| {gate.shown}\n")
    gate.release()
    assert "Running" not in complete.finish().out


def test_neither_a_session_nor_a_reader_of_json_is_sent_progress(rhizo):
    gate = SlowCommand(rhizo, "testing")
    ann = shop_with(rhizo, gate_command=gate.command).author("ann")
    Window(rhizo, name="coder", cwd=ann.path).start()
    rows = ann.call("harness.sessions")
    session_key = next(row["session"] for row in rows if row["agent"] == "coder")
    session = ("--session-id", session_key)
    ann.submit({"a": "ann\n"})
    gate.await_start()  # or a check could take the gate's lock first
    quiet = [rhizo.start("land", "check", *how, cwd=ann.path) for how in (["--json"], session)]
    for each in quiet:
        read_until(each.stderr, "Waiting for the gate that is running.\n")
    # Every client is updated at once, so this one's line shows that theirs were due.
    read_until(rhizo.start("land", "check", cwd=ann.path).stderr, "Running the gate for ann")
    gate.release()
    assert not any("Running the gate for ann" in each.finish().err for each in quiet)


def test_a_pipe_gets_a_line_for_each_step_and_then_one_now_and_again(capfd):
    display = progress.PlainLines()
    for step_id, seconds in [(1, 1), (1, 2), (1, 30), (1, 31), (1, 32), (2, 0), (1, 65)]:
        display.show([{"id": step_id, "text": f"Step {step_id}", "seconds": seconds, "output": ""}])
    said = capfd.readouterr().err.splitlines()
    assert said == ["Step 1 (1s)", "Step 1 (31s)", "Step 2 (0s)", "Step 1 (1m 05s)"]


def test_a_pipe_gets_the_first_output_of_a_step_that_began_silently(capfd):
    display = progress.PlainLines()
    for seconds, output in enumerate(["", "", "one", "two"]):
        display.show([{"id": 1, "text": "Step", "seconds": seconds, "output": output}])
    assert capfd.readouterr().err.splitlines() == ["Step (0s)", "Step (2s) | one"]


def test_a_claim_is_renewed_while_the_claimants_worktree_is_set_up(rhizo):
    setup = SlowCommand(rhizo, "installing")
    shop = shop_with(rhizo, worktree_setup=setup.command)
    ann = shop.author("ann")
    shop.commit({"a": "moved on\n"})
    shop.host("task", "create", "t", "--title", "T", cwd=shop.path)
    claim = rhizo.start("task", "claim", "t", "--lease", "12", "--agent-name", "ann", cwd=ann.path)
    setup.await_start()

    def expiry():
        return ann.call("task.get", id="t")["lease"]["expires_at"]

    first = expiry()
    until(lambda: expiry() != first, "a renewal")
    setup.release()
    claim.finish()


def latest_line(secrets, *pieces):
    async def run():
        transcript = Transcript()
        transcript.hide(secrets)
        for piece in pieces:
            await transcript.write(piece.encode())
        return transcript.latest_line()

    return trio.run(run)


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("", ""),
        ("one\ntwo\n\n \n", "two"),
        ("one\r\ntwo\r\n", "two"),
        ("one\ntests/a.py ...", "tests/a.py ..."),
        ("10%\r20%\r\x1b[K", "20%"),
        ("\x1b]0;title\x07\x1b[1;32mok\x1b[0m\tdone\x08\n", "ok done"),
        ("one\n\x1b[3", "one"),
        ("x" * 5000, "x" * 300),
    ],
)
def test_the_latest_line_is_plain_text(output, shown):
    assert latest_line([], output) == shown


@given(st.sampled_from(["", "\x1b[1m", "\x00"]), st.integers(0, 13), st.integers(0, 310), st.data())
def test_no_part_of_a_secret_is_shown_however_it_arrives(code, inside, indent, data):
    secret = "QZ7WJ-KXV9#YQ"
    output = f"{'.' * indent}{secret[:inside]}{code}{secret[inside:]} used\n"
    so_far = output[: data.draw(st.integers(indent, len(output)))]
    assert not set(latest_line([secret], so_far)) & set(secret)


@pytest.mark.parametrize(
    ("output", "name"),
    [
        ("/bin/sh: 1: pytest: not found", "pytest"),
        ("sh: pytest: command not found\n", "pytest"),
        ("./check: line 3: g++: command not found\r\n", "g++"),
        ("zsh:1: command not found: uv", "uv"),
        ("/usr/bin/env: \u2018node\u2019: No such file or directory", "node"),
        ("> jest\nsh: 1: jest: not found\nnpm error code 127", "jest"),
        ("/bin/sh: 1: .venv/bin/python3.12: not found", ".venv/bin/python3.12"),
        ("3 tests failed", None),
    ],
)
def test_the_missing_program_is_read_from_the_shells_complaint(output, name):
    assert missing_programs.name_in(output) == name


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"gate_command": "true && nowhere -q"}, "`nowhere` is not on the gate's PATH. If the"),
        ({"gate_command": ".venv/bin/pytest"}, "`.venv/bin/pytest` does not exist where the gate"),
        ({"gate_command": "exit 127"}, "A program that it runs is not on the gate's PATH"),
        ({"gate_command": "true", "worktree_setup": "nowhere"}, "`nowhere` is not on setup's PATH"),
    ],
)
def test_a_missing_program_is_named_with_the_fix(rhizo, settings, advice):
    assert advice in rhizo("land", "check", cwd=Shop(rhizo, **settings).path, code=1).out
