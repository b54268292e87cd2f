"""Putting mended work on top of a pull request's head, so that no push has to be forced.

The author may have amended or rebased its commits, and a reviewer may have pushed others. So three
trees are merged: the author's earlier work is the base, and the two sides are the pull request's
head and the author's work now. What a reviewer has added stays, and what one has dropped stays out.
"""

import shlex
from functools import partial

from rhizod.base.git import AS_RHIZO, Git
from rhizod.work.landing import commits
from rhizod.work.landing.commits import Conflict, MergeSettings
from rhizod.work.landing.pull_requests import PullRequest, change_same_files, goes_on_from
from rhizod.work.landing.records import StoredLanding
from rhizod.work.workspace import history
from rhizod.work.workspace.gate_worktree import GateWorktree
from rhizod.work.workspace.merges import merge_trees

_AUTHOR = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL")


async def on_top_of(
    pull_request: PullRequest, landing: StoredLanding, work: str, tip: str, worktree: GateWorktree
) -> str:
    """Return the commit to push, which has the head as an ancestor. Raises `Conflict`."""
    git, head = worktree.git, pull_request.head
    if await git.contains(work, head):
        return work
    tree = await _merged_tree(git, pull_request, landing, work)
    shown = await git.text("rev-list", "-1", "--no-commit-header", "--format=%an%n%ae%n%B", work)
    *author, message = shown.split("\n", 2)
    settings = await MergeSettings.read(git, worktree.team.repository)
    as_author = git.with_env(**dict(zip(_AUTHOR, author, strict=True)))
    commit = partial(commits.commit_tree, as_author, signs=settings.signs)

    # What a rebase took in must be an ancestor, or it would show as the pull request's own work.
    if not await git.contains(head, fork_point := await git.text("merge-base", work, tip)):
        merged, conflicts = await merge_trees(git, head, fork_point)
        # The work gets a commit of its own, since a forge's rebase leaves out merge commits.
        subject = f"Merge branch '{landing.branch}' into {pull_request.branch}"
        head = await commit(tree if conflicts else merged, [head, fork_point], subject)
    return head if tree == await git.entry(head, "") else await commit(tree, [head], message)


async def _merged_tree(
    git: Git, pull_request: PullRequest, landing: StoredLanding, work: str
) -> str:
    sides = [pull_request.head, work]
    if await _revises(git, pull_request, landing, work):  # else it only adds, and removes nothing
        base = pull_request.push.work
        if not await git.contains(work, pull_request.fork_point):
            # The upstream's commits that only the earlier work has would count as undone.
            sides[1] = await _merge(git, pull_request, work, pull_request.fork_point)
        sides = [await _commit(git, f"{side}^{{tree}}", side, base) for side in sides]
    return await git.text("rev-parse", f"{await _merge(git, pull_request, *sides)}^{{tree}}")


async def _revises(git: Git, pull_request: PullRequest, landing: StoredLanding, work: str) -> bool:
    """Whether `work` was made from the earlier work, and was not begun afresh beside it."""
    if await goes_on_from(git, pull_request.landing, landing):
        return True

    async def identities(head: str, base: str | None) -> set[tuple[str, str]]:
        own = await history.commits(git, [head], beyond=filter(None, [base]))
        return {(each.authorship, each.subject) for each in own}

    earlier = await identities(pull_request.push.work, pull_request.landing.base)
    has_copy = not earlier.isdisjoint(await identities(work, landing.base))
    # Git's times are whole seconds, so unrelated commits can look like copies of each other.
    return has_copy and await change_same_files(git, pull_request.landing, landing)


async def _merge(git: Git, pull_request: PullRequest, ours: str, theirs: str) -> str:
    tree, conflicts = await merge_trees(git, ours, theirs)
    if conflicts:
        conflict = Conflict(conflicts)
        conflict.advice = (
            f"It conflicts with commits that are in {pull_request.url}. Run "
            f"`git merge {shlex.quote(pull_request.remote_branch)}`, resolve these files, and "
            "land again."
        )
        raise conflict
    return await _commit(git, tree, ours, theirs)


async def _commit(git: Git, tree: str, *parents: str) -> str:
    """Make a commit that serves only to choose a merge base, and is never pushed."""
    unique = list(dict.fromkeys(parents))
    return await commits.commit_tree(git.with_env(**AS_RHIZO), tree, unique, "Merge", signs=False)
