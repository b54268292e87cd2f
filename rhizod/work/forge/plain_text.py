"""Plain text on its way to a forge, which must not act on it, or from one."""

import re

from rhizod.base.invisible import INVISIBLE

_ESCAPE_SEQUENCE = re.compile(
    r"\x1b(?:\[[0-?]{0,99}[ -/]{0,9}[@-~]|\][^\x07\x1b\n]*+|[ -/]{0,9}[0-~])"
)
_LINE_END = re.compile(r"\r\n?|[\x85\u2028\u2029]")
_START_OF_REFERENCE = re.compile(
    r"(?<![a-z0-9])@(?=[a-z0-9])"
    r"|(?:#|(?<![a-z0-9])GH-)(?=\d++(?![a-z]))"
    r"|\[(?=(?:skip ci|ci skip|no ci|skip actions|actions skip)\])"
    r"|(?:://[^\s/]{1,260}+|github\.com)(?:/[^\s/]{1,100}+){2}/(?:issues|pull|discussions)/(?=\d)",
    re.ASCII | re.IGNORECASE,
)


def cleaned(text: str) -> str:
    """Return `text` without escape sequences or invisible characters, and with Unix line ends."""
    text = _LINE_END.sub("\n", text.encode(errors="replace").decode())
    return INVISIBLE.sub("", _ESCAPE_SEQUENCE.sub("", text))


def line(text: str, longest: int = 200) -> str:
    """Return `text` as one printable line of at most `longest` characters."""
    text = " ".join(cleaned(text).split())
    return text if len(text) <= longest else text[: longest - 1] + "…"


def inert(text: str) -> str:
    """Return `text` so that, as a title or commit message, it mentions no person and no issue.

    A space goes into each reference, as in `@ alice` and `Fixes # 12`, and into `[skip ci]`.
    Backticks protect nothing in a commit message, and an invisible character is copied unnoticed.
    """
    return _START_OF_REFERENCE.sub(r"\g<0> ", cleaned(text))
