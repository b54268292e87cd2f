"""Finding which of a landing branch's commits went upstream, even if a reviewer changed them.

A commit that counts as merged becomes a merge base, so whatever the upstream lacks of it leaves
the branch. When in doubt, it therefore does not count: at worst a reviewer sees it again.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rhizod.base.git import Git
from rhizod.work.landing.catch_up.records import Fetched
from rhizod.work.workspace import history
from rhizod.work.workspace.history import Commit, Lines
from rhizod.work.workspace.squashes import MOST_COMMITS, Match, Search, is_mostly_in, net_lines

PULL_NUMBER = re.compile(r" \(#(\d{1,10})\)$")
"""The end of a squash's subject, as GitHub and Gitea write it."""
MOST_LOG_ENTRIES = 100
_LONG_LINE = 20
_DISTINCTIVE_LINES = 3


async def reflog(git: Git, ref: str, *options: str) -> list[str]:
    """Return the commits that a ref has pointed at, newest first."""
    if not await git.commit(ref):
        return []
    walk = ("rev-list", "--walk-reflogs", f"--max-count={MOST_LOG_ENTRIES}", *options)
    return (await git.text(*walk, ref, "--")).split()


@dataclass(frozen=True)
class _Tip:
    """A former tip of the landing branch, compared with one commit of the upstream."""

    id: str
    commits: list[Commit]
    """Its ordinary commits that have not been found upstream."""
    lines: Lines
    """What those change in all."""
    shared: Lines
    """Those of `lines` that the upstream's commit changes too."""

    @property
    def likeness(self) -> int:
        """How many of its lines the upstream's commit has, less how many it lacks."""
        return len(self.shared) - len(self.lines - self.shared)


class Evidence:
    """Weighs what shows that some of `work`, the landing branch's own commits, went upstream.

    The commits `known` went there earlier. The upstream's commits that `examined` reaches have
    been looked at before.
    """

    def __init__(
        self,
        search: Search,
        work: Sequence[Commit],
        known: Sequence[str],
        fetched: Fetched,
        examined: str,
    ) -> None:
        self._git, self._search, self._fetched = search.git, search, fetched
        self._examined = examined
        self._rest = list(work)
        """The commits that have not been found upstream."""
        self._bases = list(known)
        """The tips that have been, which are merge bases for the rest."""
        self._found: list[Match] = []
        self._pushed: set[str] = set()
        self._lines: dict[str, Lines] = {}
        """What each commit changes."""
        self._net: dict[str, Lines] = {}
        """What each tip changes in all, beyond `_bases`."""

    async def matches(self, tracking_ref: str) -> list[Match]:
        """Return what went upstream. `tracking_ref` follows the branch's copy on the remote."""
        if not self._rest:
            return []
        self._pushed = await self._pushed_tips(tracking_ref)
        ordinary = [each.id for each in self._rest if not each.is_merge]
        self._lines = await history.lines_changed_by(self._git, ordinary)
        if copy := self._fetched.remote_copy:
            await self._follow_head(copy.head, replaces=copy.pushed)
        for head in filter(None, self._fetched.pull_heads.values()):
            await self._follow_head(head)
        self._follow_copies()
        for commit, lines in self._search.candidates:
            is_explained = any(each.merge == commit.id for each in self._found)
            if not is_explained and any(lines & self._lines.get(e.id, set()) for e in self._rest):
                await self._follow_edited_squash(commit)
        return [*self._found, *await self._search.matches(self._rest, self._bases)]

    async def _pushed_tips(self, tracking_ref: str) -> set[str]:
        """Return the commits that some branch on a remote has had, or has been built on."""
        git, copy = self._git, self._fetched.remote_copy
        tips = (await git.text("for-each-ref", "--format=%(objectname)", "refs/remotes")).split()
        heads = [await git.commit(tracking_ref), copy and copy.head]
        built_on = [await self._our_part_of(each) for each in heads if each]
        return {*tips, *await reflog(git, tracking_ref), *filter(None, built_on)}

    async def _follow_head(self, head: str, replaces: str = "") -> None:
        """Count our part of a remote branch as merged, if all of that branch is upstream.

        Reviewers may have added commits to it, or rebased it over the commit `replaces`.
        """
        if not (self._rest and await self._git.commit(head)):
            return
        beyond = [self._examined, *self._bases, *history.heads_of(self._rest)]
        added = await history.commits(self._git, [head], beyond=beyond)
        ours, replaced = await self._our_part_of(head), self._unmatched(replaces)
        is_related = any(each.id == ours or _copy_among(each, added) for each in replaced)
        if is_related and all(each.id != replaces for each in self._unmatched(ours)):
            ours = replaces
        if ours and (merge := await self._merge_of(head)):
            self._add(ours, merge)

    async def _merge_of(self, head: str) -> str | None:
        """Return the upstream's commit that has all of a remote branch, if there is one."""
        git, upstream, bases = self._git, self._search.tip, self._bases
        if not (lacking := await history.commits(git, [head], beyond=[upstream, *bases])):
            return head if await git.contains(upstream, head) else None
        search = await Search.for_work(git, lacking, upstream, [self._examined])
        found = [each for each in await search.matches(lacking, bases) if each.commit == head]
        # Only as a whole does it match if a reviewer's commit cancels one of ours.
        match = found[0] if found else await search.match(lacking[-1], bases)
        return match.merge if match else None

    def _follow_copies(self) -> None:
        """Count a pushed tip as merged if each of its commits has a copy upstream, even amended."""
        for tip in [each.id for each in self._rest if each.id in self._pushed]:
            copies = [
                _copy_among(each, self._sharing_lines_with(each)) for each in self._unmatched(tip)
            ]
            if copies and all(copies) and (last := copies[-1]):
                self._add(tip, last.id)

    async def _follow_edited_squash(self, merge: Commit) -> None:
        """Count a tip as merged if the commit `merge` is a squash of it, perhaps with edits."""
        git = self._git
        lines = (await history.lines_changed_by(git, [merge.id]))[merge.id]
        if head := self._fetched.pull_heads.get(merge.id):  # the remote says what was merged
            ours = await git.commit(head) and await self._our_part_of(head)
            if ours and _is_alike(await self._compared(ours, lines), lines):
                self._add(ours, merge.id)
            return
        message = await git.text("rev-list", "-1", "--no-commit-header", "--format=%B", merge.id)
        earlier = [each.id for each in self._rest if each.committed_at <= merge.committed_at]
        wanted = [e for n, e in enumerate(earlier) if n < MOST_COMMITS or e in self._pushed]
        tips = [await self._compared(each, lines) for each in wanted]
        # Whole lines as `git merge --squash` writes them, for `cherry-pick -x` names a commit too.
        listed = set(message.split("\n"))
        named = [e for e in tips if f"commit {e.id}" in listed and _is_alike(e, lines)]
        likely = [each for each in tips if self._is_squash_of(each, merge, lines, message)]
        # Of equals, `max` takes the oldest, so work that landed later stays.
        if named:
            self._add(named[-1].id, merge.id)
        elif pushed := [each for each in likely if each.id in self._pushed]:
            best = max(pushed, key=lambda each: (len(_distinctive(each.shared)), each.likeness))
            self._add(best.id, merge.id)
        elif likely:
            self._add(max(likely, key=lambda each: each.likeness).id, merge.id)

    def _is_squash_of(self, tip: _Tip, merge: Commit, lines: Lines, message: str) -> bool:
        """Whether `merge`, which changes `lines`, has too much of a tip to be a coincidence."""
        is_pushed = tip.id in self._pushed
        listed = {line.strip().removeprefix("* ") for line in message.split("\n")[1:]}
        subjects = {each.subject for each in tip.commits}
        if is_pushed and len(subjects) > 1 and subjects <= listed:
            return _is_alike(tip, lines)
        if not (is_mostly_in(lines, tip.lines) and _is_distinctive(tip.shared)):
            return False
        has_most_files = 2 * len(_files(tip.shared)) >= len(_files(tip.lines))
        if not (is_mostly_in(tip.lines, lines) or (is_pushed and has_most_files)):
            return False
        if not (is_pushed or _credits_an_author(merge, message, tip.commits)):
            return False  # a colleague may have had the same idea
        if not (picked := self._picked_from(tip)):
            return True
        if len(tip.commits) == 1:
            return is_pushed or not _copy_among(tip.commits[0], [merge])
        title, copy = PULL_NUMBER.sub("", merge.subject), self._fetched.remote_copy
        was_pull_request = title != merge.subject or bool(copy and copy.is_deleted)
        return is_pushed and was_pull_request and all(each.subject != title for each in picked)

    def _picked_from(self, tip: _Tip) -> list[Commit]:
        """Return commits of a tip that somebody may have picked, if that explains what is shared.

        That is one commit or a part of it, or else some whole commits but not all.
        """
        if single := [each for each in tip.commits if tip.shared <= self._lines[each.id]]:
            return single
        kept = [(each, self._lines[each.id] & tip.lines) for each in tip.commits]
        whole = [each for each, lines in kept if lines and lines <= tip.shared]
        is_explained = tip.shared <= Lines().union(*(self._lines[each.id] for each in whole))
        return whole if is_explained and tip.shared != tip.lines else []

    async def _compared(self, tip: str, lines: Lines) -> _Tip:
        if tip not in self._net:
            self._net[tip] = await net_lines(self._git, tip, [self._search.tip, *self._bases])
        return _Tip(tip, self._unmatched(tip), self._net[tip], self._net[tip] & lines)

    async def _our_part_of(self, head: str) -> str:
        """Return the newest of our unmatched commits that `head` has, if any."""
        if not (self._rest and await self._git.commit(head)):
            return ""
        base = await self._git.ask("merge-base", head, *history.heads_of(self._rest))
        return next((each.id for each in self._rest if each.id == base), "")

    def _sharing_lines_with(self, commit: Commit) -> list[Commit]:
        return [each for each, lines in self._search.candidates if lines & self._lines[commit.id]]

    def _unmatched(self, tip: str) -> list[Commit]:
        return [each for each in history.ancestry(self._rest, tip) if not each.is_merge]

    def _add(self, tip: str, merge: str) -> None:
        matched = {each.id for each in history.ancestry(self._rest, tip)}
        self._rest = [each for each in self._rest if each.id not in matched]
        self._found.append(Match(tip, merge))
        self._bases.append(tip)
        self._net.clear()


def _copy_among(commit: Commit, others: Iterable[Commit]) -> Commit | None:
    """Return what a rebase or a cherry-pick has made of a commit, if that is among `others`."""
    original = (commit.authorship, commit.subject)
    return next((each for each in others if (each.authorship, each.subject) == original), None)


def _credits_an_author(merge: Commit, message: str, commits: Iterable[Commit]) -> bool:
    """Whether the author of one of `commits` made `merge`, or is named in its message."""
    return any(e.author == merge.author or f"<{e.author}>" in message for e in commits)


def _is_alike(tip: _Tip, lines: Lines) -> bool:
    return is_mostly_in(lines, tip.lines) or is_mostly_in(tip.lines, lines)


def _is_distinctive(shared: Lines) -> bool:
    """Whether two people would hardly have made these same changes by chance."""
    new_files = {file for file, line in shared if line.startswith("new file")}
    has_new_file = any(file in new_files and line.startswith("+") for file, line in shared)
    return has_new_file or len({line for _, line in _distinctive(shared)}) >= _DISTINCTIVE_LINES


def _distinctive(lines: Lines) -> Lines:
    """Return the long lines that a patch adds, and those that announce its new files."""
    long = {(file, line) for file, line in lines if line[0] == "+" and len(line) > _LONG_LINE}
    return long | {(file, line) for file, line in lines if line.startswith("new file")}


def _files(lines: Lines) -> set[str]:
    return {file for file, _ in lines}
