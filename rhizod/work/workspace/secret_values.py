"""Finding the values in included files that must not appear in a gate's output.

Nothing marks a secret as one. So a value counts if its name suggests a secret, or if it is long and
is no plain word. Masking a word such as `test` would make the output unreadable.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from rhizod.work.workspace.isolation import virtualenvs_among

MOST_FILES = 200
LARGEST_FILE, MOST_BYTES = 256 * 1024, 1024 * 1024
"""The most bytes that are searched in one file, and in all. Larger files are data, not settings."""
MOST_SECRETS = 1000
"""The most named secrets, and again the most others, since each slows the masking."""
SHORTEST_NAMED, SHORTEST_UNNAMED, LONGEST_WORD = 4, 8, 15
LONGEST_INNER_VALUE = 200
"""Bounds each unquoted value after a line's first, so that a long line takes linear time."""

_DEPENDENCY_FOLDERS = {"node_modules", "site-packages", "__pycache__", "vendor"}
_SECRET_NAME = re.compile(r"pass|pwd|secret|token|key|credential|auth|salt|pin\b", re.IGNORECASE)
_PLACEHOLDERS = re.compile(
    r"true|false|null|none|test|testing|pass|password|secret|token|admin|root|user|postgres|local"
    r"|localhost|example|dummy|default|disabled|enabled|development|production|bearer|basic"
    r"|\W+|[\d.]*\.\d+",
    re.IGNORECASE,
)
_NAME = re.compile(
    r"""(?<![\w.-]) ([\w.-]++)
        (?: ["'\]]{0,2} \s*+ (?: => | := | = | :(?!//) ) | ["'], (?=\s*+["']) ) \s*+ \[? \s*+""",
    re.VERBOSE,
)
"""A name, up to its value, in most formats: `.env`, INI, TOML, YAML, JSON, or source code."""
_QUOTED_VALUE = re.compile(r""" "(?>(?:[^"\\]|\\.)*)" | '[^']*+' """, re.VERBOSE)
_BARE_VALUE = re.compile(r"\S++(?>(?: [^\s#;]++){0,8})")
_PASSWORD = re.compile(
    r"://[^\s:/@]*+:([^\s/]{1,300})@ | \bpassword[\s>]++([^\s<=:][^\s<]*+)", re.VERBOSE | re.I
)
"""The password in a URL, in `.netrc` or in XML."""
_TOKEN = re.compile(r"[\w+/.~-]++=*+")
_UNSET_VARIABLE = re.compile(r"[A-Z0-9]++(?>(?:_[A-Z0-9]++)+)=")
_SEPARATORS = re.compile(r"""\\n|[\s,;&#"'\]})]""")


def in_files(root: Path, names: list[str]) -> set[str]:
    """Return the secrets in the named files, leaving out installed packages. Reads the disk."""
    texts = list(_read_settings(root, names))
    named = (each for text in texts for each in _named(text))
    unnamed = (each for text in texts for each in _unnamed(text))
    return {*islice(named, MOST_SECRETS), *islice(unnamed, MOST_SECRETS)}


def in_text(text: str) -> set[str]:
    """Return the secrets in the text of a settings or key file. None has more than one line."""
    return {*_named(text), *_unnamed(text)}


def in_variable(name: str, value: str) -> set[str]:
    lines = value.splitlines()
    return {
        *in_text("\n".join(f"{name}={line}" for line in lines)),
        *filter(_is_unlike_a_word, lines),
    }


def _read_settings(root: Path, names: list[str]) -> Iterator[str]:
    """Yield the texts of the files that may be settings: the topmost and smallest first."""
    virtualenvs = tuple(f"{each}/" for each in virtualenvs_among(names))
    own = [
        name
        for name in names
        if _DEPENDENCY_FOLDERS.isdisjoint(name.split("/")) and not name.startswith(virtualenvs)
    ]
    own.sort(key=lambda name: (".env" not in name, name.count("/")))
    contents = []
    for name in own[:MOST_FILES]:
        with suppress(OSError):
            if (file := root / name).is_file() and file.stat().st_size <= LARGEST_FILE:
                contents.append(file.read_text("utf-8-sig", errors="surrogateescape"))
    total = 0
    for text in sorted((each for each in contents if "\0" not in each), key=len):
        if (total := total + len(text)) <= MOST_BYTES:
            yield text


def _named(text: str) -> Iterator[str]:
    """Yield the values that their name or place shows to be secrets."""
    found: list[str] = []
    for line in text.splitlines():
        for name, value in _assignments(line):
            if _SECRET_NAME.search(name):
                first, *rest = _SEPARATORS.split(_unquoted(value))
                found += [*_forms(value), first, *filter(_is_unlike_a_word, rest)]
        found += (each for places in _PASSWORD.findall(line) for each in places)
    return _worth_masking(found, SHORTEST_NAMED)


def _unnamed(text: str) -> Iterator[str]:
    """Yield the values, and the tokens anywhere in the text, that look like no plain word."""
    found: list[str] = []
    is_in_key = False
    for line in map(str.strip, text.splitlines()):
        if line.startswith("-----"):  # PEM, whose last line may be short
            is_in_key = "BEGIN" in line
        elif is_in_key:
            found.append(line)
        elif _UNSET_VARIABLE.fullmatch(line):
            continue
        assignments = list(_assignments(line))
        values = (form for _, value in assignments for form in _forms(value))
        found += filter(_is_unlike_a_word, values)
        names = {name for name, value in assignments if value.strip("=\"',")}
        tokens = (each.strip("=/") for each in _TOKEN.findall(line))
        found += (each for each in tokens if _mixes_letters_and_digits(each) and each not in names)
        if _TOKEN.fullmatch(line) and _is_unlike_a_word(line):  # a file that is only a token
            found.append(line)
    return _worth_masking(found, SHORTEST_UNNAMED)


def _assignments(line: str) -> Iterator[tuple[str, str]]:
    """Yield each name in a line with its value. A value may hold others, as a URL's query does."""
    for number, name in enumerate(_NAME.finditer(line)):
        start = name.end()
        end = start + LONGEST_INNER_VALUE if number else len(line)
        if value := _QUOTED_VALUE.match(line, start) or _BARE_VALUE.match(line, start, end):
            yield name[1], value[0]


def _forms(value: str) -> list[str]:
    """Return a value as it is written, as it reads with escapes undone, and line by line."""
    bare = _unquoted(value)
    return [bare, re.sub(r"\\(.)", r"\1", bare), *bare.split("\\n")]


def _unquoted(value: str) -> str:
    return value.rstrip(",;").strip("\"'")


def _is_unlike_a_word(value: str) -> bool:
    return len(value) > LONGEST_WORD or (len(value) >= SHORTEST_UNNAMED and not value.isalpha())


def _mixes_letters_and_digits(token: str) -> bool:
    return bool(re.search(r"\d", token) and re.search(r"[A-Za-z]", token))


def _worth_masking(values: Iterable[str], shortest: int) -> Iterator[str]:
    unique = dict.fromkeys(values)
    return (each for each in unique if len(each) >= shortest and not _PLACEHOLDERS.fullmatch(each))
