"""Keeping a worktree's submodules at the commits that its HEAD names.

Only submodules that the person has initialised are fetched, and only from the addresses in their
own git config. An address that a commit puts in `.gitmodules` is never used by itself.
"""

import os
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import trio

from rhizod.base.git import AS_RHIZO, NO_HOOKS, SUBMODULE_MODE, Git
from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace import files

_OPTIONS = (*NO_HOOKS, "-c", "protocol.file.allow=always")


@dataclass(frozen=True)
class Submodule:
    name: str
    path: str
    commit: str
    url: str
    """The submodule's address in `.gitmodules`."""


async def declared_in(git: Git) -> list[Submodule]:
    """The submodules that a worktree's `.gitmodules` and its index both have."""
    if not await trio.Path(git.folder, ".gitmodules").exists():
        return []
    query = ("config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\.")
    entries = (await git.ask(*query) or "").split("\0")[:-1]
    values = dict(entry.removeprefix("submodule.").partition("\n")[::2] for entry in entries)
    names = {
        path: key.removesuffix(".path")
        for key, path in values.items()
        if key.endswith(".path") and files.is_plain(path)
    }
    found = []
    for entry in await git.fields("ls-files", "--stage", "-z"):
        if entry.startswith(SUBMODULE_MODE) and (path := entry.partition("\t")[2]) in names:
            url = values.get(f"{names[path]}.url", "")
            found.append(Submodule(names[path], path, entry.split()[1], url))
    return found


async def checked_out_in(git: Git) -> list[Path]:
    """The folders of all submodules that have files, nested ones included."""
    found = []
    for each in await declared_in(git):
        if await _is_checked_out(folder := git.folder / each.path):
            found += [folder, *await checked_out_in(git.at(folder))]
    return found


async def not_checked_out_in(git: Git) -> list[Path]:
    """The folders of submodules that are not checked out. Git overlooks any files in them."""
    places = [git, *map(git.at, await checked_out_in(git))]
    folders = [place.folder / each.path for place in places for each in await declared_in(place)]
    return [folder for folder in folders if not await _is_checked_out(folder)]


async def uncommitted(git: Git) -> list[str]:
    """Changed and untracked files. Those in a submodule are named in place of that submodule."""
    if not (names := await git.uncommitted("all")):
        return []
    for each in await declared_in(git):
        if each.path in names and await _is_checked_out(folder := git.folder / each.path):
            inside = await uncommitted(git.at(folder))
            names += (f"{each.path}/{name}" for name in inside)
            if inside and await git.at(folder).commit("HEAD") == await git.entry("HEAD", each.path):
                names.remove(each.path)
    return names


async def stash(git: Git, message: str) -> list[Path]:
    """Stash the uncommitted work of each submodule, and return the folders that had some."""
    stashed = []
    for folder in reversed(await checked_out_in(git)):
        inner = git.at(folder).with_env(**AS_RHIZO)
        if await inner.uncommitted():
            await inner.text(*NO_HOOKS, "stash", "push", "--include-untracked", "-m", message)
            stashed.append(folder)
    return stashed


async def fetch_from(git: Git, other: Git) -> None:
    """Fetch the commits that another worktree's submodules are at, which may not be pushed."""
    if await other.private():  # its commits come by way of the person's clones, as in `supply`
        return
    for folder in await checked_out_in(other):
        if await _is_checked_out(own := git.folder / folder.relative_to(other.folder)):
            await git.at(own).run(*_OPTIONS, "fetch", "--quiet", str(folder), "HEAD")


async def clones(original: Git, other: Git) -> AsyncIterator[tuple[str, Git, Git]]:
    """Yield the path and both clones of each submodule that two worktrees have checked out.

    The paths are read from `original`, the person's checkout.
    """
    for each in await declared_in(original):
        ours, theirs = (git.at(git.folder / each.path) for git in (original, other))
        if await _is_checked_out(ours.folder) and await _is_checked_out(theirs.folder):
            yield each.path, ours, theirs


async def supply(git: Git, original: Git, commit: str) -> None:
    """Give a worktree's submodules the commits that `commit` names, from the person's clones.

    With these, `git submodule update` needs no network.
    """
    async for path, source, inner in clones(original, git):
        with suppress(Refused):  # whatever needs the commit will say that it is missing
            if (wanted := await original.entry(commit, path)) and not await inner.commit(wanted):
                await _obtain(source, wanted)
                refspec = f"{wanted}:refs/remotes/rhizo/{wanted[:12]}"
                options = ("--quiet", "--no-tags", "--no-recurse-submodules")
                await inner.text(*_OPTIONS, "fetch", *options, str(source.folder), refspec)
                await supply(inner, source, wanted)


async def check_out(git: Git, original: Path, *, force: bool = False) -> None:
    """Check out the submodules that have no files yet or, with `force`, all of them.

    `original` is the same repository in the person's checkout.
    """
    for each in await declared_in(git):
        inner = git.at(git.folder / each.path)
        if force or not await _is_checked_out(inner.folder):
            update = ("submodule", "update", "--checkout", *(["--force"] if force else []))
            offline = await _offline_options(git, each, original / each.path)
            await git.text(*_OPTIONS, *offline, "--literal-pathspecs", *update, "--", each.path)
        if await _is_checked_out(inner.folder):
            await _initialise_like(inner, inner.at(original / each.path))
            await check_out(inner, original / each.path, force=force)


async def follow(git: Git, old: str) -> None:
    """After a move from the commit `old`, move each submodule that is still where `old` had it.

    Otherwise the next `git add --all` would stage its old commit. A submodule moved by hand stays.
    """
    for change in (await git.raw_diff("diff-tree", old, "HEAD")).values():
        inner = git.at(git.folder / change.path)
        if change.old_mode != SUBMODULE_MODE or not await _is_checked_out(inner.folder):
            continue
        if await inner.commit("HEAD") != change.old_blob:
            continue
        if not await inner.text("for-each-ref", "--count=1", "--contains", "HEAD"):
            await inner.text(*NO_HOOKS, "branch", f"kept-{change.old_blob[:12]}")
        if change.mode == SUBMODULE_MODE:
            await _move(inner, change.blob)
            await follow(inner, change.old_blob)
        elif change.letter == "D" and await _holds_only_its_commit(inner):
            root = private.worktree if (private := await git.private()) else git.folder
            name = os.path.relpath(inner.folder, root)
            await trio.to_thread.run_sync(files.delete_inside, root, name)


async def _offline_options(git: Git, submodule: Submodule, original: Path) -> tuple[str, ...]:
    """Return the options that make a confined git clone a submodule from the person's clone."""
    if not (await git.private() and await _is_checked_out(original)):
        return ()
    url = await git.ask("config", "--get", f"submodule.{submodule.name}.url")
    # By a URL, since a clone from a path has hard links to the person's objects.
    return ("-c", f"url.{original.as_uri()}.insteadOf={url}") if url else ()


async def _move(inner: Git, commit: str) -> None:
    await _obtain(inner, commit)
    await inner.text(*NO_HOOKS, "checkout", "-q", "--detach", "--no-overwrite-ignore", commit)


async def _obtain(inner: Git, commit: str) -> None:
    if not await inner.commit(commit):
        await inner.run(*_OPTIONS, "fetch", "--quiet")
    if not await inner.commit(commit):  # no branch has it
        await inner.text(*_OPTIONS, "fetch", "--quiet", "origin", commit)


async def _holds_only_its_commit(inner: Git) -> bool:
    """Whether a submodule's folder can go: its history is elsewhere, and it has no other file."""
    others = await inner.text("status", "--porcelain", "--ignored", "--untracked-files=normal")
    return not others and await trio.Path(inner.folder, ".git").is_file()


async def _initialise_like(inner: Git, original: Git) -> None:
    """Copy the addresses of nested submodules from the person's clone of a submodule.

    Each worktree has its own clone of a submodule, and so its own config for nested ones.
    """
    if not await _is_checked_out(original.folder):
        return
    for each in await declared_in(inner):
        if url := await original.ask("config", "--get", key := f"submodule.{each.name}.url"):
            await inner.text("config", "--", key, url)


async def _is_checked_out(folder: Path) -> bool:
    return await trio.Path(folder, ".git").exists()
