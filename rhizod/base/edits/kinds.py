"""The four kinds of edit. Each declares a desired state, and `plan` works out the change."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Entry:
    """The key path `at` holds `value`, in a JSON, JSONC, TOML or YAML file.

    A `shared` entry is one that the file needs whoever writes it, such as `"version": 1`. It is
    set only if missing, and removed only when nothing else is left in the file.
    """

    file: Path
    at: tuple[str, ...]
    value: Any
    shared: bool = False


@dataclass(frozen=True)
class Item:
    """The list at the key path `at` holds `value`, which is appended or updated in place.

    An outdated item is recognised by running only `rhizo-hook`, or Rhizo's MCP tool `hook`.
    """

    file: Path
    at: tuple[str, ...]
    value: Any


@dataclass(frozen=True)
class Block:
    """A text file holds `text` between two marker comments: HTML in Markdown, or else `#`.

    The block goes at the end of the file or, with `after_first_line`, right after the `#!` line.
    """

    file: Path
    text: str
    after_first_line: bool = False


@dataclass(frozen=True)
class File:
    """A whole file belongs to Rhizo, and holds `text`.

    An existing file counts as Rhizo's if "rhizo" is in its name, its folder's name or its text.
    """

    file: Path
    text: str
    executable: bool = False


Edit = Entry | Item | Block | File
