"""Turning a path, as it was typed, into the pattern that a file lock covers.

A pattern has a name and places. The name is valid within one project, including its clones on other
hosts. The places are valid on this host, across projects: they are the real path, and the path
within each repository around the file.
"""

import hashlib
import os
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rhizod.base import names
from rhizod.base.file_locations import Locator, Parts, Place, nfc
from rhizod.base.rpc.errors import Invalid
from rhizod.core.config.files import workspace_file

# Brackets and braces are not wildcards: web frameworks put them in file names.
_WILDCARD = re.compile(r"[*?]")
_NEEDS_ENCODING = re.compile(r"[\s%]")

Row = dict[str, Any]
"""A path as `paths.lua` takes it."""


@dataclass(frozen=True)
class Pattern:
    """A file, folder or glob that can be locked, with every spelling that can conflict."""

    name: str
    """Relative to the root of the project's worktree or, outside that, absolute."""
    is_folder: bool = False
    real_path: str = ""
    """The absolute path with symlinks resolved, up to the first wildcard."""
    places: tuple[Parts, ...] = ()
    """Its locations on this host. Each begins with a tag for its base: a repository, or "/"."""
    aliases: tuple[str, ...] = ()
    """Other names under which it may have been locked."""
    in_repositories: tuple[tuple[str, str], ...] = ()
    """Its name in each repository around it, by `common_dir`."""

    @classmethod
    def as_written(cls, text: str, limit: int) -> "Pattern":
        """Parse a path without reading the disk, for a guest or a caller with no folder."""
        fixed, wild, means_folder = _parse(f"./{text}" if text[:1] == "~" else text, limit)
        return cls(nfc(os.path.normpath(Path(fixed, *wild))), means_folder)

    @property
    def written(self) -> str:
        """The text that `as_written` parses back into this pattern."""
        return f"{self.name}/" if self.is_folder and self.name != "/" else self.name

    @property
    def scope(self) -> str:
        """The name, encoded for use as a `Resource`'s scope."""
        return _encode(self.name)

    def for_lua(self, *names: str) -> Row:
        """Return the name and the places as `paths.lua` takes them. See `by_place`."""
        return self._row(_split(self.name)) | self.by_place(*names)

    def by_place(self, *names: str) -> Row:
        """Return only the places, as `paths.lua` takes them.

        The extra `names` match only locks that have no place on this host, such as other hosts'
        locks.
        """
        unplaced = (self._row(_split(name)) | {"unplaced": True} for name in names)
        rows = [*map(self._row, self.places), *unplaced]
        return {"places": rows} if rows else {}

    def _row(self, parts: Parts) -> Row:
        fixed = list(takewhile(is_literal, parts))
        # As in .gitignore, `src/*` covers the folders that it matches. `*.py` means files.
        reaches_down = self.is_folder or (not is_literal(parts[-1]) and "." not in parts[-1])
        return {
            "parts": [*parts, "**"] if reaches_down else [*parts],
            "stem": _encode("/".join(fixed)) + "/",
            "literal": len(fixed) == len(parts),
        }


@dataclass(frozen=True)
class PathContext:
    """What is needed to name paths in a project, for a caller who works in `folder`."""

    host: str
    folder: Path | None
    homes: frozenset[str] = frozenset()
    """The repositories that the project belongs to, each by `common_dir`."""
    is_at_home: bool = False
    """Whether the repository around `folder` counts as one of `homes`, even if not recorded."""


class PathResolver:
    """Resolves one batch of paths to patterns. Reads the disk, so use it inside `disk.read`."""

    def __init__(self, path_context: PathContext) -> None:
        self._path_context = path_context
        self.locate = Locator().locate
        self.here = self.locate(path_context.folder) if path_context.folder else None

    def file(self, path: str) -> Pattern:
        """Return the pattern of one edited file. A relative path starts at the context's folder."""
        if not (self.here or path.startswith("/")):
            return Pattern(nfc(os.path.normpath(path)))
        return self._pattern(os.path.join(self._path_context.folder or "/", path), (), False)  # noqa: PTH118

    def candidates(self, text: str, limit: int) -> list[Pattern]:
        """Return the patterns that a lock's path may mean, the likeliest first.

        A path that begins with `./` or `../` is relative to the caller's folder. Any other is
        relative to the worktree's root, unless it exists only in the caller's folder.
        """
        fixed, wild, means_folder = _parse(text, limit)
        if not (self.here or fixed.is_absolute()):
            return [Pattern.as_written(text, limit)]
        cwd = self._path_context.folder or Path("/")
        bases = [cwd] if text.partition("/")[0] in (".", "..") else [self.root, cwd]
        bases.sort(key=lambda base: not os.path.lexists(base / fixed))
        found = []
        for path in dict.fromkeys(base / fixed for base in bases):
            is_folder = means_folder or (not wild and self.locate(path).is_folder)
            found.append(self._pattern(str(path), wild, is_folder))
        aliases = (replace(each, name=alias) for each in found for alias in each.aliases)
        return list(dict.fromkeys([*found, *aliases]))

    @cached_property
    def root(self) -> Path:
        """The worktree's root. Outside git: the folder with .rhizo.toml, else the caller's."""
        if not self.here:
            return Path("/")
        found = self.here.repository
        return found.worktree if found else workspace_file(Path(self.here.path)).parent

    def contains(self, path: str) -> bool:
        """Return whether a path lies in any worktree of the caller's repository, or in `root`."""
        place = self.locate(Path(self._path_context.folder or "/", path))
        ours = self.here and self.here.repository
        is_in_worktree = ours and place.repository and place.repository.identity == ours.identity
        return bool(is_in_worktree) or place.is_within(self.locate(self.root))

    def bases(self) -> dict[str, Path]:
        """Map each first part that a stored path can have to the folder that it means here."""
        found = {"/": Path("/"), self._tag(""): Path("/")}
        if self.here:
            for repository, _ in self.here.repositories:
                found[self._tag(repository.identity)] = repository.worktree
            if (depth := self._depth_of_name(self.here)) is not None:
                found["."] = Path("/", *self.here.parts[:depth])
        return found

    def _pattern(self, path: str, wild: Parts, is_folder: bool) -> Pattern:
        place = self.locate(path)
        parts, folded = (*place.parts, *wild), (*place.folded, *map(place.fold, wild))
        name = _name(parts, depth := self._depth_of_name(place))
        aliases = []
        if place.ignores_case:  # its spelling on the disk may have changed since it was locked
            aliases.append(_name((*Path(os.path.realpath(path)).parts[1:], *wild), depth))
        if depth is None and self._plain_root and place.is_within(self._plain_root):
            # A lock that Rhizo 0.1.0 stored has this name, and no folder by which to migrate it.
            aliases.append(_name(parts, len(self._plain_root.parts)))
        around = place.repositories
        places = [(self._tag(each.identity), *folded[depth:]) for each, depth in around]
        return Pattern(
            name,
            is_folder,
            real_path=place.path,
            places=(*places, (self._tag(""), *folded)),
            aliases=tuple(alias for alias in aliases if alias != name),
            in_repositories=tuple((str(each.common_dir), _name(parts, at)) for each, at in around),
        )

    def _depth_of_name(self, place: Place) -> int | None:
        """Return how many leading parts of a path its name omits, or None if absolute."""
        for repository, depth in place.repositories:
            if str(repository.common_dir) in self._own_repositories:
                return depth
        root = self._plain_root
        if not (root and place.is_within(root)):
            return None
        # A folder outside git does not become the project's root just because a caller is in it.
        is_stray = root.is_folder and (place.repositories or self._path_context.homes)
        return len(root.parts) if self._has_workspace_file or not is_stray else None

    @cached_property
    def _own_repositories(self) -> frozenset[str]:
        """The repositories to which names are relative, each by `common_dir`."""
        homes, around = self._path_context.homes, self.here and self.here.repository
        if around and (self._path_context.is_at_home or str(around.common_dir) in homes):
            return frozenset([str(around.common_dir)])
        return homes

    @cached_property
    def _plain_root(self) -> Place | None:
        """The root folder, if the caller is outside git."""
        return self.locate(self.root) if self.here and not self.here.repository else None

    @cached_property
    def _has_workspace_file(self) -> bool:
        return os.path.lexists(workspace_file(self.root))

    def _tag(self, repository: str) -> str:
        """Return the first part of places within a repository, or within "/" if it is empty."""
        return _digest(f"{self._path_context.host} {repository}")


def _parse(text: str, limit: int) -> tuple[Path, Parts, bool]:
    """Split a path into its literal start, the remaining parts, and whether it means a folder."""
    names.check_length(text, "file", names.LONGEST if is_literal(text) else limit)
    if not text or not all(c.isprintable() or unicodedata.category(c) == "Zs" for c in text):
        raise Invalid("invalid_name", f"{text!r} is not a path.", "Write it as file:src/app.py.")
    segments = Path(os.path.expanduser(text)).parts  # noqa: PTH111 - pathlib's raises on ~$lock.doc
    means_folder = text.endswith("/") or segments[-1:] == ("**",)
    while segments[-1:] == ("**",):
        segments = segments[:-1]
    fixed = Path(*takewhile(is_literal, segments))
    wild = segments[len(fixed.parts) :]
    if ".." in wild:
        raise Invalid("invalid_name", f"{text!r} has .. after a wildcard.", "Leave the .. out.")
    return fixed, wild, means_folder


def _name(parts: Parts, depth: int | None) -> str:
    return nfc("/" + "/".join(parts) if depth is None else "/".join(parts[depth:]) or ".")


def _split(name: str) -> Parts:
    parts = (part for part in name.split("/") if part not in ("", "."))
    return ("/" if name.startswith("/") else ".", *parts)


def is_literal(text: str) -> bool:
    return not _WILDCARD.search(text)


def _encode(text: str) -> str:
    return _NEEDS_ENCODING.sub(lambda found: quote(found[0]), text)


@lru_cache
def _digest(text: str) -> str:
    return "@" + hashlib.sha256(os.fsencode(text)).hexdigest()[:12]
