"""Comparing, copying and deleting a worktree's files. These block, so call them in a thread.

A confined agent may swap a folder for a link at any moment. So the functions whose names end in
`_inside` reach a file through open folders, and never through a link.
"""

import errno
import hashlib
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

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


def copy_inside(source: Path, root: Path, name: str) -> None:
    """Like `copy`, to `name` below `root`. Of a folder, only the folder itself is made."""
    if source.is_symlink():
        link_inside(source.readlink(), root, name)
    elif source.is_dir():
        make_inside(root, name)
    else:
        with open_regular(source) as file:
            write_inside(file, root, name, stat.S_IMODE(os.fstat(file.fileno()).st_mode))


def make_inside(root: Path, name: str) -> None:
    """Make a folder and its parents, if they are missing."""
    with _parent_of(root, f"{name}/-", make=True):
        pass


def link_inside(target: Path, root: Path, name: str) -> None:
    with _replacing(root, name) as (folder, draft):
        os.symlink(target, draft, dir_fd=folder)


def write_inside(content: BinaryIO | bytes, root: Path, name: str, mode: int = 0o644) -> None:
    """Replace a file in one step."""
    with _replacing(root, name) as (folder, draft):
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        with os.fdopen(descriptor, "wb") as file:
            shutil.copyfileobj(BytesIO(content) if isinstance(content, bytes) else content, file)
            os.fchmod(descriptor, mode)


def open_regular(path: Path) -> BinaryIO:
    """Open a file for reading. Raises `OSError` for a pipe or a device, which may never end."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    return os.fdopen(descriptor, "rb")


def delete_inside(root: Path, name: str) -> None:
    """Delete a file or a folder, unless a link on the way leads to another place."""
    if is_inside(root, name):
        with suppress(FileNotFoundError), _parent_of(root, name) as folder:
            _delete_in(folder, Path(name).name)


def is_inside(root: Path, name: str) -> bool:
    """Whether `name` lies below `root`, and no folder on the way to it is a link or a file."""
    parents = (root / each for each in Path(name).parents[:-1])
    return is_plain(name) and not any(each.is_symlink() or each.is_file() for each in parents)


def is_plain(name: str) -> bool:
    """Whether a path only leads downwards. Git prints any path that an agent puts in an index."""
    parts = Path(name).parts
    return bool(parts) and not name.startswith("/") and ".." not in parts


@contextmanager
def _parent_of(root: Path, name: str, *, make: bool = False) -> Iterator[int]:
    """Open the folder that holds `name`. Any `OSError` names the whole path."""
    if not is_plain(name):
        raise OSError(errno.EINVAL, f"It is not inside {root}", name)
    try:
        with ExitStack() as opened:
            folder = opened.enter_context(_opened(root))
            for part in Path(name).parts[:-1]:
                if make:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                folder = opened.enter_context(_opened(part, folder))
            yield folder
    except OSError as error:
        error.filename = str(root / name)
        raise


@contextmanager
def _opened(name: Path | str, parent: int | None = None) -> Iterator[int]:
    no_link = 0 if parent is None else os.O_NOFOLLOW
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | no_link, dir_fd=parent)
    try:
        yield folder
    finally:
        os.close(folder)


@contextmanager
def _replacing(root: Path, name: str) -> Iterator[tuple[int, str]]:
    """Give an open folder and a new name in it. What the block makes there replaces `name`."""
    draft = f".rhizo-{secrets.token_hex(6)}"
    with _parent_of(root, name, make=True) as folder:
        try:
            yield folder, draft
            os.rename(draft, Path(name).name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def _delete_in(folder: int, name: str) -> None:
    if not stat.S_ISDIR(mode := os.lstat(name, dir_fd=folder).st_mode):
        os.unlink(name, dir_fd=folder)
        return
    if mode & 0o700 != 0o700:
        os.chmod(name, 0o700, dir_fd=folder, follow_symlinks=False)
    with _opened(name, folder) as inner:
        for each in os.listdir(inner):  # noqa: PTH208
            _delete_in(inner, each)
    os.rmdir(name, dir_fd=folder)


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
