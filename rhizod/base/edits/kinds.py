"""The four kinds of edit. Each says what should be so, and `plan` works out how."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Entry:
    """The key path `at` holds `value`, in a JSON, JSONC, TOML or YAML file.

    A `shared` entry is one that the file needs whoever writes it, such as `"version": 1`. It is
    set only if missing, and goes only when nothing else is left.
    """

    file: Path
    at: tuple[str, ...]
    value: Any
    shared: bool = False


@dataclass(frozen=True)
class Item:
    """The list at the key path `at` holds `value`. It is appended, or updated where it stands.

    An older form of it is known by running only `rhizo-hook`, or Rhizo's MCP tool `hook`.
    """

    file: Path
    at: tuple[str, ...]
    value: Any


@dataclass(frozen=True)
class Block:
    """A text file holds `text` between two marker comments: HTML in Markdown, or else `#`.

    `after_first_line` keeps it ahead of all but a script's `#!` line, where otherwise it goes last.
    """

    file: Path
    text: str
    after_first_line: bool = False


@dataclass(frozen=True)
class File:
    """A whole file is ours. The word "rhizo" in its path or its text shows that it is."""

    file: Path
    text: str
    executable: bool = False


Edit = Entry | Item | Block | File
