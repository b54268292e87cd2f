"""Finding Git LFS objects, and copying them out of a private repository."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import trio

from rhizod.base.git import Git
from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace import files

_CHUNK = 1 << 20


async def storage_of(git: Git) -> Path:
    """Return the folder in which one of the person's repositories keeps its LFS objects."""
    chosen = await git.ask("config", "--get", "lfs.storage")
    asked = ("rev-parse", "--path-format=absolute", "--git-common-dir")
    return Path(git.folder if git.is_git_dir else await git.text(*asked), chosen or "lfs")


async def is_used(git: Git) -> bool:
    """Whether one of the person's repositories has any LFS object."""
    objects = await storage_of(git) / "objects"
    return await trio.to_thread.run_sync(lambda: any(objects.glob("??/??/*")))


async def export(git_dir: Path, target: Git) -> None:
    """Copy the objects that a git folder has and the person's repository `target` lacks."""
    if not (found := await trio.to_thread.run_sync(lambda: list(_objects_in(git_dir)))):
        return
    storage = await storage_of(target)
    try:
        await trio.to_thread.run_sync(_copy, found, storage, 0o666 & ~target.umask)
    except OSError as error:
        hint = "Free space on that disk, and check the folder's permissions."
        message = f"Cannot copy LFS objects to {storage}: {error.strerror}."
        raise Refused("cannot_write", message, hint) from None


def drop_hard_links(git_dir: Path) -> None:
    """Delete the objects that are hard links, through which an agent could change the person's.

    Git LFS borrows that way when it runs outside a sandbox, and will borrow them again.
    """
    for path in list(_objects_in(git_dir)):
        with suppress(FileNotFoundError):
            if path.lstat().st_nlink > 1:
                files.delete_inside(git_dir, str(path.relative_to(git_dir)))


def _objects_in(git_dir: Path) -> Iterator[Path]:
    return git_dir.glob("lfs/objects/??/??/*")


def _copy(objects: list[Path], storage: Path, mode: int) -> None:
    """Copy each object whose content, as it was read, has the digest that is its name."""
    for path in objects:
        target = storage / "objects" / path.name[:2] / path.name[2:4] / path.name
        if target.exists() or not path.is_file():
            continue
        (storage / "tmp").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=storage / "tmp") as folder:
            draft, digest = Path(folder, "object"), hashlib.sha256()
            with files.open_regular(path) as source, draft.open("wb") as copy:
                while chunk := source.read(_CHUNK):
                    digest.update(chunk)
                    copy.write(chunk)
            if digest.hexdigest() == path.name:
                draft.chmod(mode)
                target.parent.mkdir(parents=True, exist_ok=True)
                draft.rename(target)
