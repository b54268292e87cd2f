"""Where a file is: its real path as the disk spells it, and the repositories around it.

`Locator` reads the disk, so call it through `disk.read`.
"""

# os.path, because a commit may name tens of thousands of files and pathlib is ten times as slow.
# ruff: noqa: PTH112, PTH114, PTH118, PTH208
import os
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rhizod.base.repository import Repository

Parts = tuple[str, ...]


@dataclass(frozen=True)
class Place:
    """A resolved absolute path, which need not exist, and what the disk says about it."""

    parts: Parts = ()
    folded: Parts = ()
    """`parts`, normalised to be equal for every spelling that the disk accepts."""
    repositories: tuple[tuple[Repository, int], ...] = ()
    """The enclosing repositories, innermost first, each with the depth of its worktree in `parts`.
    """
    is_folder: bool = False
    ignores_case: bool = False
    """Whether names below this path are case-insensitive."""

    @property
    def path(self) -> str:
        return "/" + "/".join(self.parts)

    @property
    def repository(self) -> Repository | None:
        return self.repositories[0][0] if self.repositories else None

    def is_within(self, folder: "Place") -> bool:
        return self.folded[: len(folder.folded)] == folder.folded

    def fold(self, name: str) -> str:
        """Normalise a name below this path for comparison."""
        return fold(name) if self.ignores_case else nfc(name)


class Locator:
    """Resolves paths to `Place`s. It caches what it reads, so make one for each batch of files."""

    def __init__(self) -> None:
        self._real: dict[str, str] = {}
        self._places = {"/": Place(is_folder=True, ignores_case=bool(_ignores_case("/")))}
        self._spellings: dict[str, dict[str, str]] = {}

    def locate(self, path: Path | str) -> Place:
        """Resolve an absolute path, which need not exist."""
        folder, name = os.path.split(path)
        if name in ("", ".", "..") or os.path.islink(path):
            real = os.path.realpath(path)
        else:
            if folder not in self._real:
                self._real[folder] = os.path.realpath(folder)
            real = os.path.join(self._real[folder], name)
        unread = []
        while real not in self._places:
            unread.append(real)
            real = os.path.dirname(real)  # noqa: PTH120
        place = self._places[real]
        for each in reversed(unread):
            place = self._places[each] = self._below(place, each.rpartition("/")[2])
        return place

    def _below(self, parent: Place, name: str) -> Place:
        """Return the place of the entry `name` in `parent`."""
        if parent.ignores_case and parent.is_folder:
            name = self._spellings_in(parent.path).get(fold(name), name)
        parts, folded = (*parent.parts, name), (*parent.folded, parent.fold(name))
        if not os.path.isdir(path := os.path.join(parent.path, name)):
            return Place(parts, folded, parent.repositories, ignores_case=parent.ignores_case)
        around = parent.repositories
        with suppress(OSError):  # a worktree that has outlasted its repository is a plain folder
            if found := Repository.at(path):
                others = (each for each in around if each[0].identity != found.identity)
                around = ((found, len(parts)), *others)
        ignores = _ignores_case(path)
        return Place(
            parts, folded, around, True, parent.ignores_case if ignores is None else ignores
        )

    def _spellings_in(self, folder: str) -> dict[str, str]:
        """Map each folded name in a folder to its spelling on disk."""
        if folder not in self._spellings:
            self._spellings[folder] = {}
            with suppress(OSError):
                self._spellings[folder] = {fold(name): name for name in os.listdir(folder)}
        return self._spellings[folder]


def _ignores_case(folder: str) -> bool | None:
    """Whether a folder is case-insensitive, or None if no entry in it can show that.

    Some file systems decide this folder by folder.
    """
    with suppress(OSError), os.scandir(folder) as entries:
        for name in (each.name for each in entries if each.name.isascii()):
            if (other := name.swapcase()) != name:
                return os.path.lexists(f"{folder}/{other}") and other not in os.listdir(folder)
    return None


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def fold(text: str) -> str:
    return nfc(text.casefold())
