"""Copying a private repository's work to the person's repository.

Commits only ever leave by a fetch, and Rhizo alone decides which ref they get.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from rhizod.base.git import NO_HOOKS, Git
from rhizod.base.private_repositories import PrivateRepository
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.workspace import branches, lfs, submodules
from rhizod.work.workspace.imports import Imports
from rhizod.work.workspace.trusted_settings import TrustedSettings

IN_SUBMODULES = "refs/rhizo/exported/"


class GivenBranch(Model):
    """A branch of the person's repository that one private repository may export to."""

    name: str
    git_dir: Path
    tip: str = ""
    """The last commit that both repositories had there. The agent may rewrite that much."""


class GivenBranches:
    def __init__(self, daemon: Daemon) -> None:
        self.table = daemon.database.table("given_branches", GivenBranch)
        """By the person's repository and the branch."""


class Exports:
    """Exports one private repository's branches and commits."""

    def __init__(self, daemon: Daemon, team: TrustedSettings, private: PrivateRepository) -> None:
        self._team, self._private, self._person = team, private, team.git()
        self._imports = Imports(team, private)
        self._table = daemon.service(GivenBranches).table

    def give(self, branch: str, tip: str = "") -> None:
        """Let this repository, and no other, export a branch, if that is one of Rhizo's."""
        is_ours = branch.startswith(branches.PREFIX) and branch != self._team.branch
        if is_ours and (tip or branch not in self._given):
            self._save(branch, tip)

    def forget(self, *, besides: Collection[str] = ()) -> None:
        for name in self._given.keys() - besides:
            del self._table[self._key(name)]

    async def export(self, commit: str | None = None) -> None:
        """Export `commit`, the given branch that is checked out, and any other that has moved."""
        own, given = self._imports.git, self._given
        fields = "--format=%(objectname) %(refname:strip=2) %(HEAD)"
        due, present = dict[str, str](), set[str]()
        for line in (await own.text("for-each-ref", fields, "refs/heads")).split("\n"):
            tip, name, is_current = line.split(" ", 2) if line else ("", "", "")
            present.add(name)
            if name not in given or name == self._team.branch:
                continue
            if tip != given[name] or (is_current == "*" and not await self._person.tip(name)):
                due[name] = tip
        self.forget(besides=present)
        wanted = {*due.values(), *filter(None, [commit])}
        if wanted and (new := wanted - {await self._imports.pinned()}):
            await self._fetch(new)
        for name, tip in due.items():
            await self._update(name, given[name], tip)

    async def _fetch(self, commits: Collection[str]) -> None:
        await self._person.fetch(self._imports.git, commits)
        await lfs.export(self._private.git_dir, self._person)
        original, worktree = map(self._team.git, (self._team.checkout, self._private.worktree))
        await _export_submodules(original, worktree, commits)
        # The agent may have used commits of the person's that only a branch keeps from `git gc`.
        await self._imports.copy([*commits, *(f"^{tip}" for tip in self._given.values() if tip)])

    async def _update(self, branch: str, agreed: str, tip: str) -> None:
        """Move the person's branch, unless that would undo their commits or move their HEAD."""
        person = self._person
        if (old := await person.tip(branch)) != tip:
            if old and old != agreed and not await person.contains(tip, old):
                return
            if old and any(each.branch == branch for each in await person.worktrees()):
                return
            update = ("update-ref", "--no-deref", "-m", "rhizo: export", f"refs/heads/{branch}")
            if not (await person.run(*NO_HOOKS, *update, tip, old or "")).ok:
                return
        if branch in self._given:
            self._save(branch, tip)

    @property
    def _given(self) -> dict[str, str]:
        own = (each for each in self._table.values() if each.git_dir == self._private.git_dir)
        return {each.name: each.tip for each in own}

    def _key(self, branch: str) -> str:
        return f"{self._team.repository} {branch}"

    def _save(self, branch: str, tip: str) -> None:
        given = GivenBranch(name=branch, git_dir=self._private.git_dir, tip=tip)
        self._table[self._key(branch)] = given


async def _export_submodules(original: Git, worktree: Git, commits: Collection[str]) -> None:
    """Give the person's clones of submodules the commits that `commits` name and no ref keeps."""
    async for path, clone, inner in submodules.clones(original, worktree):
        named = {await original.entry(commit, path) for commit in commits}
        if not (new := [each for each in named if each and not await _keeps(clone, each)]):
            continue
        with suppress(Refused):  # a commit that nobody has is refused when it is to land
            await clone.fetch(inner, new)
            await lfs.export(Path(await inner.text("rev-parse", "--absolute-git-dir")), clone)
            for commit in new:
                await clone.text(*NO_HOOKS, "update-ref", f"{IN_SUBMODULES}{commit}", commit)
            await _export_submodules(clone, inner, new)


async def _keeps(git: Git, commit: str) -> bool:
    """Whether a ref reaches a commit, so that `git gc` leaves it."""
    ran = await git.run("for-each-ref", "--count=1", f"--contains={commit}")
    return ran.ok and bool(ran.stdout)
