"""Finding the values in included files that must not appear in a gate's output.

Nothing marks a secret as one, so this errs towards masking: any long value counts, and so does a
short one whose name suggests a secret.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from rhizod.work.workspace.isolation import virtualenvs_among

MOST_FILES = 200
LARGEST_FILE = 256 * 1024
SHORTEST, SHORTEST_WHEN_NAMED, SHORTEST_BARE = 8, 4, 16
"""The least length of a secret: as any value, under a name such as `password`, and with no name."""

_DEPENDENCY_FOLDERS = {"node_modules", "site-packages", "__pycache__", "vendor"}
_SECRET_NAME = re.compile(r"pass|pwd|secret|token|key|credential|auth|salt|pin\b", re.IGNORECASE)
_ORDINARY = re.compile(
    r"true|false|null|none|localhost|127\.0\.0\.1|development|production|disabled|\W+|\d+\.\d+\.\d+",
    re.IGNORECASE,
)
_QUOTED = r""" "(?:[^"\\]|\\.)*+" | '[^']*+' """
_ASSIGNMENT = re.compile(
    rf"""(?<![\w.-]) ([\w.-]++) ["'\]]{{0,2}} \s*+ (?: => | := | = | :(?!//) ) \s*+
         (?= ( {_QUOTED} | \S{{1,4096}}+ (?: [ ] [^\s#]{{1,200}}+ ){{0,20}}+ ) )""",
    re.VERBOSE,
)
_OTHER_PLACES = re.compile(
    r"""://[^\s:/@]*+:([^\s/]{1,300})@ | \bpassword\s++(\S++) | <[\w.-]++>([^<>]++)</""",
    re.VERBOSE | re.IGNORECASE,
)
"""The password in a URL or in `.netrc`, and the text of an XML element."""


def in_files(root: Path, names: list[str]) -> set[str]:
    """Return the secrets in the named files, leaving out installed packages. Reads the disk."""
    virtualenvs = tuple(f"{each}/" for each in virtualenvs_among(names))
    own = (
        name
        for name in names
        if _DEPENDENCY_FOLDERS.isdisjoint(name.split("/")) and not name.startswith(virtualenvs)
    )
    found: set[str] = set()
    for name in sorted(own, key=lambda name: (name.count("/"), name))[:MOST_FILES]:
        with suppress(OSError):
            if (file := root / name).is_file() and file.stat().st_size <= LARGEST_FILE:
                found.update(in_text(file.read_text("utf-8-sig", errors="surrogateescape")))
    return found


def in_text(text: str) -> Iterator[str]:
    """Yield the secrets in a settings or key file. None has more than one line."""
    if "\0" in text:
        return
    for line in map(str.strip, text.splitlines()):
        for name, value in _ASSIGNMENT.findall(line):
            yield from in_value(name, value)
        for places in _OTHER_PLACES.findall(line):
            yield from _long_enough(places[:2], SHORTEST_WHEN_NAMED)
            yield from _long_enough(places[2:], SHORTEST)
        if len(line.split()) == 1:  # a token by itself, or a line of a private key
            yield from _long_enough([line.strip("\"',")], SHORTEST_BARE)


def in_value(name: str, value: str) -> Iterator[str]:
    """Yield the forms in which a setting's value may be printed, if the value may be a secret."""
    if value.startswith(("{", "[")) and value.endswith(("{", "[", "}", "]")) and '"' in value:
        return  # JSON, whose own values are found one by one
    bare = value.rstrip(",;").strip("\"'")
    forms = [*bare.splitlines(), *bare.split("\\n"), re.sub(r"\\(.)", r"\1", bare)]
    yield from _long_enough(forms, SHORTEST_WHEN_NAMED if _SECRET_NAME.search(name) else SHORTEST)
    for password, *_ in _OTHER_PLACES.findall(bare):
        yield from _long_enough([password], SHORTEST_WHEN_NAMED)


def _long_enough(values: Iterable[str], shortest: int) -> Iterator[str]:
    return (each for each in values if len(each) >= shortest and not _ORDINARY.fullmatch(each))
