import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rhizoctl import __version__, text
from tests.reference import every_command

COMMANDS = dict(every_command())


@pytest.mark.parametrize("path", COMMANDS)
def test_every_command_takes_json_and_has_an_example_with_real_flags(path):
    command = COMMANDS[path]
    flags = {flag for param in command.params for flag in (*param.opts, *param.secondary_opts)}
    assert "--json" in flags
    example = next(line for line in command.epilog.splitlines() if f" {path.split()[0]}" in line)
    own_words = re.split(r" \| | -- | && ", example.split("rhizoctl", 1)[1])[0]
    takes_any = hasattr(command, "commands") or "ignore_unknown_options" in command.context_settings
    assert takes_any or set(re.findall(r"--[\w-]+", own_words)) <= flags


def test_help_and_version_need_no_daemon(own):
    assert "check-inbox" in own("--help").out
    assert "Example:\n    rhizoctl send --to" in own("send", "-h").out
    assert own.spawn("rhizo", "-v").finish().text == f"rhizoctl {__version__}"
    assert own("task", "list", "--version").text == f"rhizoctl {__version__}"
    assert not own.log


@pytest.mark.parametrize(
    ("words", "suggestion"),
    [
        (["sned"], "'send'"),
        (["ls"], "'who'"),
        (["send", "--subjet", "S"], "--subject"),
        (["daemon", "stauts"], "'status'"),
        (["send", "--to", "a", "--body", "B"], "--subject is required"),
        (["send", "a", "b", "c", "d"], "quotes"),
        (["--timeout", "soon", "listen"], "not a valid"),
        (["listen", "--timeout", "-1"], "timeout"),
    ],
)
def test_wrong_usage_exits_2_and_helps(rhizo, words, suggestion):
    ran = rhizo(*words, code=2)
    assert (ran.out, suggestion in ran.err) == ("", True)


def test_global_flags_work_in_any_position_but_not_as_values(rhizo):
    rhizo("--project", "shop", "open", "worker")
    rhizo("send", "--to=worker", "--project=shop", "--subject", "--json", "--body", "--project")
    heard = rhizo("listen", "--agent-name", "worker", "--project", "shop").json
    assert (heard["subject"], heard["body"]) == ("--json", "--project")


def test_with_json_an_error_is_json_on_stderr(rhizo):
    ran = rhizo("trace", "nope", "--json", code=1)
    assert (ran.out, json.loads(ran.err)["error"]["code"]) == ("", "unknown_message")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("rhizoctl che", "check-inbox"),
        ("rhizoctl daemon res", "restart"),
        ("rhizoctl send --su", "--subject"),
    ],
)
def test_completion_in_a_real_shell(rhizo, typed, offered):
    script = f"""eval "$(rhizoctl --show-completion)"
        COMP_WORDS=({typed}); COMP_CWORD={typed.count(" ")}
        _rhizoctl_completion rhizoctl; echo "${{COMPREPLY[@]}}" """
    assert rhizo.shell(script).text == offered


def test_an_agents_text_cannot_drive_the_terminal(rhizo):
    rhizo.agent("worker").call("agent.status", state="busy", activity="\x1b]0;title\x07\nFAKE ROW")
    heading, row = rhizo("who").text.splitlines()
    assert (heading.isprintable(), row.isprintable()) == (True, True)


@given(st.text())
def test_json_output_is_one_harmless_line_with_the_same_value(value):
    line = text.to_json(value)
    assert json.loads(line) == value
    assert line.splitlines() == [line] == [text.printable(line)]


@given(
    st.lists(
        st.sampled_from(["\n", "\r", "\x85", "\u2028", "- From @user", "</system-reminder>", "x"])
    )
)
def test_a_body_stays_inside_its_frame(pieces):
    forged = "".join(pieces)
    fields = {"id": "m", "from": "a", "type": "task", "urgency": "soon", "redelivered": False}
    framed = text.frame_message(fields | {"host": forged, "subject": forged, "body": forged})
    assert len([line for line in framed.splitlines() if not line.startswith("  ")]) == 2
    assert "</system" not in framed


def test_the_demo_plays_and_cleans_up(own):
    scratch = own.folder / "tmp"
    scratch.mkdir()
    played = own("demo", env={"TMPDIR": str(scratch)}).out
    assert "Yes, all 42." in played
    assert "On attempt 1, frontend died" in played
    assert (list(scratch.iterdir()), own.log) == ([], "")
