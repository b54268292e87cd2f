"""The trunk: where new work starts, and whether some work is already in it."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rhizod.base.concurrency import gather
from rhizod.base.git import Git
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.workspace.trusted_settings import TrustedSettings

MOST_REMEMBERED = 1000


@dataclass(frozen=True)
class Commit:
    id: str
    parents: list[str]
    authorship: str
    """The author's address and time, which an amend, a rebase and a cherry-pick all keep."""
    subject: str


@dataclass(frozen=True)
class Work:
    """The commits that a branch has and the trunk lacks, oldest first."""

    own: list[Commit]
    left_out: list[Commit]
    """The commits that were taken off the trunk, or that have landed as copies."""
    is_fast_forward: bool
    restored_files: frozenset[str] = frozenset()
    """The files in which an amended commit would bring back changes taken off the trunk."""

    def command_to_move_onto(self, branch: str) -> str:
        """Return the shell command with which the author puts this work on top of `branch`."""
        if not self.left_out:
            return f"git merge {shlex.quote(branch)}"
        # A merge or a rebase would bring back the commits that were left out.
        picks = " ".join(each.id[:12] for each in self.own if len(each.parents) < 2)
        reset = f"git reset --keep {shlex.quote(branch)}"
        return f"{reset} && git cherry-pick {picks}" if picks else reset


class PastCommits(Model):
    """Commits that were on a branch. Its reflog also knows them, but may be off or expired."""

    ids: list[str] = []


class TrunkHistory:
    def __init__(self, daemon: Daemon) -> None:
        self.table = daemon.database.table("trunk_history", PastCommits)


class Trunk:
    """The branch `land.branch`, or the remote-tracking branch that pull requests are merged into.

    With landing off, it is the HEAD of the main checkout.
    """

    def __init__(self, daemon: Daemon, team: TrustedSettings, worktree: Git | None = None) -> None:
        """With `worktree`, it can also be asked about commits in that one's private repository."""
        self.branch, self._worktree = team.branch, worktree
        self._team, self.git = team, team.git()
        self._history = daemon.service(TrunkHistory).table
        self._key = f"{team.repository} {team.branch}"

    async def tip(self) -> str | None:
        """The tip of the landing branch. None if landing is off, or the branch is missing."""
        if tip := await self._team.tip_of(self.branch) if self.branch else None:
            self.remember(tip)
        return tip

    async def start(self) -> str:
        """The commit from which new work starts."""
        if commit := await self.tip() or await self.git.commit("HEAD"):
            return commit
        hint = "Make a first commit, or spawn with --here."
        raise Refused("no_commits", f"{self._team.checkout} has no commit to start from.", hint)

    async def has(self, commit: str) -> bool:
        """Whether a commit is in the trunk now."""
        git, tip = await self._reader(), await self.start()
        try:
            return await git.contains(tip, commit)
        except Refused:
            if await git.commit(commit):
                raise
            return False  # only another private repository has it

    async def adds_nothing(self, commit: str) -> bool:
        """Whether all that the trunk lacks of a commit was once on it, and was taken off.

        Commits that have landed as copies count as taken off.
        """
        return not (await self.work_in(commit, await self.start())).own

    async def work_in(self, commit: str, tip: str) -> Work:
        """Return the work that `commit` would bring to the trunk, whose tip the caller has read."""
        git = await self._reader()
        lacking, removed = await gather(
            lambda: _commits(git, [commit], beyond=[tip]), lambda: self._removed(tip)
        )
        own, left_out, restored = list[Commit](), list[Commit](), set[str]()
        for each in lacking:
            originals = [
                original
                for original in removed.get(each.authorship, [])
                if original.subject == each.subject
            ]
            if each in originals or any(
                [await _is_part_of(git, each, original) for original in originals]
            ):
                left_out.append(each)
                continue
            own.append(each)
            for original in originals:
                restored |= await _shared_files(git, each, original)
        is_fast_forward = not left_out and any(tip in each.parents for each in own)
        return Work(own, left_out, is_fast_forward, frozenset(restored))

    def remember(self, commit: str) -> None:
        """Record that a commit's work has been on the trunk, so that it never lands again."""
        if commit not in (known := self._past.ids):
            self._history[self._key] = PastCommits(ids=[*known, commit][-MOST_REMEMBERED:])

    def note_merged(self, commits: Iterable[str], merge: str) -> None:
        """Record that the trunk's commit `merge` has taken these commits, in whatever form."""
        for commit in commits:
            self.remember(commit)

    async def ensure_branch(self, author: Path | None = None) -> str:
        """Return the tip of the landing branch, and create the branch if it is missing.

        It never starts from the worktree `author`, whose commits would then land unchecked.
        """
        assert self.branch
        if tip := await self.tip():
            return tip
        if self._team.uses_pull_requests:
            message = f"This clone does not have {self.branch} yet."
            raise Refused("no_branch", message, "Run `rhizoctl land sync`, which fetches it.")
        if await self.git.commit(f"refs/remotes/{self.branch}"):
            raise Refused(
                "no_branch",
                f"land.branch names {self.branch}, a remote's branch, which Rhizo never moves.",
                "Name a local branch, put that one in land.upstream, and trust the config again.",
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
        """Return the refs from which a missing landing branch may start, best first."""
        same_on_origin = f"refs/remotes/origin/{self.branch}"
        if author != self._team.checkout:
            return [same_on_origin, "HEAD"]
        own = await self.git.ask("symbolic-ref", "--quiet", "HEAD")
        usual = (ref for ref in ("refs/heads/main", "refs/heads/master") if ref != own)
        return [same_on_origin, "refs/remotes/origin/HEAD", *usual]

    async def _reader(self) -> Git:
        """Return a git that has the objects of both the trunk and the worktree."""
        return self._worktree if self._worktree and await self._worktree.private() else self.git

    @property
    def _past(self) -> PastCommits:
        return self._history.get(self._key, PastCommits())

    async def _removed(self, tip: str) -> dict[str, list[Commit]]:
        """The commits that were once on the branch and are not now, by authorship."""
        if not self.branch:
            return {}
        remembered, ref = self._past.ids, self._team.ref_of(self.branch)
        reflog = await self.git.text("rev-list", "--walk-reflogs", "--ignore-missing", ref, "--")
        removed = await _commits(self.git, [*remembered, *reflog.split()], beyond=[tip, ref])
        # The tip stands for all its ancestors, so those need not be remembered one by one.
        implied = set(remembered) - {tip, *(each.id for each in removed)}
        if implied:
            ids = [each for each in self._past.ids if each not in implied]
            self._history[self._key] = PastCommits(ids=ids)
        found: dict[str, list[Commit]] = {}
        for each in removed:
            found.setdefault(each.authorship, []).append(each)
        return found


async def _is_part_of(git: Git, commit: Commit, removed: Commit) -> bool:
    """Whether a commit is what a rebase has left of a removed one."""
    if (blobs := await _new_blobs(git, commit)) and blobs <= await _new_blobs(git, removed):
        return True
    lines = (await git.changed_lines(commit.id)).keys()
    return bool(lines) and lines <= (await git.changed_lines(removed.id)).keys()


async def _new_blobs(git: Git, commit: Commit) -> set[tuple[str, str]]:
    """The name and new blob of each file that it changes. Folders may have been renamed."""
    changes = await git.raw_diff("diff-tree", "--root", "--no-commit-id", commit.id)
    return {(Path(path).name, change.blob) for path, change in changes.items()}


async def _shared_files(git: Git, commit: Commit, removed: Commit) -> set[str]:
    """The files in which both commits make some of the same changes."""
    ours, theirs = [await git.changed_lines(each.id) for each in (commit, removed)]
    return {file for _, file in ours.items() & theirs.items()}


async def _commits(git: Git, heads: list[str], *, beyond: list[str]) -> list[Commit]:
    """Return the commits that `heads` reach and `beyond` do not, oldest first."""
    options = ("--ignore-missing", "--topo-order", "--reverse", "--no-commit-header")
    asked = "\n".join([*heads, *(f"^{each}" for each in beyond), ""]).encode()
    listed = await git.text(
        "rev-list", *options, "--format=%H%x00%P%x00%ae %at%x00%s", "--stdin", stdin=asked
    )
    rows = (line.split("\0") for line in listed.split("\n") if line)
    return [Commit(commit, parents.split(), *rest) for commit, parents, *rest in rows]
