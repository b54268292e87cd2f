"""The part of a job's log that is worth reading."""

from hypothesis import given
from hypothesis import strategies as st

from rhizod.work.forge._github.logs import LONGEST, useful_end

FAILED = "##[error]Process completed with exit code 1."
CLEAN_UP = ("Post job cleanup.", "##[error]Cache not saved", "Cleaning up orphan processes")


def end_of(*lines):
    return useful_end("\ufeff" + "".join(f"2027-01-01T10:00:00.1234567Z {e}\r\n" for e in lines))


def test_it_ends_at_the_step_that_failed():
    assert end_of(
        *("##[group]Run make", "##[endgroup]", "10%\r50%\r100%", "\x1b[1;31mFAIL\x1b[0m a\u202e"),
        *("\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x07", f"token ghp_{'a1' * 18}", FAILED),
        *("##[group]Run upload", "##[error]No report was found", *CLEAN_UP),
    ) == (
        "Run make\n100%\nFAIL a\nlink\ntoken [REDACTED:github-token]\n"
        "Error: Process completed with exit code 1."
    )


def test_an_actions_own_error_keeps_its_lines():
    lines = ("start", "##[error]Bad input:", "  no such file", "##[group]Run upload", "sent")
    assert end_of(*lines, *CLEAN_UP) == "start\nError: Bad input:\n  no such file"


def test_the_clean_up_is_left_out_unless_only_it_failed():
    assert end_of("waiting", CLEAN_UP[0], "saved", CLEAN_UP[-1]) == "waiting"
    assert end_of("built", *CLEAN_UP) == "built\nPost job cleanup.\nError: Cache not saved"


def test_a_long_log_is_cut_between_lines_unless_they_are_long():
    text = end_of(*(f"line {n}" for n in range(2000)), FAILED)
    assert text.startswith("line ")
    assert LONGEST - 20 < len(text) <= LONGEST
    assert len(end_of("x" * 10_000, FAILED)) == LONGEST


PIECES = ["\x1b", "[", "]", "0m", "\r", "\n", "\0", "\x9b", "\u200b", "x" * 900, FAILED, *CLEAN_UP]


@given(st.lists(st.sampled_from(PIECES)))
def test_any_log_gives_bounded_plain_text(pieces):
    text = end_of("".join(pieces))
    assert len(text) <= LONGEST
    assert not set(text) & set("\x1b\r\0\x9b\ufeff\u200b")
