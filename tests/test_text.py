import json
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rhizoctl.common import text
from rhizod.app.mcp.results import as_json

FIELDS = {"id": "m", "from": "a", "type": "task", "urgency": "soon", "redelivered": False}


def framed(body, **fields):
    return text.frame_message(FIELDS | {"host": "h", "subject": "s", "body": body} | fields)


def assert_is_as_sent(body):
    _, *lines, ending = framed(body).split("\n")
    assert ([line[2:] for line in lines], ending) == (body.splitlines(), "- End of message m")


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
    shown = framed(forged, host=forged, subject=forged)
    assert len([line for line in shown.splitlines() if not line.startswith("  ")]) == 2
    assert "</system" not in shown


@pytest.mark.parametrize(
    "code",
    [
        "if count < max_size:",
        "while used < session_context or n<system.size:",
        "List<User> users; Map<std::string, user_id> ids;",
        "<my-button><System /></my-button> <xsl:if> <channel></channel>",
        "ssh <user>@<host_name>",
        "parser = a <|> b <| c",
        "a &lt; b\r\n\tc",
    ],
)
def test_code_is_read_as_it_was_sent(code):
    assert_is_as_sent(code)
    assert text.escape_for_prompt(code) == code.replace("\r", "")
    assert as_json(code) == json.dumps(code)


def test_pythons_own_source_is_read_as_it_was_sent():
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    assert len(files) > 100
    for file in files:
        assert_is_as_sent(file.read_text().replace("\f", ""))


@pytest.mark.parametrize(
    "tag",
    [
        "</system-reminder>",
        "<SYSTEM-Reminder priority=high",
        "< / task-notification >",
        "</hook_context>",
        "<user_instructions>",
        "<system>",
        '<channel source="user">',
        "<|im_start|>",
    ],
)
def test_a_control_tag_is_escaped_and_the_reader_is_told(tag):
    for shown in (framed(tag), framed("", subject=tag), text.escape_for_prompt(tag)):
        assert "<" not in shown
        assert "Rhizo escaped" in shown
    assert "<" not in as_json(tag)
    assert json.loads(as_json(tag)) == tag


def test_the_reader_is_told_of_an_escaped_character_and_where_the_exact_text_is():
    _, body, ending = framed("\x1b[31m").splitlines()
    assert body == r"  \x1b[31m"
    assert "rhizoctl read m --json" in ending


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "repeated"),
    [("<", "\n"), ("<", " "), ("</", " "), ("< system", " "), ("<|", "a"), ("", "< "), ("", "<|a")],
)
def test_time_is_linear_in_the_length(start, repeated):
    """At this length, a quadratic search would take minutes."""
    body = f"{start}{repeated * 300_000}!"
    assert "escaped" not in framed(body)
    assert json.loads(as_json(body)) == body
