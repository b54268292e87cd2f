"""Lengths of time as people write them, on the command line and in settings."""

import re

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
EXAMPLES = "90, 90s, 10m, 2h or 1d"

_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12}"
_PART = rf"({_NUMBER}) ?([smhdw]) ?"


def parse(text: str) -> float | None:
    """Return the seconds in `90`, `10m` or `1h30m`, or None if `text` is not a duration."""
    text = text.strip().lower()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", text):
        return None
    return round(sum(float(count) * UNITS[unit] for count, unit in re.findall(_PART, text)), 6)
