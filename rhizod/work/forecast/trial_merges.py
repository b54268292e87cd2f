"""Trial merges of worktrees. What git writes goes to a scratch folder, not to the repository."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from rhizod.base import disk
from rhizod.base.git import Git
from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace import history
from rhizod.work.workspace.merges import merge_trees, with_parents
from rhizod.work.workspace.snapshots import commit_tree, snapshot
from rhizod.work.workspace.trunk import Trunk


@dataclass(frozen=True)
class WorktreeOverlap:
    """The files that two worktrees have both changed, and those that would not merge."""

    worktrees: tuple[Path, ...]
    """Two worktrees, or a single one that conflicts with the tip."""
    files: frozenset[str]
    conflicts: frozenset[str]


@dataclass
class Comparison:
    overlaps: list[WorktreeOverlap] = field(default_factory=list)
    unread: dict[Path, str] = field(default_factory=dict)
    """The worktrees that were left out, and why."""


class _Changes:
    """The files in which some work differs from the commit `base`."""

    def __init__(self, git: Git, base: str, files: Iterable[str], removed: Iterable[str]) -> None:
        self._git, self._base = git, base
        self.files, self._removed = set(files), set(removed)
        self._folders = _folders_of(self.files)
        kept = self.files - self._removed
        self._renamable = _folders_of(self._removed) - _folders_of(kept) if kept else set()
        """The folders that lost files and gained none. A rename also needs a file that is new."""
        self._is_emptied: dict[str, bool] = {}

    @classmethod
    async def between(cls, git: Git, base: str, commit: str) -> "_Changes":
        options = ("-r", "-z", "--name-status", "--no-renames")
        fields = await git.fields("diff-tree", *options, base, commit)
        kinds = dict(zip(fields[1::2], fields[::2], strict=True))
        return cls(git, base, kinds, (file for file, kind in kinds.items() if kind == "D"))

    async def may_conflict_with(self, other: "_Changes") -> bool:
        """Whether a merge of the two could conflict."""
        return (
            not self.files.isdisjoint(other.files)
            or await self._displaces(other._folders)
            or await other._displaces(self._folders)
        )

    async def _displaces(self, folders: set[str]) -> bool:
        """Whether this work has a file in the place of one of `folders`, or may have renamed one.

        Git treats a folder as renamed only if none of its files is left.
        """
        if not self.files.isdisjoint(folders):
            return True
        for folder in self._renamable & folders:
            # Try a subfolder first: if that keeps a file, the whole folder need not be listed.
            sample = next(file for file in self._removed if file.startswith(f"{folder}/"))
            if await self._empties(sample.rpartition("/")[0]) and await self._empties(folder):
                return True
        return False

    async def _empties(self, folder: str) -> bool:
        """Whether this work removes every file in `folder`."""
        if folder not in self._is_emptied:
            command = ("--literal-pathspecs", "ls-tree", "-r", "-z", "--name-only")
            files = await self._git.fields(*command, self._base, "--", f"{folder}/")
            self._is_emptied[folder] = self._removed.issuperset(files)
        return self._is_emptied[folder]


@dataclass
class _Work:
    """One worktree's unlanded work, committed or not."""

    worktree: Git
    """It writes new objects to `scratch`."""
    scratch: Path
    base: str
    changes: _Changes
    squashed: list[str]
    """Its newest commits that the trunk has taken in another form."""
    on_tip: str = ""
    """A commit of the work merged with the tip, so that landed changes count as nobody's work."""
    conflicts: frozenset[str] = frozenset()
    """The files in which the work conflicts with the tip."""


async def compare(trunk: Trunk, folders: list[Path], tip: str, *, with_tip: bool) -> Comparison:
    """Find the overlaps among the worktrees `folders` and, if `with_tip`, conflicts with `tip`."""
    found = Comparison()

    @contextmanager
    def reading(folder: Path) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            found.unread[folder] = refusal.message

    with tempfile.TemporaryDirectory(prefix="rhizo-") as scratch:
        works = list[_Work]()
        # Each has its own folder, since a confined agent's code may run in git and write there.
        for number, folder in enumerate(folders):
            with reading(folder):
                git = await _writing_to(own := Path(scratch, str(number)), trunk.git, folder)
                works += filter(None, [await _work_in(trunk, git, own, tip)])
        # Most work overlaps no other, and then its files need not be read.
        for work in works:
            with reading(work.worktree.folder):
                if await _may_conflict_with_any(work, works) or (
                    with_tip and await _may_conflict_with_landed(work, tip)
                ):
                    await _put_on_tip(work, tip)
        tried = [work for work in works if work.on_tip]
        for one, other in combinations(tried, 2):
            if await one.changes.may_conflict_with(other.changes):
                conflicts = await _conflicts_between(one, other)
                pair = (one.worktree.folder, other.worktree.folder)
                if files := conflicts.union(one.changes.files & other.changes.files):
                    found.overlaps.append(WorktreeOverlap(pair, files, conflicts))
        found.overlaps += (
            WorktreeOverlap((work.worktree.folder,), work.conflicts, work.conflicts)
            for work in tried
            if with_tip and work.conflicts
        )
    return found


async def _writing_to(scratch: Path, repository: Git, folder: Path) -> Git:
    """Return a git for a worktree that reads its objects, and writes new ones to `scratch`."""
    private = await (git := repository.at(folder)).private()
    objects = (private.git_dir if private else repository.folder) / "objects"
    (scratch / "info").mkdir(parents=True)
    (scratch / "info" / "alternates").write_bytes(os.fsencode(objects))
    return git.with_env(GIT_OBJECT_DIRECTORY=str(scratch)).with_writable(scratch)


async def _conflicts_between(one: _Work, other: _Work) -> frozenset[str]:
    """Merge two snapshots, in a sandbox if either comes from one."""
    here, there = (other, one) if await other.worktree.private() else (one, other)
    git = here.worktree.with_env(GIT_ALTERNATE_OBJECT_DIRECTORIES=str(there.scratch))
    return (await merge_trees(git, one.on_tip, other.on_tip))[1]


async def _work_in(trunk: Trunk, worktree: Git, scratch: Path, tip: str) -> _Work | None:
    """Return a worktree's unlanded work. None if it has none, or shares no history with `tip`."""
    if not (head := await worktree.commit("HEAD")):
        return None
    if not (base := tip if head == tip else await worktree.ask("merge-base", tip, head)):
        return None
    squashed = []
    if base != head:
        lacking = await history.commits(worktree, [head], beyond=[tip])
        squashed = history.heads_of((await trunk.merged_part(worktree, lacking, tip)).commits)
    if squashed:
        base = await worktree.text("merge-base", head, tip, *squashed)
    committed = await worktree.changed(base, head) if base != head else []
    if not (files := {*committed, *await worktree.uncommitted("all")}):
        return None
    removed = await disk.read(worktree.folder, _missing, worktree.folder, files)
    return _Work(worktree, scratch, base, _Changes(worktree, base, files, removed), squashed)


def _missing(folder: Path, files: set[str]) -> list[str]:
    return [file for file in files if not os.path.lexists(f"{folder}/{file}")]


def _folders_of(files: Iterable[str]) -> set[str]:
    """The folders that hold these files, at any depth."""
    folders = set()
    for path in files:
        folder = path
        while (folder := folder.rpartition("/")[0]) and folder not in folders:
            folders.add(folder)
    return folders


async def _may_conflict_with_any(work: _Work, works: list[_Work]) -> bool:
    for other in works:
        if other is not work and await work.changes.may_conflict_with(other.changes):
            return True
    return False


async def _may_conflict_with_landed(work: _Work, tip: str) -> bool:
    return work.base != tip and await work.changes.may_conflict_with(
        await _Changes.between(work.worktree, work.base, tip)
    )


async def _put_on_tip(work: _Work, tip: str) -> None:
    """Snapshot a worktree, merge the snapshot with `tip`, and record the result in `work`."""
    git = work.worktree
    commit = await snapshot(git, "Forecast", "-c", f"lfs.storage={work.scratch}/lfs")
    work.changes = await _Changes.between(git, work.base, commit)  # an edit may undo a commit
    if work.base != tip:
        landed = await with_parents(git, tip, work.squashed)
        tree, work.conflicts = await merge_trees(git, landed, commit)
        parents = [tip] if work.squashed else [tip, commit]
        commit = await commit_tree(git, tree, "Forecast", *parents)
    work.on_tip = commit
