"""The journal of a move: the renames that change a checkout, and how to reverse them.

The journal is on disk before the first rename and never changes. How far a move got is told from
the files themselves, so `undo` and `finish` can be cut short and run again. Neither writes a file's
content.
"""

import itertools
import json
import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from rhizod.work.workspace.fsync import sync

FOLDER = "rhizo-move"
"""The name of a move's folder, in the repository's git folder."""
OLD_INDEX, NEW_INDEX = "index.old", "index.new"
KEPT = ".rhizo-kept"
"""The suffix of a file that was edited while it was set aside."""

Stamp = list[int]
"""A file's inode, mode, size and mtime. A rename keeps all four, and an edit does not."""


class Interference(Exception):
    """Something stopped the move, such as an edit in the checkout. The text says what."""


class Step(NamedTuple):
    """One change to the checkout, which `Journal.undo` can reverse."""

    action: Literal["remove", "remove_folder", "add", "add_folder"]
    path: str
    """Relative to the checkout."""
    spare: str = ""
    """Where the file comes from or is set aside, relative to the move's folder."""
    stamp: Stamp | None = None


class Journal(NamedTuple):
    """The plan of one move of `ref` from the commit `old` to `new`. It is stored in `folder`."""

    folder: Path
    ref: str
    old: str
    new: str
    git_dir: Path
    """The git folder of the checkout or, if there is no checkout, of the repository."""
    checkout: Path | None = None
    paths: Collection[str] = ()
    """The paths whose entry in the index changes."""
    steps: tuple[Step, ...] = ()
    old_index: Stamp | None = None
    new_index: Stamp | None = None

    @classmethod
    def load(cls, folder: Path) -> "Journal | None":
        try:
            stored = json.loads((folder / "journal").read_bytes())
        except (FileNotFoundError, ValueError):  # cut short while it was written, before any step
            return None
        for name in ("git_dir", "checkout"):
            stored[name] = stored[name] and (folder / stored[name]).resolve()
        stored["steps"] = tuple(Step(*each) for each in stored["steps"])
        return cls(**stored | {"folder": folder})

    def save(self) -> None:
        """Write the journal durably. Paths are relative, in case the repository is renamed."""
        text = json.dumps(self._asdict(), default=lambda path: os.path.relpath(path, self.folder))
        (self.folder / "journal").write_text(text)
        for each in (self.folder / "journal", self.folder, self.folder.parent):
            sync(each)

    @property
    def index_file(self) -> Path:
        return self.git_dir / "index"

    @property
    def is_settled(self) -> bool:
        """Whether `finish` or `undo` has run to its end."""
        return (self.folder / "settled").exists()

    def apply(self) -> None:
        """Change the checkout's files. Raises `Interference` rather than replace anyone's work."""
        for step in self.steps:
            path, spare = self._places(step)
            try:
                if step.action == "add":
                    _rename_to_vacant(spare, path)
                elif step.action == "add_folder":
                    path.mkdir()
                else:
                    path.rename(spare)
                    # Checked after the rename, when no edit can come between check and removal.
                    if _was_edited(step, spare):
                        raise Interference(f"{path} was changed during the move.")
            except (FileExistsError, FileNotFoundError):
                raise Interference(f"{path} was created or removed during the move.") from None
        for parent in {self._places(step)[0].parent for step in self.steps}:
            with suppress(FileNotFoundError, NotADirectoryError):
                sync(parent)

    def restore_index(self) -> None:
        """Put back the old index, if the new one is in place and unchanged. Needs its lock."""
        if stamp_of(self.index_file) == self.new_index:
            (self.folder / OLD_INDEX).rename(self.index_file)

    def undo(self, keep: Collection[str] = ()) -> None:
        """Put back the old files, except at the paths `keep` and wherever someone has edited."""
        for step in reversed(self.steps):
            if step.path in keep:
                continue
            path, spare = self._places(step)
            if step.action == "add":
                if stamp_of(path) == step.stamp:
                    path.unlink()
            elif step.action == "add_folder":
                with suppress(OSError):  # it was never made, or holds somebody's files
                    path.rmdir()
            elif os.path.lexists(spare):
                with suppress(FileExistsError, NotADirectoryError):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    _rename_to_vacant(spare, path)
        self._settle()

    def finish(self) -> None:
        """Remove the folders that the move has emptied, as git does."""
        added = {self._places(step)[0] for step in self.steps if step.action == "add_folder"}
        for step in self.steps:
            if step.action.startswith("remove"):
                with suppress(OSError):
                    for parent in self._places(step)[0].parents[: step.path.count("/")]:
                        if parent not in added and os.path.lexists(parent):
                            parent.rmdir()
        self._settle()

    def _settle(self) -> None:
        """Return to the checkout any file that was edited while set aside, and mark the move done.

        Such an edit can come through a file that was already open.
        """
        for step in self.steps:
            path, spare = self._places(step)
            if not step.action.startswith("remove") or not _was_edited(step, spare):
                continue
            if stamp_of(spare) != stamp_of(path):  # an undo that was cut short leaves both names
                folder = next(each for each in path.parents if each.is_dir())
                names = (f"{path.name}{KEPT}{number or ''}" for number in itertools.count())
                spare.rename(next(folder / n for n in names if not os.path.lexists(folder / n)))
        with suppress(OSError):  # on a full disk, recovery works it out from the branch
            (self.folder / "settled").touch()

    def _places(self, step: Step) -> tuple[Path, Path]:
        """Return a step's path in the checkout, and its spare path."""
        assert self.checkout
        return self.checkout / step.path, self.folder / step.spare


def stamp_of(path: Path) -> Stamp | None:
    """Return a path's stamp, or None if nothing is there."""
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return [found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns]


def is_folder(path: Path) -> bool:
    """Whether a path is a real folder, and not a symbolic link to one."""
    return (stamp := stamp_of(path)) is not None and stat.S_ISDIR(stamp[1])


def files_in(folder: Path) -> list[Path]:
    """Everything below a folder, other than folders."""
    return [each for each in folder.rglob("*") if not is_folder(each)]


def duplicate(file: Path, name: Path) -> None:
    """Give a file a second name, or copy it where the file system has no hard links."""
    try:
        name.hardlink_to(file)
    except FileExistsError:
        raise
    except OSError:
        found = file.stat()
        with name.open("xb") as copy:
            copy.write(file.read_bytes())
        with suppress(OSError):  # such a file system may have no modes either
            name.chmod(found.st_mode)
        os.utime(name, ns=(found.st_atime_ns, found.st_mtime_ns))
        sync(name)


def _was_edited(step: Step, spare: Path) -> bool:
    if step.action == "remove_folder" and is_folder(spare):
        return bool(files_in(spare))
    return stamp_of(spare) not in (None, step.stamp)


def _rename_to_vacant(source: Path, target: Path) -> None:
    """Like a rename, but raises `FileExistsError` where that would replace the target."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:  # the target exists, or the source is a folder, or there are no hard links
        if os.path.lexists(target):
            raise FileExistsError(target) from None
        source.rename(target)
    else:
        source.unlink()
