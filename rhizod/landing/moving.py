"""Moving the branch, and the files of its checkout, only where that can harm nobody's work."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import trio

from rhizod import children, git
from rhizod.git import Git
from rhizod.repository import Repository
from rhizod.rpc.errors import Refused
from rhizod.workspace.teams import Team

PATIENCE = 120
"""Seconds for which a move that has begun may go on after its daemon has ended."""
MOST_PATHSPECS = 200
_SUBMODULE = "160000"


class Blocked(Exception):
    """Its text says what is in the way, and what the person can do about that."""


@dataclass(frozen=True)
class Change:
    """One line of git's raw diff format."""

    path: str
    old_mode: str
    mode: str
    old_blob: str
    blob: str
    letter: str

    @property
    def is_new(self) -> bool:
        """Git tracks no file there now."""
        return self.letter == "A" or (self.letter == "T" and self.old_mode == _SUBMODULE)

    @property
    def is_removed(self) -> bool:
        return self.letter == "D"


@dataclass(frozen=True)
class Move:
    team: Team
    lock: children.Lock
    branch: str
    old: str
    new: str

    async def check(self) -> Path | None:
        """Where the branch is checked out, if anywhere. Raises `Blocked`, and changes nothing."""
        try:
            checkout = await checkout_of(self.team, self.branch)
            await trio.to_thread.run_sync(self._require_at_rest, checkout)
            if checkout and (operation := await self.team.git(checkout).operation()):
                raise _busy(operation, self.branch, checkout)
            files = checkout and await self._in_the_way(self.team.git(checkout, self.lock))
        except Refused as refusal:
            raise Blocked(f"{refusal.message}\n{refusal.hint}") from None
        except OSError as error:
            raise Blocked(f"Cannot read {error.filename}: {error.strerror}.") from None
        if files:
            raise Blocked(
                f"It would overwrite work in {checkout} that is not committed: "
                f"{git.listed(files)}. Commit, stash or move that."
            )
        return checkout

    async def make(self, reason: str) -> None:
        """Raises `Blocked` unless the branch has moved. It cannot be cancelled once begun."""
        checkout = await self.check()
        program = (sys.executable, "-I", "-S", Path(__file__).with_name("_move.py"))
        arguments = (f"refs/heads/{self.branch}", self.old, self.new, reason)
        with trio.CancelScope(shield=True):
            try:
                ran = await children.run(
                    [*program, *arguments, "checkout" if checkout else "branch"],
                    cwd=checkout or self.team.repository,
                    env=self.team.git_env,
                    timeout=git.TIMEOUT,
                    tail=2000,
                    lock=self.lock,
                    umask=self.team.umask,
                    patience=PATIENCE,
                )
            except OSError as error:
                raise Blocked(f"Cannot use {error.filename}: {error.strerror}.") from None
        if not ran.ok:
            raise Blocked(f"Git would not move {self.branch}: {ran.output or ran.problem}")

    def _require_at_rest(self, checkout: Path | None) -> None:
        """A rebase or bisect detaches HEAD, and aborting a rebase would erase the landing."""
        common = self.team.repository
        for git_dir in (common, *common.glob("worktrees/*")):
            if operation := _operation_on(self.branch, git_dir):
                linked = _lines(git_dir / "gitdir")
                worktree = Path(linked[0]).parent if linked else self.team.checkout
                raise _busy(operation, self.branch, worktree)
        if not checkout:
            return
        found = Repository.around(checkout)
        if not found or (found.worktree, found.common_dir) != (checkout, common):
            raise Blocked(f"{self.branch} is checked out in {checkout}, which is not there.")

    async def _in_the_way(self, checkout: Git) -> set[str]:
        changes = await changes_in(checkout, "diff-tree", self.old, self.new)
        options = ("--porcelain=v2", "-z", "--no-renames", "-uno", "--ignore-submodules=all")
        paths = changes if len(changes) <= MOST_PATHSPECS else ()
        status = await checkout.fields("--literal-pathspecs", "status", *options, "--", *paths)
        return await trio.to_thread.run_sync(_endangered, checkout.folder, changes, status)


async def checkout_of(team: Team, branch: str) -> Path | None:
    worktrees = await team.git().worktrees()
    paths = [each.path for each in worktrees if each.branch == branch and not each.is_gone]
    if len(paths) > 1:
        where = " and ".join(map(str, paths))
        raise Blocked(f"{branch} is checked out in {where}. Keep it in only one.")
    # With --separate-git-dir, git names its own folder as the main worktree.
    return team.checkout if paths == [team.repository] else next(iter(paths), None)


async def changes_in(checkout: Git, command: str, *arguments: str) -> dict[str, Change]:
    """What `diff-tree` or `diff-index` finds, by path."""
    raw = await checkout.fields(command, "-r", "-z", "--no-renames", *arguments, "--")
    lines = zip(raw[::2], raw[1::2], strict=True)
    return {path: Change(path, *header[1:].split()) for header, path in lines}


def _endangered(root: Path, changes: dict[str, Change], status: list[str]) -> set[str]:
    """Git would refuse most of these itself, but it overwrites ignored files unasked."""
    found, followed = set[str](), set[str]()
    for entry in status:
        fields = entry.split(" ", 10 if entry.startswith("u") else 8)
        if change := changes.get(fields[-1]):
            is_done = fields[1].endswith(".") and fields[7] == change.blob  # before a power cut
            (followed if is_done else found).add(change.path)
    removed = {path.casefold(): path for path, change in changes.items() if change.is_removed}

    def is_going(name: str) -> bool:
        """On a disk that ignores case, a file also answers to the spelling that replaces it."""
        if not (old := removed.get(name.casefold())) or not os.path.lexists(root / old):
            return False
        return os.path.samestat((root / old).lstat(), (root / name).lstat())

    for path, change in changes.items():
        if change.is_new and path not in followed:
            found.update(name for name in _occupants(root, path) if not is_going(name))
    return found


def _occupants(root: Path, path: str) -> list[str]:
    """What would have to go for a file to be written at `path`."""
    for each in (*reversed(Path(path).parents[:-1]), Path(path)):
        if not os.path.lexists(root / each):
            return []
        if (root / each).is_symlink() or not (root / each).is_dir():
            return [str(each)]
    inside = (each for each in (root / path).rglob("*") if each.is_symlink() or not each.is_dir())
    return [str(each.relative_to(root)) for each in inside]


def _operation_on(branch: str, git_dir: Path) -> str | None:
    rebased = ("rebase-merge/head-name", "rebase-merge/update-refs", "rebase-apply/head-name")
    if any(f"refs/heads/{branch}" in _lines(git_dir / name) for name in rebased):
        return "rebase"
    return "bisect" if branch in _lines(git_dir / "BISECT_START") else None


def _lines(file: Path) -> list[str]:
    try:
        return os.fsdecode(file.read_bytes()).splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []


def _busy(operation: str, branch: str, worktree: Path) -> Blocked:
    return Blocked(f"A {operation} on {branch} is in progress in {worktree}. Finish or abort it.")
