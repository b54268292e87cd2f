"""The trunk: where new work starts, and whether some work is already in it."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from rhizod.daemon.runtime import Daemon
from rhizod.rpc.errors import Refused
from rhizod.rpc.registry import Model
from rhizod.workspace.teams import Team

MOST_REMEMBERED = 1000


@dataclass(frozen=True)
class Commit:
    id: str
    parents: list[str]
    authorship: str
    """The author's address and time, which an amend, a rebase and a cherry-pick all keep."""


@dataclass(frozen=True)
class Work:
    """The commits that a branch has and the trunk lacks, oldest first."""

    own: list[Commit]
    left_out: list[Commit]
    """Those that were taken off the trunk, or that have landed as copies."""
    is_fast_forward: bool

    def way_onto(self, branch: str) -> str:
        """The shell command with which its author puts it on top of the trunk."""
        if not self.left_out:
            return f"git merge {shlex.quote(branch)}"
        # A merge or a rebase would bring back the commits that were left out.
        picks = " ".join(each.id[:12] for each in self.own if len(each.parents) < 2)
        reset = f"git reset --keep {shlex.quote(branch)}"
        return f"{reset} && git cherry-pick {picks}" if picks else reset


class PastCommits(Model):
    """Commits that were on a branch. Its reflog also knows them, but may be off or expired."""

    ids: list[str] = []
    copies: dict[str, str] = {}
    """For each commit that landed as copies, the tip that those made."""


class TrunkHistory:
    def __init__(self, daemon: Daemon) -> None:
        self.table = daemon.database.table("trunk_history", PastCommits)


class Trunk:
    """The branch `land.branch` or, with landing off, the HEAD of the main checkout."""

    def __init__(self, daemon: Daemon, team: Team) -> None:
        self.branch = team.branch
        self._team, self.git = team, team.git()
        self._history = daemon.part(TrunkHistory).table
        self._key = f"{team.repository} {team.branch}"

    async def tip(self) -> str | None:
        """The tip of the landing branch. None if landing is off, or the branch is missing."""
        if tip := await self.git.tip(self.branch) if self.branch else None:
            self.remember(tip)
        return tip

    async def start(self) -> str:
        """The commit from which new work starts."""
        if commit := await self.tip() or await self.git.commit("HEAD"):
            return commit
        hint = "Make a first commit, or spawn with --here."
        raise Refused("no_commits", f"{self._team.checkout} has no commit to start from.", hint)

    async def has(self, commit: str) -> bool:
        """Whether a commit's work is in the trunk now, as itself or as copies."""
        return await self._contains(await self.start(), self._past.copies.get(commit, commit))

    async def adds_nothing(self, commit: str) -> bool:
        """Whether all that the trunk lacks of a commit was once on it, and was taken off."""
        return not (await self.work_in(commit, await self.start())).own

    async def work_in(self, commit: str, tip: str) -> Work:
        """What `commit` would bring to the trunk, whose tip the caller has read."""
        if not (lacking := await self._commits([commit], beyond=[tip])):
            return Work([], [], is_fast_forward=False)
        removed = await self._removed(tip)
        own, left_out = list[Commit](), list[Commit]()
        for each in lacking:
            (left_out if await self._is_among(each, removed) else own).append(each)
        return Work(own, left_out, not left_out and any(tip in each.parents for each in own))

    def remember(self, commit: str, *, copied_as: str | None = None) -> None:
        """Record that a commit's work has been on the trunk, so that it never lands again."""
        ids, copies = self._past.ids, self._past.copies
        if copied_as:
            copies = dict([*copies.items(), (commit, copied_as)][-MOST_REMEMBERED:])
        if commit not in ids or copied_as:
            ids = list(dict.fromkeys([*ids, commit]))[-MOST_REMEMBERED:]
            self._history[self._key] = PastCommits(ids=ids, copies=copies)

    async def ensure_branch(self, author: Path | None = None) -> str:
        """Return the tip of the landing branch, and create the branch if it is missing.

        It never starts from the worktree `author`, whose commits would then land unchecked.
        """
        assert self.branch
        if tip := await self.tip():
            return tip
        if await self.git.commit(f"refs/remotes/{self.branch}"):
            raise Refused(
                "no_branch",
                f"land.branch names {self.branch}, a remote's branch, and Rhizo never pushes.",
                "Name a local branch, and trust the config again.",
            )
        for start in await self._starting_refs(author):
            if commit := await self.git.commit(start):
                ref = f"refs/heads/{self.branch}"
                create = ("update-ref", "-m", "rhizo: create", ref, commit, "")
                ran = await self.git.run(*create)
                if tip := await self.tip():  # perhaps from another caller who was first
                    return tip
                raise self.git.failure(create, ran)
        raise Refused(
            "no_branch",
            f"There is no branch '{self.branch}', and nothing to start it from but your own work.",
            f"Create it with `git branch {shlex.quote(self.branch)} COMMIT`.",
        )

    async def _starting_refs(self, author: Path | None) -> list[str]:
        same_on_origin = f"refs/remotes/origin/{self.branch}"
        if author != self._team.checkout:
            return [same_on_origin, "HEAD"]
        own = await self.git.ask("symbolic-ref", "--quiet", "HEAD")
        usual = (ref for ref in ("refs/heads/main", "refs/heads/master") if ref != own)
        return [same_on_origin, "refs/remotes/origin/HEAD", *usual]

    @property
    def _past(self) -> PastCommits:
        return self._history.get(self._key, PastCommits())

    async def _contains(self, tip: str, commit: str) -> bool:
        """A copy may have been taken off the branch and collected since."""
        return bool(await self.git.commit(commit)) and await self.git.contains(tip, commit)

    async def _removed(self, tip: str) -> dict[str, list[Commit]]:
        """The commits that were once on the branch and are not now, by authorship."""
        if not self.branch:
            return {}
        remembered, ref = self._past.ids, f"refs/heads/{self.branch}"
        reflog = await self.git.text("rev-list", "--walk-reflogs", "--ignore-missing", ref, "--")
        removed = await self._commits([*remembered, *reflog.split()], beyond=[tip, ref])
        # The tip stands for all its ancestors, so those need not be remembered one by one.
        implied = set(remembered) - {tip, *(each.id for each in removed)}
        if implied:
            ids = [each for each in self._past.ids if each not in implied]
            self._history[self._key] = self._past.model_copy(update={"ids": ids})
        found: dict[str, list[Commit]] = {}
        for each in removed:
            found.setdefault(each.authorship, []).append(each)
        return found

    async def _is_among(self, commit: Commit, removed: dict[str, list[Commit]]) -> bool:
        """Whether it is a removed commit, or the copy of one that a rebase has made."""
        candidates = removed.get(commit.authorship, [])
        if any(each.id == commit.id for each in candidates):
            return True
        if not candidates or not (lines := await self.git.changed_lines(commit.id)):
            return False
        for each in candidates:
            if lines <= await self.git.changed_lines(each.id):
                return True
        return False

    async def _commits(self, heads: list[str], *, beyond: list[str]) -> list[Commit]:
        options = ("--ignore-missing", "--topo-order", "--reverse", "--no-commit-header")
        asked = "\n".join([*heads, *(f"^{each}" for each in beyond), ""]).encode()
        listed = await self.git.text(
            "rev-list", *options, "--format=%H%x00%P%x00%ae %at", "--stdin", stdin=asked
        )
        rows = (line.split("\0") for line in listed.split("\n") if line)
        return [Commit(commit, parents.split(), author) for commit, parents, author in rows]
