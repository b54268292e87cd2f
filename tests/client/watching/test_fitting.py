"""How `now` and `top` share out a screen, with no daemon."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from rhizoctl.cli import now_screen, overview
from rhizoctl.cli.colour import StyledText
from rhizoctl.top.layout import Claim, heights

AT = "2020-01-01T00:00:00Z"


def need(kind, text, item_id="0a1b2c3d"):
    where = {"agent": "ann", "project": "shop", "since": AT}
    return where | {"id": item_id, "kind": kind, "text": text, "answerable": True}


def agent(number):
    return {
        "agent": f"worker-{number}@gpu-box",
        "project": "shop",
        "condition": "working",
        "until": None,
        "branch": "rhizo/a-long-branch-name/" * 3,
        "task": "implement-the-refund-endpoint-and-its-webhook",
        "task_since": AT,
        "tool": {"name": "Bash", "since": AT},
        "unread": 0,
        "tokens": 1_234_567,
        "last": "",
    }


def seen(needs, agents=0):
    landed = {"commit": "f" * 40, "agent": "ann", "project": "shop", "at": AT, "flaky": False}
    return {
        "needs_you": needs,
        "agents": list(map(agent, range(agents))),
        "stages": {"completed": 10, "ready": 1},
        "landed": [landed | {"task": "tax", "subject": "消費税を追加する" * 9}] * 10,
        "landed_in_last_day": {"shop": 30},
        "merge_queues": [],
        "failed": [],
    }


def screen(result, width=80, height=24):
    return StyledText.of_lines(now_screen.fitted(result, width, height))


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(["", "Ship?", "line\n" * 40, "x" * 2000, "返金 " * 90]), max_size=60),
    st.integers(0, 40),
    st.integers(80, 130),
    st.integers(14, 50),
)
def test_now_fits_and_no_amount_of_mail_hides_the_rest(mail, agents, width, height):
    needs = [*(need("mail", text) for text in mail), need("review", "Look at this")]
    shown = screen(seen(needs, agents), width, height)
    lines = shown.split("\n")
    assert len(lines) < height
    assert max(map(cell_len, lines)) <= width
    for words in (f"Needs you ({len(needs)})", "Look at this", "30 in the last day", "10/11 done"):
        assert words in shown
    assert not agents or all(words in shown for words in ("worker-0@gpu-box", "1.2M", "in Bash"))


@pytest.mark.parametrize("agents", [0, 12, 16])
@pytest.mark.parametrize("length", [1, 10, 100])
def test_a_permission_has_its_id_only_where_it_is_shown_whole(agents, length):
    result = seen([need("permission", "echo\n" * (length - 1) + "rm -rf build")], agents)
    shown = screen(result)
    assert "0a1b2c3d" not in shown or shown.count("│") == length
    assert ("0a1b2c3d" in shown) or "now --all" in shown
    assert (agents, length) != (0, 10) or "0a1b2c3d --allow" in shown
    for detail in (now_screen.USUAL, now_screen.EVERYTHING):
        assert "rm -rf" in StyledText.of_lines(now_screen.Screen(result, None, detail).lines())


def test_one_endless_line_is_cut_in_a_pipe_too():
    lines = now_screen.Screen(seen([need("mail", "x" * 2000)]), None, now_screen.USUAL).lines()
    assert StyledText.of_lines(lines).count("│") == 5


def test_counts_are_rounded():
    counts = (0, 999, 1000, 9949, 9960, 999_499, 999_600, 1_234_567, 2 * 10**9)
    shown = "0 999 1.0k 9.9k 10k 999k 1.0M 1.2M 2.0B"
    assert " ".join(map(overview.rounded, counts)) == shown


claims = st.builds(Claim, st.integers(1, 60), st.integers(0, 8), st.booleans(), st.booleans())


@given(st.lists(claims, min_size=1, max_size=8), st.integers(8, 60))
def test_panels_fill_the_screen_but_get_no_more_than_they_have_to_show(claims, room):
    found, wanted = heights(claims, room), [1 + c.has_headings + c.rows for c in claims]
    assert all(1 <= height <= most for height, most in zip(found, wanted, strict=True))
    assert min(sum(wanted), room - 1) <= sum(found) <= room
