"""Rhizo's advice, rendered for a reader that has only the tools."""

import ast
import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rhizod
from rhizod.app.control.lifetime import load_features
from rhizod.app.mcp import commands, tools
from rhizod.app.setup import components
from rhizod.core.agents.wording import Wording
from tests.app.mcp.support import calls_in

CONFINED = Wording(uses_tools=True, is_confined=True)


@pytest.fixture(scope="module", autouse=True)
def _methods():
    load_features()


@pytest.mark.parametrize(
    ("command", "tool", "arguments"),
    [
        ("land --task a", "land", {"task": "a"}),
        ("land", "land", {"action": "submit"}),
        ("land reject x --body TEXT", "land", {"action": "reject", "id": "x", "body": "TEXT"}),
        ("task progress 7 TEXT", "task", {"action": "progress", "id": "7", "progress": "TEXT"}),
        ("task get a --result", "task", {"action": "get", "id": "a"}),
        ("task get a --plan", "task", {"action": "plan", "id": "a"}),
        ("read m --offset 12", "inbox", {"action": "read", "id": "m", "offset": 12}),
        ("remind ack r", "agent", {"action": "ack", "id": "r"}),
        ("floor yield room", "floor", {"action": "yield", "room": "room"}),
    ],
)
def test_a_command_becomes_a_call_that_its_tool_accepts(command, tool, arguments):
    assert Wording()(text := f"Run `rhizoctl {command}`.") == text
    assert CONFINED(text).startswith("Call Rhizo's")
    assert calls_in(CONFINED(text)) == [(tool, arguments)]
    tools.find(tool).choose(arguments)


def test_a_command_that_no_tool_may_do_is_left_to_the_user():
    assert CONFINED("Run `rhizoctl doctor`.") == "Ask your user to run `rhizoctl doctor`."
    for command in ("land revert x", "files accept x", "open bob"):
        assert CONFINED(f"`rhizoctl {command}` does.").endswith("only your user can run) does.")
    assert CONFINED("Use `get`, or `rhizoctl blackboard snapshot`.") == "Use `get`."


@given(st.lists(st.sampled_from(["`rhizoctl land`", "run ", '"', "\\", "\n", "`", " or "])))
def test_quoted_words_are_never_changed(pieces):
    quotation = json.dumps("".join(pieces))
    said = CONFINED(f"It said {quotation} See `rhizoctl task list`.")
    assert said == f"It said {quotation} See Rhizo's `task` tool with " + '{"action": "list"}.'


def _texts_in(file):
    """A module's strings, other than docstrings, with `x` for each interpolated value."""
    nodes = list(ast.walk(ast.parse(file.read_text())))
    skipped = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    skipped |= {id(v) for node in nodes if isinstance(node, ast.JoinedStr) for v in node.values}
    for node in (each for each in nodes if id(each) not in skipped):
        if isinstance(node, ast.JoinedStr):
            yield "".join(v.value if isinstance(v, ast.Constant) else "x" for v in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def test_all_advice_of_the_bus_and_the_board_can_be_rendered():
    root = Path(rhizod.__file__).parent
    folders = ("bus", "work/tasks", "work/dispatch", "harness/sessions/delivery")
    files = (f for folder in folders for f in (root / folder).rglob("*.py"))
    texts = [t for f in files if "rhizoctl " in f.read_text() for t in _texts_in(f)]
    advice = [text for text in texts if "rhizoctl " in text]
    assert len(advice) > 40
    for text in advice:
        said = CONFINED(text)
        for_the_user = said.count("your user to run `rhizoctl") + said.count("only your user can")
        assert said.count("rhizoctl ") == for_the_user, said


@pytest.mark.parametrize("name", ["SKILL.md", "guide.md"])
def test_the_guides_name_steps_that_the_default_tools_have(name):
    text = (Path(components.__file__).with_name("texts") / name).read_text()
    assert "`rhizoctl " not in text
    assert "Where review is on" in text and "only what git cannot merge" in text
    for step in re.findall(r"`((?:task|land|send|reply|lock|unlock|announce) [^`]*)`", text):
        ((tool, _),) = calls_in(commands.describe(step, is_confined=True))
        assert tool in tools.CORE


def test_each_action_that_a_confined_agent_may_use_was_chosen_for_that():
    """A new action must be marked `leaves_sandbox`, or be added here."""
    allowed = {
        tool.name: " ".join(name for name, each in tool.actions.items() if not each.leaves_sandbox)
        for tool in tools.TOOLS
    }
    assert allowed == {
        "list_sessions": "list",
        "set_session_name": "",
        "send": "send request broadcast scatter",
        "reply": "reply ack",
        "inbox": "take wait read trace",
        "announce": "announce",
        "agent": "status who sweep remind reminders ack dismiss",
        "lock": "acquire release renew check list",
        "queue": "add claim ack nack renew list show retry",
        "task": "list create import next claim progress complete yield get plan edit cancel "
        "reopen wait report",
        "land": "submit list diff log check setup approve reject cancel overlaps",
        "blackboard": "snapshot get set append delete",
        "floor": "request yield status",
        "run": "check cancel clear",
        "ballot": "status open cast tally",
        "leader": "status acquire renew resign",
        "workflow": "status define next resolve fail",
        "subscribe": "subscribe unsubscribe list",
        "publish": "publish",
        "history": "search read",
        "files": "list send cancel",
    }
