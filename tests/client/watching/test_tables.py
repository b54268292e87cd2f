import os
import re
import sys
import termios

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from rhizoctl.cli import output, tables
from rhizoctl.cli.colour import StyledText

HEADINGS = ("ID", "STATE", "TEXT")
ROWS = [["msg_5c0f3a91d27be468", "busy", "返金の処理を追加する and then write the tests for it"]]

words = st.text("ab-é日本😀", min_size=1, max_size=25)
cells = st.lists(words, min_size=1, max_size=6).map(" ".join)


def on_terminal(host, *args, columns=80, **env):
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    host(*args, stdout=terminal, env=env)
    try:
        return os.read(screen, 65536).decode().replace("\r\n", "\n")
    finally:
        os.close(screen), os.close(terminal)


@given(
    st.lists(st.lists(cells, min_size=3, max_size=3), min_size=1, max_size=4), st.integers(12, 120)
)
def test_a_table_fits_any_width_and_loses_nothing(rows, room):
    table = tables.lay_out(HEADINGS, rows, room)
    assert max(map(cell_len, table.splitlines())) <= room
    shown = re.sub(r"[A-Z\s]", "", table)
    assert sorted(shown) == sorted(re.sub(r"\s", "", "".join(map("".join, rows))))


def test_prose_wraps_and_ids_stay_whole():
    assert tables.lay_out(HEADINGS, ROWS, 50).splitlines() == [
        "ID                    STATE  TEXT",
        "msg_5c0f3a91d27be468  busy   返金の処理を追加する",
        "                             and then write the",
        "                             tests for it",
    ]
    assert tables.lay_out(HEADINGS, ROWS, 36).splitlines()[:2] == [
        "ID     msg_5c0f3a91d27be468",
        "STATE  busy",
    ]


def test_wide_and_combining_characters_keep_columns_straight():
    table = output.table(("A", "B"), [["日本語", "|"], ["e\u0301e\u0301", "|"], ["👩‍💻", "|"]])
    assert table.splitlines()[1:] == ["日本語  |", "e\u0301e\u0301      |", "👩‍💻      |"]


def test_colour_is_for_terminals_only_and_never_an_agents(rhizo):
    activity = "\x1b[31mred " + "word " * 30
    rhizo.agent("worker").call("agent.status", state="busy", activity=activity)
    piped = rhizo("who", env={"COLUMNS": "40"}).out
    assert ("\x1b" in piped, len(piped.splitlines())) == (False, 2)

    coloured, plain = on_terminal(rhizo, "who"), on_terminal(rhizo, "who", NO_COLOR="1")
    assert "\x1b[36mworking\x1b[0m" in coloured
    assert "\x1b[31m" not in coloured
    assert re.sub(r"\x1b\[\d+m", "", coloured) == plain
    assert max(map(len, plain.splitlines())) <= 80
    assert plain.count("word") == 30


@pytest.mark.parametrize("command", ["who", "log", "doctor"])
def test_other_commands_load_neither_textual_nor_rich(rhizo, command):
    rhizo.agent("worker")
    ran = rhizo.spawn(sys.executable, "-X", "importtime", "-m", "rhizoctl", command).finish(None)
    assert "rhizoctl.cli.tables" in ran.err
    assert not re.search(r"\| +(rich|textual)\b", ran.err)


@given(
    st.lists(st.lists(cells, min_size=3, max_size=3), min_size=1, max_size=4), st.integers(1, 120)
)
def test_a_cut_table_has_one_line_for_each_row_at_any_width(rows, room):
    lines = tables.one_line_each(HEADINGS, rows, room, cut=["TEXT"], drop=["STATE"])
    widths = [cell_len(line) for line in StyledText.of_lines(lines).split("\n")]
    assert len(widths) == len(rows) + 1
    assert max(widths) <= room


def test_columns_are_dropped_and_cut_but_an_outsize_id_stays_whole():
    rows = [
        ["a", "working", "Serve the orders"],
        ["an-id-of-unusual-length", "idle", "Add tax to it"],
    ]

    def table(room):
        lines = tables.one_line_each(HEADINGS, rows, room, cut=["TEXT"], drop=["STATE"])
        return StyledText.of_lines(lines).splitlines()

    assert table(60)[1] == "a                        working  Serve the orders"
    assert table(26) == [
        "ID          TEXT",
        "a           Serve the ord…",
        "an-id-of-unusual-length  …",
    ]
