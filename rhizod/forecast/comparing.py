"""Trial merges of worktrees. What git writes goes to a scratch folder, not to the repository."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from rhizod.git import Git
from rhizod.rpc.errors import Refused
from rhizod.workspace.snapshots import commit_tree, snapshot


@dataclass(frozen=True)
class Clash:
    worktrees: tuple[Path, ...]
    """Two, or one that conflicts with the tip."""
    files: frozenset[str]
    conflicts: frozenset[str]


@dataclass
class Comparison:
    clashes: list[Clash] = field(default_factory=list)
    unread: dict[Path, str] = field(default_factory=dict)
    """The worktrees that were left out, and why."""


@dataclass
class _Work:
    worktree: Git
    base: str
    files: set[str]
    on_tip: str = ""
    """A commit of it as it would land, so that what has landed counts as nobody's work."""
    conflicts: frozenset[str] = frozenset()
    """With the tip."""


async def compare(repository: Git, folders: list[Path], tip: str, *, with_tip: bool) -> Comparison:
    """`repository` is in the git folder that the worktrees share. Their work starts from `tip`."""
    found = Comparison()

    @contextmanager
    def reading(folder: Path) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            found.unread[folder] = refusal.message

    with tempfile.TemporaryDirectory(prefix="rhizo-") as scratch:
        git, works = _writing_to(Path(scratch), repository), list[_Work]()
        for folder in folders:
            with reading(folder):
                works += filter(None, [await _work_in(git.at(folder), tip)])
        # Most work meets no other, and then its files need not be read.
        for work in works:
            meets = any(work.files & other.files for other in works if other is not work)
            with reading(work.worktree.folder):
                if meets or (with_tip and await _meets_landed(work, tip)):
                    await _put_on_tip(work, tip, scratch)
        tried = [work for work in works if work.on_tip]
        for one, other in combinations(tried, 2):
            if shared := one.files & other.files:
                _, conflicts = await _merge(one.worktree, one.on_tip, other.on_tip)
                pair = (one.worktree.folder, other.worktree.folder)
                found.clashes.append(Clash(pair, conflicts.union(shared), conflicts))
        found.clashes += (
            Clash((work.worktree.folder,), work.conflicts, work.conflicts)
            for work in tried
            if with_tip and work.conflicts
        )
    return found


def _writing_to(scratch: Path, repository: Git) -> Git:
    (scratch / "info").mkdir()
    (scratch / "info" / "alternates").write_bytes(os.fsencode(repository.folder / "objects"))
    return repository.with_env(GIT_OBJECT_DIRECTORY=str(scratch))


async def _work_in(worktree: Git, tip: str) -> _Work | None:
    if not (head := await worktree.commit("HEAD")):
        return None
    if not (base := tip if head == tip else await worktree.ask("merge-base", tip, head)):
        return None
    committed = await worktree.changed(base, head) if base != head else []
    files = {*committed, *await worktree.uncommitted("all")}
    return _Work(worktree, base, files) if files else None


async def _meets_landed(work: _Work, tip: str) -> bool:
    return work.base != tip and not work.files.isdisjoint(
        await work.worktree.changed(work.base, tip)
    )


async def _put_on_tip(work: _Work, tip: str, scratch: str) -> None:
    git = work.worktree
    commit = await snapshot(git, "Forecast", "-c", f"lfs.storage={scratch}/lfs")
    work.files = set(await git.changed(work.base, commit))  # an edit may have undone a commit
    if work.base != tip:
        tree, work.conflicts = await _merge(git, tip, commit)
        commit = await commit_tree(git, tree, "Forecast", tip, commit)
    work.on_tip = commit


async def _merge(git: Git, ours: str, theirs: str) -> tuple[str, frozenset[str]]:
    """The merged tree, and the files in conflict."""
    command = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
    ran = await git.run(*command)
    if ran.stopped or ran.code not in (0, 1) or not ran.stdout:
        raise git.failure(command, ran)
    tree, *conflicts = filter(None, os.fsdecode(ran.stdout).split("\0"))
    return tree, frozenset(conflicts)
