"""Reading the files of a project that lies in one folder of a commit."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable
from configparser import ConfigParser
from configparser import Error as IniError
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pathspec import GitIgnoreSpec

from rhizod.app.init._toolchains.interface import Source

LONGEST_FILE = 4_000_000
MOST_FILES_READ = 200
"""How many files one search may read. Each read may start a git process."""

Table = dict[str, Any]


class Unreadable(Exception):
    """A file that does not parse. The message names the cause and the fix."""


@dataclass(frozen=True)
class Project:
    """One folder of a commit. The names that its methods take are relative to that folder."""

    source: Source
    folder: str = ""
    """The folder's path from the repository's root, which is itself the empty string."""

    @cached_property
    def files(self) -> list[str]:
        """Every file in or below the folder, with the least nested first."""
        prefix = f"{self.folder}/" if self.folder else ""
        below = (path[len(prefix) :] for path in self.source.paths if path.startswith(prefix))
        return sorted(filter(str.isprintable, below), key=lambda name: (name.count("/"), name))

    def path(self, name: str) -> str:
        """Return a name's path from the repository's root."""
        path = posixpath.normpath(posixpath.join(self.folder, name))
        return "" if path == "." else path

    def at(self, folder: str) -> "Project":
        return Project(self.source, self.path(folder))

    def has(self, name: str) -> bool:
        return self.path(name) in self.source.paths

    def has_folder(self, name: str) -> bool:
        prefix = f"{self.path(name)}/"
        return prefix == "/" or any(path.startswith(prefix) for path in self.source.paths)

    def first(self, *names: str) -> str | None:
        """Return the first of these files that exists."""
        return next(filter(self.has, names), None)

    def matching(self, pattern: str) -> list[str]:
        """Return the files whose whole name matches a regular expression."""
        return list(filter(re.compile(pattern).fullmatch, self.files))

    def any_contains(self, names: Iterable[str], pattern: str) -> bool:
        """Whether a regular expression is found in one of the first `MOST_FILES_READ` files."""
        search = re.compile(pattern, re.MULTILINE).search
        return any(search(self.text(name)) for name in list(names)[:MOST_FILES_READ])

    def text(self, name: str) -> str:
        """Return a file's text with plain line ends, or an empty string if there is none."""
        text = self.source.read(self.path(name)) if self.has(name) else ""
        return text[:LONGEST_FILE].removeprefix("\ufeff").replace("\r\n", "\n")

    def toml(self, name: str) -> Table:
        return self._parsed(name, tomllib.loads)

    def json(self, name: str) -> Table:
        return self._parsed(name, json.loads)

    def ini(self, name: str) -> Table:
        return self._parsed(name, _parse_ini)

    def ignores(self, name: str) -> bool:
        """Whether the repository's .gitignore files ignore a name. A folder's ends with a slash."""
        parts = self.path(name).split("/")
        for depth in reversed(range(len(parts))):
            lines = Project(self.source, "/".join(parts[:depth])).text(".gitignore").splitlines()
            below = "/".join(parts[depth:]) + ("/" if name.endswith("/") else "")
            rules = GitIgnoreSpec.from_lines(filter(_is_usable, lines[:5000]))
            verdict = rules.check_file(below).include
            if verdict is not None:
                return verdict
        return False

    def pattern(self, name: str) -> str:
        """Return the pattern, in the syntax of .gitignore, that matches exactly this name."""
        return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", self.path(name))

    def _parsed(self, name: str, parse: Callable[[str], object]) -> Table:
        try:
            found = parse(self.text(name)) if self.has(name) else {}
        except (ValueError, IniError, RecursionError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
        else:
            if isinstance(found, dict):
                return found
            cause = "it is not an object"
        raise Unreadable(f"{self.path(name)} cannot be read: {cause}. Correct it, and commit that.")


def lookup(value: object, *keys: str) -> object:
    """Return the value under nested keys, or None if a manifest has something else there."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table(value: object, *keys: str) -> Table:
    found = lookup(value, *keys)
    return found if isinstance(found, dict) else {}


def string(value: object, *keys: str) -> str:
    found = lookup(value, *keys)
    return found if isinstance(found, str) else ""


def strings(value: object, *keys: str) -> list[str]:
    """Return the strings of a list, or the lines of a string, under nested keys."""
    found = lookup(value, *keys)
    items = found.splitlines() if isinstance(found, str) else found
    if not isinstance(items, (list, tuple)):
        return []
    return [each.strip() for each in items if isinstance(each, str) and each.strip()]


def _parse_ini(text: str) -> Table:
    parser = ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#",))
    parser.read_string(re.sub(r"[ \t]{100,}", " " * 100, text))  # it is slow on a long gap
    return {name: dict(parser[name]) for name in parser.sections()}


def _is_usable(pattern: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([pattern])
    except (ValueError, re.error):  # git skips a malformed pattern too
        return False
    return pattern.count("*") <= 6  # one with many stars can take exponential time to match
