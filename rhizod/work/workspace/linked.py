"""Git's linked worktrees: adding, finding and deleting one.

This is one of two ways in which a worktree is tied to its repository. `private.py` has the other.
"""

import os
from contextlib import suppress
from pathlib import Path

import trio

from rhizod.base import disk
from rhizod.base.git import NO_HOOKS, Git
from rhizod.base.repository import Repository
from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace import files


async def add(repository: Git, folder: Path, start: str, *options: str) -> Path:
    """Add a worktree that has no files yet, and return its git folder."""
    try:
        await trio.to_thread.run_sync(_make_room, folder)
    except OSError as error:
        raise Refused(
            "cannot_write",
            f"Cannot make the worktree {folder}: {error.strerror}.",
            'Name another place in .rhizo.toml, as in `worktree.folder = "~/worktrees/shop"`.',
        ) from None
    add = ("worktree", "add", "--quiet", "--no-checkout", *options)
    await repository.text(*NO_HOOKS, *add, str(folder), start)
    return await disk.read(folder, _share_keys, folder)


async def delete(repository: Git, folder: Path) -> None:
    """Delete a worktree whatever it holds, with git's record of it and of any inside it."""
    try:
        await trio.to_thread.run_sync(files.delete, folder)
    except OSError as error:  # a container may have left files of root's there
        message = f"Cannot delete {error.filename} in {folder}: {error.strerror}."
        raise Refused("cannot_write", message, "Delete that folder yourself.") from None
    for each in await repository.worktrees():
        if each.path.is_relative_to(folder):
            await repository.text("worktree", "remove", "--force", "--force", str(each.path))


def git_dir_of(folder: Path, repository: Path) -> Path | None:
    """The git folder of `folder`, if that is a linked worktree of `repository`. Reads the disk."""
    with suppress(OSError):
        if (found := Repository.at(folder)) and found.git_dir != found.common_dir == repository:
            return found.git_dir
    return None


def find_moved(git_dir: Path, repository: Path, near: list[Path]) -> Path | None:
    """Where the worktree with this git folder is now. Reads the disk.

    Git knows after `git worktree move`. After a plain `mv`, the folders in `near` are searched.
    """
    places = [marker.parent for each in near for marker in each.glob("*/.git")]
    if recorded := worktree_of(git_dir):
        places.insert(0, recorded)
    return next((each for each in places if git_dir_of(each, repository) == git_dir), None)


def worktree_of(git_dir: Path) -> Path | None:
    """The folder that git has on record for a linked worktree's git folder. Reads the disk."""
    if git_dir.parent.name != "worktrees" or not (pointer := git_dir / "gitdir").exists():
        return None
    return (git_dir / os.fsdecode(pointer.read_bytes()).strip()).resolve().parent


def written_by_commits(repository: Repository) -> list[Path]:
    """The folders outside a worktree to which a commit there writes. Reads the disk."""
    if repository.git_dir == repository.common_dir:
        return []
    if repository.private:
        return [repository.git_dir]
    shared = (repository.common_dir / name for name in ("objects", "refs", "logs", "reftable"))
    return [repository.git_dir, *filter(Path.exists, shared)]


def _make_room(folder: Path) -> None:
    """Make the parent folder, and hide the worktree from any repository that lies around it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    if not (outer := Repository.around(folder.parent)):
        return
    exclude = outer.common_dir / "info" / "exclude"
    line = os.fsencode(files.ignore_pattern(f"{folder.relative_to(outer.worktree)}/"))
    text = exclude.read_bytes() if exclude.exists() else b""
    if line not in text.splitlines():
        exclude.parent.mkdir(exist_ok=True)
        with exclude.open("ab") as file:
            file.write(line + b"\n" if text[-1:] in b"\n" else b"\n" + line + b"\n")


def _share_keys(folder: Path) -> Path:
    """Link git-crypt's keys into a worktree's git folder, where git-crypt looks for them.

    Return that git folder.
    """
    found = Repository.at(folder)
    assert found
    if (keys := found.common_dir / "git-crypt").is_dir():
        (found.git_dir / keys.name).symlink_to(os.path.relpath(keys, found.git_dir))
    return found.git_dir
