"""The branches that Rhizo makes for agents, and switching an agent's worktree between them."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import count
from operator import attrgetter
from pathlib import Path

import trio

from rhizod.base import disk, private_repositories
from rhizod.base.concurrency import gather
from rhizod.base.git import NO_HOOKS, Git
from rhizod.base.repository import Repository
from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace import files
from rhizod.work.workspace.trunk import Trunk

PREFIX = "rhizo/"


async def require_room(git: Git) -> None:
    """Raise if a branch `rhizo` exists, since git then forbids branches below `rhizo/`."""
    if await git.tip(name := PREFIX.rstrip("/")):
        raise Refused(
            "branch_in_the_way",
            f"Agents' branches are named {PREFIX}NAME, which git forbids beside the branch {name}.",
            f"Rename that one: `git branch -m {name} {name}-work`.",
        )


async def unused_name(git: Git, words: str) -> str:
    """Return a branch name below `rhizo/` that is made from `words` and is not taken."""
    stem = PREFIX + re.sub(r"[^\w-]+", "-", words)[:100]
    repositories = [git]
    if private := await git.private():
        repositories.append(git.at_git_dir(private.common_dir))
    for number in count(1):
        branch = stem if number == 1 else f"{stem}-{number}"
        if not any([await each.tip(branch) for each in repositories]):
            break
    return branch


async def finished(
    trunk: Trunk, *, among: Collection[str] | None = None, freed: Collection[str] = ()
) -> list[str]:
    """Rhizo's branches that hold no unlanded work and are checked out nowhere.

    `freed` names branches whose worktree is about to be removed. They count as not checked out.
    """
    git = trunk.git
    in_use = await checked_out(git) - set(freed)
    tip = await trunk.start()

    async def listed(relation: str) -> list[list[str]]:
        fields = "--format=%(refname:strip=2) %(objectname)"
        found = await git.text("for-each-ref", fields, f"{relation}={tip}", f"refs/heads/{PREFIX}")
        rows = (line.split(" ") for line in found.split("\n") if line)
        wanted = (row for row in rows if among is None or row[0] in among)
        return [row for row in wanted if row[0] not in {*in_use, trunk.branch}]

    merged, others = await gather(lambda: listed("--merged"), lambda: listed("--no-merged"))
    squashed = [name for name, commit in others if await trunk.has(commit, tip)]
    return sorted([*(name for name, _ in merged), *squashed])


async def checked_out(git: Git) -> set[str]:
    """The branches that are checked out in the person's repository `git`, or in private ones."""
    found = {each.branch for each in await git.worktrees()}
    for private in private_repositories.within(git.folder):
        with suppress(Refused):  # one agent's broken repository must not hold up the others
            own = Repository(private.worktree, private.git_dir, private.common_dir)
            named = await disk.read(own.git_dir, attrgetter("branch"), own)
            found.add(named or await git.at_git_dir(own.git_dir).branch() or "")
    return found


async def delete(git: Git, names: list[str]) -> None:
    """Delete branches from the person's repository, and from private ones that have no more."""
    if not names:
        return
    for private in private_repositories.within(git.folder):
        with suppress(Refused):
            if await disk.read(private.git_dir, _may_have, private.git_dir, names):
                await _delete_copies(git, git.at_git_dir(private.git_dir), names)
    await git.run("branch", "-D", "--", *names)  # git keeps one that is checked out by now


def _may_have(git_dir: Path, names: list[str]) -> bool:
    """Whether a git folder may have one of these branches. This saves starting a sandbox."""
    places = ("packed-refs", "reftable", *(f"refs/heads/{name}" for name in names))
    return any((git_dir / each).exists() for each in places)


async def _delete_copies(person: Git, private: Git, names: list[str]) -> None:
    fields = "--format=%(objectname) %(refname:strip=2)"
    listed = await private.text("for-each-ref", fields, *(f"refs/heads/{each}" for each in names))
    for commit, name in (line.split(" ") for line in listed.split("\n") if line):
        if (tip := await person.tip(name)) and await private.contains(tip, commit):
            await private.run(*NO_HOOKS, "branch", "-D", "--", name)


async def switch(git: Git, branch: str, commit: str, changed: set[str]) -> None:
    """Put a branch at `commit` and check it out, or else leave the worktree as it was.

    `changed` are the files that differ between HEAD and `commit`. None may have uncommitted edits.
    """
    try:
        await git.text(
            "checkout", "-q", "--no-track", "--no-overwrite-ignore", "-B", branch, commit
        )
    except Refused:  # a filter or a full disk stops git half way
        await restore(git, changed & set(await git.uncommitted("all")))
        raise


async def restore(git: Git, names: set[str]) -> None:
    """Put files back as the index has them, and delete those that it lacks."""
    tracked = names & set(await git.fields("ls-files", "-z"))
    for name in names - tracked:
        await trio.to_thread.run_sync(files.delete_inside, git.folder, name)
    asked = b"".join(os.fsencode(name) + b"\0" for name in tracked)
    await git.text("checkout-index", "--force", "--index", "-z", "--stdin", stdin=asked)
