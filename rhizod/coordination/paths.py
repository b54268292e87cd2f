"""From a path as it was typed to the one spelling that a file lock has."""

import os
import re
import unicodedata
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rhizod import names
from rhizod.config.files import workspace_file
from rhizod.repository import Repository
from rhizod.rpc.errors import Invalid

# Brackets and braces are not wildcards: web frameworks put them in file names.
_WILDCARD = re.compile(r"[*?]")


@dataclass(frozen=True)
class Pattern:
    name: str
    """Relative to the worktree's root or, outside the worktree, absolute."""
    is_folder: bool = False

    @property
    def scope(self) -> str:
        return _encode(self.name)

    def for_lua(self) -> dict[str, Any]:
        parts = ["/" if self.name.startswith("/") else ".", *Path(self.name.lstrip("/")).parts]
        fixed = list(takewhile(_is_literal, parts))
        # As in .gitignore, `src/*` covers the folders that it matches. `*.py` means files.
        reaches_down = self.is_folder or (not _is_literal(parts[-1]) and "." not in parts[-1])
        return {
            "parts": [*parts, "**"] if reaches_down else parts,
            "stem": "".join(f"{_encode(part)}/" for part in fixed),
            "literal": fixed == parts,
        }


def readings(cwd: Path | None, text: str, limit: int) -> list[Pattern]:
    """What a path may mean, the likeliest first.

    One that begins with `./` or `../` counts from `cwd`. Any other counts from the worktree's
    root, unless it names something only from `cwd`.
    """
    names.check_length(text, "file", names.LONGEST if _is_literal(text) else limit)
    if not text or not text.replace(" ", "").isprintable():
        raise Invalid("invalid_name", f"{text!r} is not a path.", "Write it as file:src/app.py.")
    segments = Path(os.path.expanduser(text)).parts  # noqa: PTH111 - pathlib's raises on ~$lock.doc
    means_folder = text.endswith("/") or segments[-1:] == ("**",)
    while segments[-1:] == ("**",):
        segments = segments[:-1]
    fixed = Path(*takewhile(_is_literal, segments))
    wild = segments[len(fixed.parts) :]
    if ".." in wild:
        raise Invalid("invalid_name", f"{text!r} has .. after a wildcard.", "Leave the .. out.")
    if not cwd:
        return [Pattern(_nfc(os.path.normpath(Path(fixed, *wild))), means_folder)]

    def counted_from(base: Path) -> Pattern:
        place = Path(os.path.realpath(base / fixed))
        name = Path(in_worktree(cwd, place) or place, *wild)
        return Pattern(_nfc(str(name)), means_folder or (not wild and os.path.isdir(place)))  # noqa: PTH112

    bases = [cwd] if text.partition("/")[0] in (".", "..") else [_root(cwd), cwd]
    bases.sort(key=lambda base: not os.path.lexists(base / fixed))
    return list(dict.fromkeys(map(counted_from, dict.fromkeys(bases))))


def in_worktree(cwd: Path, path: Path | str) -> str | None:
    """`path` relative to the root of the worktree around `cwd`, or of another of its worktrees."""
    place, ours = Path(os.path.realpath(cwd / path)), Repository.around(cwd)
    theirs = ours and Repository.around(place)
    if (
        ours
        and theirs
        and (ours == theirs or ours.common_dir.resolve() == theirs.common_dir.resolve())
    ):
        root = theirs.worktree
    else:
        root = _root(cwd).resolve()
    return _nfc(str(place.relative_to(root))) if place.is_relative_to(root) else None


def _root(cwd: Path) -> Path:
    """Outside git it is the folder with .rhizo.toml or, failing that, `cwd` itself."""
    return found.worktree if (found := Repository.around(cwd)) else workspace_file(cwd).parent


def _is_literal(text: str) -> bool:
    return not _WILDCARD.search(text)


def _encode(text: str) -> str:
    return re.sub(r"[\s%]", lambda found: quote(found[0]), text)


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)
