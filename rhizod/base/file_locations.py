"""Where a file is: its real path as the disk spells it, and the repositories around it.

All of it blocks: see `disk.read`.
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
    parts: Parts = ()
    folded: Parts = ()
    """The same for every spelling that the disk accepts, even if the file is yet to be made."""
    repositories: tuple[tuple[Repository, int], ...] = ()
    """Innermost first, each once, with the number of parts that lead to its worktree."""
    is_folder: bool = False
    ignores_case: bool = False
    """In the names of what lies below it."""

    @property
    def path(self) -> str:
        return "/" + "/".join(self.parts)

    @property
    def repository(self) -> Repository | None:
        return self.repositories[0][0] if self.repositories else None

    def is_within(self, folder: "Place") -> bool:
        return self.folded[: len(folder.folded)] == folder.folded

    def fold(self, name: str) -> str:
        """How a name below it is compared."""
        return fold(name) if self.ignores_case else nfc(name)


class Locator:
    """It remembers the folders that it has read, so make one for each batch of files."""

    def __init__(self) -> None:
        self._real: dict[str, str] = {}
        self._places = {"/": Place(is_folder=True, ignores_case=bool(_ignores_case("/")))}
        self._spellings: dict[str, dict[str, str]] = {}

    def locate(self, path: Path | str) -> Place:
        """Where an absolute path leads. It need not exist."""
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
        if folder not in self._spellings:
            self._spellings[folder] = {}
            with suppress(OSError):
                self._spellings[folder] = {fold(name): name for name in os.listdir(folder)}
        return self._spellings[folder]


def _ignores_case(folder: str) -> bool | None:
    """None if nothing in it can tell. Some disks decide this folder by folder."""
    with suppress(OSError), os.scandir(folder) as entries:
        for name in (each.name for each in entries if each.name.isascii()):
            if (other := name.swapcase()) != name:
                return os.path.lexists(f"{folder}/{other}") and other not in os.listdir(folder)
    return None


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def fold(text: str) -> str:
    return nfc(text.casefold())
