"""Recognising commits that a branch has taken in another form: squashed, rebased or picked.

Work is in a commit if merging it into that commit would change nothing. That test is exact but
slow, so it is made only on the few commits that change the same lines as the work.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from rhizod.base.git import Git
from rhizod.work.workspace import history
from rhizod.work.workspace.history import Commit, Lines
from rhizod.work.workspace.merges import merge_trees, with_parents

MOST_COMMITS = 200
"""How many commits are looked at, both of the work and of the branch."""
MOST_FILES = 200
MOST_TRIAL_MERGES = 5
"""How many of the branch's commits are tried for each commit of the work."""


@dataclass(frozen=True)
class Match:
    """The branch's commit `merge` has all the changes of `commit` and its ancestors."""

    commit: str
    merge: str
    is_reverted: bool = False
    """The branch has undone all of those changes since."""


@dataclass(frozen=True)
class Search:
    """A search for some work among the commits of the branch whose tip is `tip`."""

    git: Git
    tip: str
    candidates: list[tuple[Commit, Lines]]
    """The branch's commits that touch the work's files, with what they change in those."""

    @classmethod
    async def for_work(
        cls, git: Git, work: Sequence[Commit], tip: str, beyond: Sequence[str] = ()
    ) -> "Search":
        """Prepare a search. The branch's commits that `beyond` reaches are not looked at."""
        fork = work[0].parents[:1] if work else []
        if fork in ([], [tip]):
            return cls(git, tip, [])
        if not (files := (await history.files_changed_by(git, work))[:MOST_FILES]):
            return cls(git, tip, [])
        found = await history.commits(git, [tip], beyond=[*fork, *beyond], touching=files)
        # A squash is made after the work, and usually soon.
        found = sorted(found, key=lambda each: each.committed_at < work[0].committed_at)
        ids = [each.id for each in found[:MOST_COMMITS]]
        lines = await history.lines_changed_by(git, ids, files) if ids else {}
        return cls(git, tip, [(each, lines[each.id]) for each in found[:MOST_COMMITS]])

    async def matches(self, work: Sequence[Commit], known: Sequence[str]) -> list[Match]:
        """Find which of `work` the branch has. It is known to have the commits `known`.

        The oldest go first, and each match becomes a merge base for the rest. Otherwise a commit
        that undoes a squashed one would cancel out against it, and pass for merged.
        """
        found, rest, bases = list[Match](), list(work), list(known)
        if not (self.candidates or known):
            return found
        for commit in [*work[:-1][:MOST_COMMITS], *work[-1:]]:
            unmatched = history.ancestry(rest, commit.id)
            if not all(each.is_merge for each in unmatched):
                match = await self.match(commit, bases)
            else:
                match = await self._match_merge_commit(commit, bases, found)
            if match:
                found.append(match)
                ids = {each.id for each in unmatched}
                parents = {parent for each in unmatched for parent in each.parents}
                rest = [each for each in rest if each.id not in ids]
                bases = [*(each for each in bases if each not in parents), commit.id]
        return found

    async def match(self, commit: Commit, known: Sequence[str]) -> Match | None:
        """Find where the branch took all that `commit` adds to the commits `known`, if it did."""
        git = self.git
        if not self.candidates:
            return None
        # Work whose commits cancel out is in every commit, which proves nothing.
        if not (net := await net_lines(git, commit.id, [self.tip, *known])):
            return None
        files = {file for _, lines in self.candidates for file, _ in lines}
        sought = {each for each in net if each[0] in files}
        if len({file for file, _ in net}) <= MOST_FILES and sought != net:
            return None
        if not is_mostly_in(sought, Lines().union(*(lines for _, lines in self.candidates))):
            return None
        merge = await self._merge_of(commit, sought, known)
        tree, conflicts = await merge_trees(
            git, await with_parents(git, self.tip, known), commit.id
        )
        if not (changed := conflicts or await git.changed(self.tip, tree)):
            return Match(commit.id, merge or self.tip)
        is_reverted = not conflicts and len(changed) >= len({file for file, _ in net})
        return Match(commit.id, merge, is_reverted) if merge else None

    async def _match_merge_commit(
        self, commit: Commit, known: Sequence[str], found: Sequence[Match]
    ) -> Match | None:
        """Match a merge commit whose ancestors the branch has, if it adds nothing to them.

        It is first compared with the commit that took the last of those, since the tip may have
        edited the same lines again.
        """
        if not known:
            return None
        merges = {each.merge for each in found}
        last = await self.git.text("merge-base", "--independent", *merges) if merges else ""
        for target in dict.fromkeys([*last.split(), self.tip]):
            if not await files_lacking(self.git, commit.id, target, known):
                return Match(commit.id, target)
        return None

    async def _merge_of(self, commit: Commit, lines: Lines, known: Sequence[str]) -> str | None:
        """Return the first commit that has the work. An older one would be somebody else's."""
        likely = [
            each.id
            for each, changed in self.candidates
            if each.committed_at >= commit.committed_at and is_mostly_in(lines, changed)
        ]
        for each in likely[:MOST_TRIAL_MERGES]:
            is_later = not await self.git.contains(commit.id, each)
            if is_later and not await files_lacking(self.git, commit.id, each, known):
                return each
        return None


def is_mostly_in(part: Lines, whole: Lines) -> bool:
    return bool(part) and 2 * len(part & whole) >= len(part)


async def net_lines(git: Git, commit: str, others: Sequence[str]) -> Lines:
    """Return what a commit changes in all, since its history parted from that of `others`."""
    bases = (await git.ask("merge-base", "--all", commit, *others) or "").split()
    each = [(await history.lines_changed_by(git, [f"{commit} {base}"]))[commit] for base in bases]
    return Lines.intersection(*each) if each else Lines()


async def files_lacking(git: Git, commit: str, target: str, known: Sequence[str]) -> set[str]:
    """Return the files in which `target` lacks some of what `commit` adds to `known`."""
    target = await with_parents(git, target, known)
    if not await git.ask("merge-base", target, commit):
        return set(await git.changed(target, commit))
    tree, conflicts = await merge_trees(git, target, commit)
    return {*conflicts, *await git.changed(target, tree)}
