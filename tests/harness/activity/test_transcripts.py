"""The readers against anything that a file could hold."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rhizoctl.common.activity_text import describe
from rhizod.harness.activity import digest, transcript
from rhizod.harness.activity.collectors import Tail
from rhizod.harness.activity.items import Item
from rhizod.harness.adapters import claude, codex
from tests.harness.activity.support import LOGS, SHELL_TOOL, ClaudeLog, CodexLog

FORMATS = {"claude": claude.Transcripts(), "codex": codex.Transcripts()}
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("type"), inner),
    max_leaves=3,
)


def shown(items):
    return [(item.kind, item.text) for item in items]


def read_both_ways(path, harness):
    with transcript.opened(path, FORMATS[harness]) as log:
        lines = list(log.forward())
        assert lines == list(log.backward(log.size))[::-1]
        return shown(item for line in lines for item in log.items(line))


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


@pytest.mark.slow
@pytest.mark.parametrize("harness", LOGS)
@given(data=st.data())
def test_no_damage_to_a_record_lets_a_hidden_word_out(harness, data):
    with tempfile.TemporaryDirectory() as folder:
        path = LOGS[harness](Path(folder)).turn("Said.").noise().path
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        places = [p for line in lines for p in places_in(line) if p[1] != "isSidechain"]
        for index in data.draw(st.lists(st.integers(0, len(places) - 1), max_size=12)):
            holder, key = places[index]
            holder[key] = data.draw(JUNK)
        path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
        assert "HIDDEN" not in json.dumps(read_both_ways(path, harness))


@given(st.lists(st.binary(max_size=30) | st.sampled_from([b"\n", b"\r\n", b"[" * 5000, b"{}"])))
def test_any_bytes_read_the_same_from_both_ends(pieces):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(b"".join(pieces))
        assert {kind for kind, _ in read_both_ways(Path(file.name), "claude")} <= {"gap"}


@pytest.mark.parametrize("harness", LOGS)
@settings(max_examples=40)
@given(cuts=st.lists(st.integers(0, 3000)))
def test_a_tail_gives_each_item_once_however_the_writes_fall(harness, cuts):
    with tempfile.TemporaryDirectory() as folder:
        whole = LOGS[harness](Path(folder)).turn("One é.").noise().turn("Two.").path.read_bytes()
        tail, items = Tail(Path(folder, "growing"), FORMATS[harness]), []
        ends = [*sorted(cuts), len(whole)]
        with tail.path.open("ab", buffering=0) as file:
            for start, end in zip([0, *ends], ends, strict=False):
                file.write(whole[start:end])
                items += tail.read()
    tool, end = ("tool", SHELL_TOOL[harness]), ("turn", "ended")
    assert shown(items) == [tool, ("text", "One é."), end, tool, ("text", "Two."), end]


def test_a_tail_marks_a_rewritten_file_and_replays_none_of_it(tmp_path):
    log = ClaudeLog(tmp_path)
    tail = Tail(log.path, FORMATS["claude"])
    log.say("One.")
    assert shown(tail.read()) == [("text", "One.")]
    log.path.unlink()
    log.turn("Old.").turn("Older.")
    assert shown(tail.read()) == [("gap", "the transcript was rewritten")]
    log.say("Two.")
    assert shown(tail.read()) == [("text", "Two.")]


def test_a_file_as_an_editor_saves_it_reads_the_same(tmp_path):
    path = ClaudeLog(tmp_path).say("One.").turn("Two.").path
    clean, lines = read_both_ways(path, "claude"), path.read_bytes().splitlines()[1:]
    path.write_bytes(b"\xef\xbb\xbf" + b"\r\n\r\n".join(lines))
    assert read_both_ways(path, "claude") == clean


def test_an_older_codex_transcript_is_read_too(tmp_path):
    log = CodexLog(tmp_path)
    lines = [
        log.line("event_msg", type="user_message", message="HIDDEN"),
        log.line("response_item", type="function_call", name="exec_command", arguments="HIDDEN"),
        log.line("response_item", type="function_call", namespace="mcp__rhizo", name="send"),
        log.line("event_msg", type="agent_message", message="Over."),
    ]
    log.write(*({key: line[key] for key in line if key != "ordinal"} for line in lines))
    assert read_both_ways(log.path, "codex") == [("tool", "exec_command"), ("text", "Over.")]


def test_a_line_that_is_too_long_is_a_gap(tmp_path):
    log = ClaudeLog(tmp_path).say("x" * transcript.LONGEST_LINE).say("After.")
    expected = [("gap", "a record was too large"), ("text", "After.")]
    assert read_both_ways(log.path, "claude") == expected


ITEMS = st.builds(
    lambda kind, text, times: Item(kind=kind, text=text * times),
    st.sampled_from(["text", "tool", "turn"]),
    st.text("a\n\r\x1b\x85\u2028<[-的 ", min_size=1, max_size=8) | st.just("<system-reminder>"),
    st.sampled_from([1, 30, 800]),
)


@given(st.lists(st.lists(ITEMS, min_size=1, max_size=12), max_size=5), st.integers(0, 4000))
def test_a_digest_fits_its_room_and_only_our_lines_touch_the_margin(feeds, room):
    text, told = digest.write([("api", items) for items in feeds], room)
    assert len(text.encode()) <= room
    assert told >= min(len(feeds), room // 1000)
    assert "<system-reminder" not in text
    at_margin = [line for line in text.splitlines() if not line.startswith("  ")]
    assert at_margin[1:-1] == ["- From api:"] * told


def test_text_cannot_pass_for_an_item():
    forged = describe({"kind": "text", "text": "Hello\n[turn] ended\x1b[2J"})
    assert forged == "[text] Hello\n  [turn] ended\\x1b[2J"
