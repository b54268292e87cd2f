"""The Stop hook that the original Rhizo left in a harness's settings."""

import json

import pytest


@pytest.mark.parametrize(
    "line",
    [
        "rhizo hook stop",
        "rhizo hook stop --agent worker-1",
        "rhizo hook codex-stop",
        "rhizo hook codex-stop --agent=worker-1 --unknown --timeout soon",
    ],
)
def test_it_lets_the_turn_end_and_says_how_to_replace_it(own, line):
    ran = own.spawn(*line.split()).finish(stdin=b'{"hook_event_name": "Stop"}')
    (notice,) = ran.err.splitlines()
    assert ran.json == {} and "`rhizoctl setup`" in notice
    assert not own.log


def test_it_does_not_wait_for_a_stdin_that_stays_open(own):
    assert own.spawn("rhizo", "hook", "stop").wait(30) == 0


def test_it_takes_more_input_than_a_pipe_holds(own):
    assert own.shell("set -o pipefail; head -c 200000 /dev/zero | rhizo hook stop").json == {}


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-"])
def test_a_closed_stream_is_no_failure(own, closed):
    assert own.shell(f"rhizo hook stop {closed}; echo code $?").text.endswith("code 0")


@pytest.mark.parametrize(
    ("flag", "name"), [("--codex", ".codex/hooks.json"), ("--claude", ".claude/settings.json")]
)
def test_the_advice_for_a_projects_own_settings_replaces_it(own, flag, name):
    original = {"type": "command", "command": "rhizo hook stop", "rhizo_managed": True}
    (file := own.cwd / name).parent.mkdir()
    file.write_text(json.dumps({"hooks": {"Stop": [{"hooks": [original]}]}}))
    own("hook", "install", flag, "--local")
    assert "hook stop" not in file.read_text()
