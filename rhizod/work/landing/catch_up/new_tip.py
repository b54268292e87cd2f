"""Making the commit to which a landing branch moves when its upstream comes in. No branch moves."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rhizod.base.git import Git
from rhizod.work.landing import commits
from rhizod.work.landing.catch_up.evidence import Evidence, reflog
from rhizod.work.landing.catch_up.records import CatchUpState
from rhizod.work.landing.commits import MergeSettings
from rhizod.work.workspace import history
from rhizod.work.workspace.history import Commit
from rhizod.work.workspace.merges import merge_trees, with_parents
from rhizod.work.workspace.squashes import Match, Search, files_lacking
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings, Upstream

REBASE_SECONDS = 10
"""The longest that a forge takes to rebase a pull request."""


class MergeConflict(Exception):
    """The upstream conflicts with the landing branch. Merging `commit` by hand resolves that."""

    def __init__(self, commit: str, files: frozenset[str]) -> None:
        self.commit, self.files = commit, files


@dataclass(frozen=True)
class NewTip:
    commit: str
    merged: list[Match] = field(default_factory=list)
    """The branch's commits that have turned out to be upstream."""
    removed_files: frozenset[str] = frozenset()
    """The files in which changes leave the branch, as they were dropped or forced off upstream."""
    forced_off: Sequence[str] = ()
    """The branch's commits that a force push has taken off the upstream."""
    is_rewritten: bool = False
    """`commit` does not descend from the old tip."""
    loses_commits: bool = False
    """The old tip has work that is neither upstream nor in `commit`."""


@dataclass(frozen=True)
class UpstreamMerge:
    """A merge of the upstream, as it was last fetched, into the landing branch's `tip`."""

    team: TrustedSettings
    upstream: Upstream
    trunk: Trunk
    state: CatchUpState
    tip: str

    async def result(self) -> NewTip:
        """Return where the branch should move, and what that loses. Raises `MergeConflict`."""
        git, tip, theirs = self._git, self.tip, self.state.fetched.commit
        former = await self._former_tips()
        reviewed = await self._changed_by_reviewers()
        if not (lacking := await history.commits(git, [tip], beyond=[theirs])):
            return NewTip(theirs, removed_files=reviewed)
        # What the upstream lacks was forced off it, or was squashed into it earlier, or is work.
        ours = await history.commits(git, [tip], beyond=[theirs, *former])
        lost = _without(lacking, ours)
        forced_off = history.heads_of(lost)
        noted = await self.trunk.noted_in(tip)
        work = await history.commits(git, [tip], beyond=[theirs, *former, *noted])
        known = history.heads_of(_without(lacking, work))
        merged = await self._merged(work, known)
        tree = await self._merged_tree([*forced_off, *(each.commit for each in merged)], forced_off)

        matched = {each.id for match in merged for each in history.ancestry(work, match.commit)}
        rest = [each for each in work if not (each.is_merge or each.id in matched)]
        is_all_upstream = (merged or forced_off or not rest) and not await git.changed(theirs, tree)
        if is_all_upstream:
            commit = theirs
        elif forced_off:  # a merge would keep those commits, and the next push would publish them
            commit = await self._copies(rest, tree)
        else:
            commit = await self._merge_commit(tree)
        removed = await self._removed_files(merged, known, tree)
        for each in forced_off:
            removed |= await files_lacking(git, each, theirs, []) & {*await git.changed(each, tree)}
        return NewTip(
            commit,
            merged,
            reviewed.union(removed),
            forced_off=[each.id for each in lost],
            is_rewritten=bool(is_all_upstream or forced_off),
            loses_commits=bool(removed or (is_all_upstream and rest)),
        )

    @property
    def _git(self) -> Git:
        return self.trunk.git

    async def _former_tips(self) -> list[str]:
        """Return the tips that the upstream has had since it last came in, and has lost again."""
        theirs, taken = self.state.fetched.commit, self.state.taken
        seen = await reflog(self._git, self.upstream.ref)
        seen = seen[seen.index(theirs) :] if theirs in seen else []  # the person may have fetched
        seen = seen[: seen.index(taken)] if taken in seen else seen
        lost = await history.commits(self._git, filter(None, [*seen, taken]), beyond=[theirs])
        for each in (heads := history.heads_of(lost)):
            self.trunk.remember(each)  # an agent may have merged it, although the branch has not
        return heads

    async def _changed_by_reviewers(self) -> frozenset[str]:
        """Return our files that were changed on top of our commits, before a true merge of them."""
        git, theirs, taken = self._git, self.state.fetched.commit, self.state.taken
        if not (taken and (own := await history.commits(git, [self.tip], beyond=[taken]))):
            return frozenset()
        new = await history.commits(git, [theirs], beyond=[taken])
        mainline = {theirs}
        for each in reversed(new):
            mainline.update(each.parents[:1] if each.id in mainline else ())
        on_ours, added = {each.id for each in own} - mainline, []
        for each in (e for e in new if e.id not in mainline):
            if each.id not in on_ours and on_ours.intersection(each.parents[:1]):
                on_ours.add(each.id)
                added.append(each)
        files = frozenset(await history.files_changed_by(git, added) if added else ())
        return files and files.intersection(await history.files_changed_by(git, own))

    async def _merged(self, work: list[Commit], known: list[str]) -> list[Match]:
        """Find which of `work` went upstream in another form."""
        git, fetched = self._git, self.state.fetched
        examined = await self.state.examined_up_to(git, self.tip)
        search = await Search.for_work(git, work, fetched.commit, [examined])
        tracking_ref = f"refs/remotes/{self.upstream.remote}/{self.team.branch}"
        return await Evidence(search, work, known, fetched, examined).matches(tracking_ref)

    async def _merged_tree(self, bases: list[str], forced_off: list[str]) -> str:
        """Merge the upstream into the tip, with `bases` as further merge bases."""
        git, theirs = self._git, self.state.fetched.commit
        to_merge = await self._commit_to_merge(bases)
        tree, conflicts = await merge_trees(git, self.tip, to_merge)
        if not conflicts:
            return tree
        if not forced_off and await git.contains(self.tip, theirs):
            return f"{self.tip}^{{tree}}"  # somebody has merged it in their own way
        raise MergeConflict(to_merge, conflicts)

    async def _commit_to_merge(self, bases: list[str]) -> str:
        """Return the upstream's tip, with `bases` as further parents.

        It builds on the commit that was offered for an earlier conflict, whose resolution may
        have landed or be under way.
        """
        git, theirs = self._git, self.state.fetched.commit
        if offered := await git.commit(self.upstream.merge_ref):
            foreign = await history.commits(git, [offered], beyond=[self.tip, theirs])
            if all(each.is_merge for each in foreign):  # else it has what has been taken off since
                lacking = await history.commits(git, [theirs, *bases], beyond=[offered])
                if not (lacking or await git.changed(offered, theirs)):
                    return offered
                bases = [*bases, offered]
        return await with_parents(git, theirs, bases)

    async def _removed_files(self, merged: list[Match], known: list[str], tree: str) -> set[str]:
        """Return the files whose changes the upstream took only in part, or has reverted."""
        git, theirs, found = self._git, self.state.fetched.commit, set[str]()

        async def compare(commit: str, target: str, bases: list[str]) -> None:
            if lacking := await files_lacking(git, commit, target, bases):
                found.update(lacking.intersection(await git.changed(commit, tree)))

        for number, match in enumerate(merged):
            bases = [*known, *(each.commit for each in merged[:number])]
            await compare(match.commit, theirs if match.is_reverted else match.merge, bases)
        copies = [each.merge for each in merged if each.merge != theirs]
        if copies and (end := await self._end_of_rebase(copies[-1])):
            await compare(merged[-1].commit, end, known)
        return found

    async def _end_of_rebase(self, copy: str) -> str | None:
        """Return the last commit that the same rebase put after `copy`, such as a reviewer's."""
        git, theirs = self._git, self.state.fetched.commit
        listed = await history.commits(git, [theirs], beyond=[f"{copy}^@"])
        if not (start := next((each for each in listed if each.id == copy), None)):
            return None
        end, rebased_at = copy, start.committed_at
        for each in listed:
            is_copy = each.authored_at < rebased_at <= each.committed_at
            if (
                each.parents == [end]
                and is_copy
                and each.committed_at < rebased_at + REBASE_SECONDS
            ):
                end = each.id
        return end if end != copy else None

    async def _merge_commit(self, tree: str) -> str:
        git, tip, theirs = self._git, self.tip, self.state.fetched.commit
        if not await git.contains(tip, theirs):
            message = f"Merge {self.upstream} into {self.team.branch}"
            return await self._commit(git, tree, [tip, theirs], message)
        if await git.changed(tip, tree):
            return await self._commit(git, tree, [tip], f"Drop what {self.upstream} did not take")
        return tip

    async def _copies(self, own: list[Commit], tree: str) -> str:
        """Copy the branch's own commits onto the upstream, and end with the content `tree`."""
        git, head = self._git, self.state.fetched.commit
        for commit in (each for each in own if each.parents):
            onto = await with_parents(git, head, commit.parents)
            picked, conflicts = await merge_trees(git, onto, commit.id)
            if conflicts or not await git.changed(head, picked):
                continue  # the last commit brings whatever is missing
            fields = ("--no-commit-header", "--date=raw", "--format=%an%x00%ae%x00%ad%x00%B")
            shown = await git.text("rev-list", "-1", *fields, commit.id)
            name, email, date, message = shown.split("\0", 3)
            author = git.with_env(
                GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=email, GIT_AUTHOR_DATE=f"@{date}"
            )
            head = await self._commit(author, picked, [head], message.rstrip("\n"))
        if await git.changed(head, tree):
            message = f"Keep the rest of the work on {self.team.branch}"
            head = await self._commit(git, tree, [head], message)
        return head

    async def _commit(self, git: Git, tree: str, parents: list[str], message: str) -> str:
        signs = (await MergeSettings.read(git, self.team.repository)).signs
        return await commits.commit_tree(git, tree, parents, message, signs=signs)


def _without(listed: Sequence[Commit], others: Sequence[Commit]) -> list[Commit]:
    ids = {each.id for each in others}
    return [each for each in listed if each.id not in ids]
