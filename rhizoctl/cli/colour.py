"""Colour for a terminal.

Control characters in the text are escaped first, so the only escape sequences in the output are
ours.
"""

import os

from rhizoctl.common.text import printable

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_WORDS = {
    "green": "active listening connected completed landed delivered settled ok",
    "cyan": "working starting busy in_progress claimed running ready offered in_review "
    "landing checking",
    "yellow": "waiting limited orphaned detached disconnected paused blocked queued "
    "stalled held warning lapsed requeued gap",
    "red": "deaf dead died failed step_failed conflict failure expired rejected revoked cancelled",
    "dim": "stale offline no_listener pending",
}
_TONES = {word: tone for tone, words in _WORDS.items() for word in words.split()}

Span = str | tuple[str, str]
"""A piece of a line: plain text, or text and its tone (a style name)."""


def tone_of(state: str) -> str:
    """Return the style name for a state, such as "red" for "failed", or "" if it has none.

    A state has the same style wherever it is shown. Rich accepts the same names.
    """
    return _TONES.get(state.lower().partition(" ")[0], "")


def is_wanted() -> bool:
    return os.isatty(1) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


class StyledText(str):
    """A plain string that also has a `coloured` form. String operations return plain strings."""

    coloured: str

    def __new__(cls, *spans: Span) -> "StyledText":
        pairs = [(each, "") if isinstance(each, str) else each for each in spans]
        safe = [(printable(text), _CODES.get(tone)) for text, tone in pairs]
        self = super().__new__(cls, "".join(text for text, _ in safe))
        self.coloured = "".join(f"\x1b[{c}m{text}\x1b[0m" if c else text for text, c in safe)
        return self

    @classmethod
    def of_lines(cls, lines: list[list[Span]]) -> "StyledText":
        return cls(*[span for line in lines for span in ("\n", *line)][1:])
