"""The trunk: where new work starts, and whether some work is already in it."""

import shlex
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from rhizod.base.concurrency import gather
from rhizod.base.git import Git
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.workspace import history
from rhizod.work.workspace.history import Commit
from rhizod.work.workspace.merges import merge_trees
from rhizod.work.workspace.squashes import Match, Search
from rhizod.work.workspace.trusted_settings import TrustedSettings

MOST_REMEMBERED = 1000
MOST_CACHED = 256

T = TypeVar("T")


@dataclass(frozen=True)
class Work:
    """The commits that a branch has and the trunk lacks, oldest first."""

    own: list[Commit]
    left_out: list[Commit]
    """The commits that were taken off the trunk, or that it has as copies or in a squash."""
    is_fast_forward: bool
    restored_files: frozenset[str] = frozenset()
    """The files in which an amended commit would bring back changes taken off the trunk."""

    def command_to_move_onto(self, branch: str) -> str:
        """Return the shell command with which the author puts this work on top of `branch`."""
        if not self.left_out:
            return f"git merge {shlex.quote(branch)}"
        # A merge or a rebase would bring back the commits that were left out.
        picks = " ".join(each.id[:12] for each in self.own if not each.is_merge)
        reset = f"git reset --keep {shlex.quote(branch)}"
        return f"{reset} && git cherry-pick {picks}" if picks else reset


class PastCommits(Model):
    """Commits that were on a branch. Its reflog also knows them, but may be off or expired."""

    ids: list[str] = []


class MergedCommits(Model):
    """Commits that a branch took in another form, each with the branch's commit that took it."""

    merges: dict[str, str] = {}
    taken_off: list[str] = []
    """Ancestors of those commits that the branch did not take."""


class TrunkHistory:
    def __init__(self, daemon: Daemon) -> None:
        self.table = daemon.database.table("trunk_history", PastCommits)
        self.merged = daemon.database.table("trunk_merges", MergedCommits)
        self._answers: dict[Hashable, Any] = {}

    async def cached(self, key: Hashable, compute: Callable[[], Awaitable[T]]) -> T:
        """Return an answer that depends only on the commits in `key`, and so never changes."""
        answer: T = self._answers.pop(key) if key in self._answers else await compute()
        self._answers[key] = answer
        if len(self._answers) > MOST_CACHED:
            del self._answers[next(iter(self._answers))]
        return answer


@dataclass(frozen=True)
class MergedPart:
    """Those of a branch's commits that the trunk took in another form, such as a squash."""

    commits: list[Commit]
    is_reverted: bool
    """The trunk has undone some of them since."""


class Trunk:
    """The branch `land.branch`, or the remote-tracking branch that pull requests are merged into.

    With landing off, it is the HEAD of the main checkout.
    """

    def __init__(self, daemon: Daemon, team: TrustedSettings, worktree: Git | None = None) -> None:
        """With `worktree`, it can also be asked about commits in that one's private repository."""
        self.branch, self._worktree = team.branch, worktree
        self._team, self.git = team, team.git()
        self._store = daemon.service(TrunkHistory)
        self._history = self._store.table
        self._key = f"{team.repository} {team.branch}"

    async def tip(self) -> str | None:
        """The tip of the landing branch. None if landing is off, or the branch is missing."""
        if tip := await self._team.tip_of(self.branch) if self.branch else None:
            self.remember(tip)
        return tip

    async def start(self) -> str:
        """The commit from which new work starts."""
        upstream = self._team.upstream
        commit = await self.tip() or (upstream and await self.git.commit(upstream.ref))
        if commit := commit or await self.git.commit("HEAD"):
            return commit
        hint = "Make a first commit, or spawn with --here."
        raise Refused("no_commits", f"{self._team.checkout} has no commit to start from.", hint)

    async def has(self, commit: str, tip: str | None = None) -> bool:
        """Whether a commit's work is in the trunk, as it is or squashed or rebased.

        With `tip`, that commit is asked about in place of the trunk's tip.
        """
        git, tip = await self._reader(), tip or await self.start()
        try:
            if await git.contains(tip, commit):
                return True
        except Refused:
            if await git.commit(commit):
                raise
            # Git has pruned it, or only another private repository has it.
            return commit in await self.noted_in(tip)
        lacking = await history.commits(git, [commit], beyond=[tip])
        merged = await self.merged_part(git, lacking, tip)
        return len(merged.commits) == len(lacking) and not merged.is_reverted

    async def adds_nothing(self, commit: str) -> bool:
        """Whether all that the trunk lacks of a commit was once on it, and was taken off.

        Commits that have landed as copies, or in a squash, count as taken off.
        """
        return not (await self.work_in(commit, await self.start())).own

    async def work_in(self, commit: str, tip: str) -> Work:
        """Return the work that `commit` would bring to the trunk, whose tip the caller has read."""
        git = await self._reader()
        lacking, removed = await gather(
            lambda: self._lacking(git, commit, tip), lambda: self._removed(tip)
        )
        merged = {each.id for each in (await self.merged_part(git, lacking, tip)).commits}
        own, left_out, restored = list[Commit](), list[Commit](), set[str]()
        for each in lacking:
            originals = [
                original
                for original in removed.get(each.authorship, [])
                if original.subject == each.subject
            ]
            is_known = each.id in merged or each in originals
            if is_known or any([await _is_part_of(git, each, original) for original in originals]):
                left_out.append(each)
                continue
            own.append(each)
            for original in originals:
                restored |= await _shared_files(git, each, original)
        is_fast_forward = not left_out and any(tip in each.parents for each in own)
        return Work(own, left_out, is_fast_forward, frozenset(restored))

    async def merged_part(self, git: Git, lacking: list[Commit], tip: str) -> MergedPart:
        """Find which of the commits that `tip` lacks it has taken in another form."""
        heads, rest = history.heads_of(lacking), lacking
        is_taken_off = any(each in self._notes.taken_off for each in heads)
        if lacking and not is_taken_off and (noted := await self.noted_in(tip)):
            unnoted = {e.id for e in await history.commits(git, heads, beyond=[tip, *noted])}
            rest = [each for each in lacking if each.id in unnoted]
        merged = {each.id for each in lacking} - {each.id for each in rest}
        known = history.heads_of([each for each in lacking if each.id in merged])

        async def search() -> list[Match]:
            return await (await Search.for_work(git, rest, tip)).matches(rest, known)

        key = (git.folder, tip, *heads, len(rest), *known)
        matches = await self._store.cached(key, search) if rest else []
        merged |= {each.id for match in matches for each in history.ancestry(rest, match.commit)}
        is_reverted = any(match.is_reverted for match in matches)
        return MergedPart([each for each in lacking if each.id in merged], is_reverted)

    async def with_upstream(self, base: str, commit: str) -> str:
        """Return `base` merged with as much of the upstream as `commit` has, as a commit or tree.

        A landing that merges the upstream is compared with this, so that only what its author did
        counts as its change. Files in conflict have git's markers, so they always count.
        """
        for ref in self._upstream_refs:
            tip = await self.git.commit(ref)
            shared = tip and await self.git.ask("merge-base", commit, tip)
            if shared and shared != commit and not await self.git.contains(base, shared):
                return (await merge_trees(self.git, base, shared))[0]
        return base

    def remember(self, commit: str) -> None:
        """Record that a commit's work has been on the trunk, so that it never lands again."""
        if commit not in (known := self._past.ids):
            self._history[self._key] = PastCommits(ids=[*known, commit][-MOST_REMEMBERED:])

    def note_merged(self, commits: Iterable[str], merge: str) -> None:
        """Record that the trunk's commit `merge` has taken these commits, in whatever form.

        They and their ancestors count as in the trunk for as long as `merge` is.
        """
        new = dict.fromkeys(commits, merge)
        for commit in new:
            self.remember(commit)
        if not new.items() <= (known := self._notes.merges).items():
            kept = [*(each for each in known.items() if each[0] not in new), *new.items()]
            self._update_notes(merges=dict(kept[-MOST_REMEMBERED:]))

    def note_taken_off(self, commits: Sequence[str]) -> None:
        """Record commits that count as in the trunk only by content, despite `note_merged`."""
        if commits:
            known = dict.fromkeys([*self._notes.taken_off, *commits])
            self._update_notes(taken_off=list(known)[-MOST_REMEMBERED:])

    async def noted_in(self, tip: str) -> list[str]:
        """Return the commits given to `note_merged` whose merge `tip` contains."""
        if not (merges := self._notes.merges):
            return []
        git, wanted = await self._reader(), frozenset(merges.values())

        async def contained() -> set[str]:
            asked = "".join(f"{each}\n" for each in wanted).encode()
            existing, outside = await gather(
                lambda: git.text(
                    "rev-list", "--no-walk", "--ignore-missing", "--stdin", stdin=asked
                ),
                lambda: history.commits(git, wanted, beyond=[tip]),
            )
            return set(existing.split()) - {each.id for each in outside}

        present = await self._store.cached((git.folder, tip, wanted), contained)
        return [commit for commit, merge in merges.items() if merge in present]

    async def ensure_branch(self, author: Path | None = None) -> str:
        """Return the tip of the landing branch, and create the branch if it is missing.

        It never starts from the worktree `author`, whose commits would then land unchecked.
        """
        assert self.branch
        if tip := await self.tip():
            return tip
        if (upstream := self._team.upstream) and not await self.git.commit(upstream.ref):
            message = f"This clone does not have {upstream} yet."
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
        if upstream := self._team.upstream:
            return [upstream.ref]
        same_on_origin = f"refs/remotes/origin/{self.branch}"
        if author != self._team.checkout:
            return [same_on_origin, "HEAD"]
        own = await self.git.ask("symbolic-ref", "--quiet", "HEAD")
        usual = (ref for ref in ("refs/heads/main", "refs/heads/master") if ref != own)
        return [same_on_origin, "refs/remotes/origin/HEAD", *usual]

    async def _reader(self) -> Git:
        """Return a git that has the objects of both the trunk and the worktree."""
        return self._worktree if self._worktree and await self._worktree.private() else self.git

    async def _lacking(self, git: Git, commit: str, tip: str) -> list[Commit]:
        """Return the commits that `tip` lacks, less those of the upstream that `commit` merges."""
        refs = self._upstream_refs
        own = await history.commits(git, [commit], beyond=[tip, *refs]) if refs else []
        return own or await history.commits(git, [commit], beyond=[tip])

    @property
    def _upstream_refs(self) -> list[str]:
        """The refs by which the upstream may be merged into a landing branch."""
        upstream = None if self._team.uses_pull_requests else self._team.upstream
        return [upstream.merge_ref, upstream.ref] if upstream else []

    @property
    def _notes(self) -> MergedCommits:
        return self._store.merged.get(self._key, MergedCommits())

    def _update_notes(self, **changes: Any) -> None:
        self._store.merged[self._key] = self._notes.model_copy(update=changes)

    @property
    def _past(self) -> PastCommits:
        return self._history.get(self._key, PastCommits())

    async def _removed(self, tip: str) -> dict[str, list[Commit]]:
        """The commits that were once on the branch and are not now, by authorship."""
        if not self.branch:
            return {}
        remembered, ref = self._past.ids, self._team.ref_of(self.branch)
        reflog = await self.git.text("rev-list", "--walk-reflogs", "--ignore-missing", ref, "--")
        removed = await history.commits(self.git, [*remembered, *reflog.split()], beyond=[tip, ref])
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
