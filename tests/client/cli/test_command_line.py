import json
import re
from pathlib import Path

import pytest

from rhizoctl.common import __version__
from tests.reference import every_command
from tests.support.terminal import Terminal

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
    first_screen = own.spawn("rhizo", "--help").finish().out
    assert len(first_screen.splitlines()) <= 45 and "rhizoctl help --all" in first_screen
    everything = " ".join(own("help", "--all").out.split())
    listed = own("help", "--all", "--json").json
    assert sorted(each["command"] for each in listed) == [c for c in COMMANDS if " " not in c]
    assert all(f"{each['command']} {each['summary']}" in everything for each in listed)
    assert own("help", "task", "create").out == own("task", "create", "--help").out
    assert "Example:\n    rhizoctl send --to" in own("send", "-h").out
    assert own.spawn("rhizo", "-v").finish().text == f"rhizoctl {__version__}"
    assert own("task", "list", "--version").text == f"rhizoctl {__version__}"
    assert not own.log


@pytest.mark.parametrize(
    ("words", "suggestion"),
    [
        (["sned"], "'send'"),
        (["ls"], "'who'"),
        (["register"], "'open'"),
        (["unregister"], "'close'"),
        (["inbox", "--no-drain"], "No such option"),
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
    error = json.loads(rhizo(*words, "--json", code=2).err)["error"]
    assert suggestion in f"{error['message']} {error['hint']}"


def test_status_with_an_agents_name_says_what_it_did(rhizo):
    rhizo.agent("bob")
    assert "rhizoctl who" in rhizo("status", "bob").err
    assert not rhizo("status", "testing").err


def test_config_init_offers_a_team_on_the_repositorys_branch(rhizo):
    rhizo.shell("git init -q --initial-branch=trunk")
    file = Path(rhizo("config", "init").text)
    file.write_text(re.sub(r"^# (?=(gate|land|team)\.\w+ =)", "", file.read_text(), flags=re.M))
    rhizo("config", "trust")
    shown = [rhizo("config", "get", key).text for key in ("gate.command", "land.branch")]
    assert shown == ["make test", "trunk"]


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


def test_the_team_demo_takes_three_tasks_to_main(own):
    played = Terminal(own)("rhizoctl demo --team").out
    outcomes = re.findall(r"land_\w+ +(?:api|web) +(\w+)", played)
    assert outcomes == ["failed", "landed", "conflict", "landed", "landed"]
    assert "Needs you (1)" in played and not list(own.cwd.iterdir())


def test_the_demo_plays_and_cleans_up(own):
    scratch = own.folder / "tmp"
    scratch.mkdir()
    played = Terminal(own)(f"TMPDIR={scratch} rhizoctl demo").out
    assert "Yes, all 42." in played
    assert "On attempt 1, frontend died" in played
    assert (list(scratch.iterdir()), own.log) == ([], "")
