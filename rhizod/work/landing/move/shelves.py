"""Shelves: the folders where files wait before they enter a checkout, and after they leave it.

A rename cannot cross mounts. The move's own folder serves wherever it can. Any other mount gets a
hidden folder at its top, to which a link in the move's folder points.
"""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

from rhizod.work.landing.move.journal import is_folder

HIDDEN = ".rhizo-move"


class Shelves:
    """Finds or creates the shelf for each path of one move."""

    def __init__(self, folder: Path, checkout: Path) -> None:
        self._folder, self._checkout = folder, checkout
        self._by_parent: dict[Path, Path] = {}

    def for_path(self, path: str) -> Path:
        """The shelf for a path of the checkout, relative to the move's folder."""
        return self._for_parent((self._checkout / path).parent)

    def _for_parent(self, parent: Path) -> Path:
        if parent not in self._by_parent:
            if parent == self._checkout:
                is_own = _share_a_mount(parent, self._folder)
                shelf = Path() if is_own else self._create(parent)
            elif self._is_mount_point(parent):
                shelf = self._create(parent)
            else:
                shelf = self._for_parent(parent.parent)
            self._by_parent[parent] = shelf
        return self._by_parent[parent]

    def _is_mount_point(self, folder: Path) -> bool:
        is_real = is_folder(folder) and folder.resolve() == folder
        return is_real and not _share_a_mount(folder, folder.parent)

    def _create(self, top: Path) -> Path:
        link = self._folder / f"shelf-{len(self._by_parent)}"
        link.symlink_to(os.path.relpath(top / HIDDEN, self._folder))
        (top / HIDDEN).mkdir(exist_ok=True)
        (top / HIDDEN / ".gitignore").write_text("*\n")
        return Path(link.name)


def discard(folder: Path) -> None:
    """Remove a move's folder, and its shelves."""
    (folder / "journal").unlink(missing_ok=True)  # first, as it is invalid without the rest
    for each in (*(link.resolve() for link in folder.glob("shelf-*")), folder):
        if each.name == HIDDEN or each == folder:
            with suppress(FileNotFoundError):
                shutil.rmtree(each)


def _share_a_mount(one: Path, other: Path) -> bool:
    if one.stat().st_dev != other.stat().st_dev:
        return False
    try:
        # A bind mount has the same device. Linux reports it before it looks for the file.
        (one / f"{HIDDEN}-absent").rename(other / f"{HIDDEN}-absent")
    except OSError as error:
        return error.errno != errno.EXDEV
    return True
