"""Comparing, copying and deleting a worktree's files. These block, so call them in a thread."""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path

MISSING, NOT_A_FILE = "", "not a file"
"""The digests of paths that have no content."""


def digest(path: Path) -> str:
    """A text that differs whenever the file's content does. Links are not followed."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return MISSING
    if stat.S_ISLNK(mode):
        return link_digest(path.readlink())
    if not stat.S_ISREG(mode):
        return NOT_A_FILE
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def link_digest(target: Path) -> str:
    return f"link to {target}"


def digests(root: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: digest(root / name) for name in names}


def copy(source: Path, target: Path) -> None:
    """Replace `target`. The copy has the present time, so that build tools see it as new."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)  # it may be a link to somewhere else
    shutil.copy(source, target, follow_symlinks=False)


def delete(path: Path) -> None:
    """Delete a file or a whole folder, if it is there."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for parent, folders, _ in os.walk(path):  # some build tools make their caches read-only
        for each in (Path(parent, name) for name in folders):
            if not each.is_symlink():
                each.chmod(0o700)
    shutil.rmtree(path)


def delete_inside(root: Path, name: str) -> None:
    """Delete a file or a folder, unless a link on the way leads to another place."""
    if is_inside(root, name):
        delete(root / name)


def is_inside(root: Path, name: str) -> bool:
    """Whether no folder on the way to `name` is a link or a file."""
    parents = (root / each for each in Path(name).parents[:-1])
    return not any(each.is_symlink() or each.is_file() for each in parents)


def is_occupied(folder: Path) -> bool:
    """Whether anything but an empty folder is there."""
    return any(folder.iterdir()) if folder.is_dir() else os.path.lexists(folder)


def walk(folder: Path) -> Iterable[Path]:
    """Everything below a folder. Links are not followed."""
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in (*folders, *files))


def size_on_disk(folder: Path) -> int:
    """The bytes that deleting a folder frees, so without files that have a hard link elsewhere."""
    found = (each.lstat() for each in walk(folder))
    return sum(s.st_blocks * 512 for s in found if s.st_nlink == 1 or stat.S_ISDIR(s.st_mode))


def ignore_pattern(name: str) -> str:
    """The line of a `.gitignore` that matches exactly this path."""
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", name)
