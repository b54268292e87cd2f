"""The landed code as a starting point: the branch's tip, and bringing a worktree up to it."""

import shlex
from pathlib import Path

from rhizod import git
from rhizod.git import Git
from rhizod.repository import Repository
from rhizod.rpc.errors import Refused
from rhizod.workspace.teams import Team


async def ensure_branch(team: Team, author: Path | None = None) -> str:
    """The tip of the landing branch, which is created if it is missing.

    It never starts from the worktree `author`, whose commits would then land unchecked.
    """
    assert team.branch
    repository = team.git()
    if tip := await repository.tip(team.branch):
        return tip
    if await repository.commit(f"refs/remotes/{team.branch}"):
        raise Refused(
            "no_branch",
            f"land.branch names {team.branch}, a remote's branch, and Rhizo never pushes.",
            "Name a local branch, and trust the config again.",
        )
    starts = [f"refs/remotes/origin/{team.branch}"]
    if author == team.checkout:
        own = await repository.ask("symbolic-ref", "--quiet", "HEAD")
        usual = (ref for ref in ("refs/heads/main", "refs/heads/master") if ref != own)
        starts += ["refs/remotes/origin/HEAD", *usual]
    else:
        starts.append("HEAD")
    for start in starts:
        if commit := await repository.commit(start):
            create = ("update-ref", "-m", "rhizo: create", f"refs/heads/{team.branch}", commit, "")
            ran = await repository.run(*create)
            if tip := await repository.tip(team.branch):  # perhaps from another who was first
                return tip
            raise repository.failure(create, ran)
    raise Refused(
        "no_branch",
        f"There is no branch '{team.branch}', and nothing to start it from but your own work.",
        f"Create it with `git branch {shlex.quote(team.branch)} COMMIT`.",
    )


async def bring_up_to_date(team: Team, repository: Repository) -> str | None:
    """Start a worktree from the landed code. If that is not ours to do, say what its agent must."""
    worktree = team.git(repository.worktree)
    if not team.branch:
        return None
    try:
        tip, head = await worktree.tip(team.branch), await worktree.commit("HEAD")
        if not tip or (head and await worktree.contains(head, tip)):
            return None
        if not (reason := await _why_not_ours(worktree, repository, tip)):
            options = ("--ff-only", "--no-squash", "--no-overwrite-ignore", "--no-autostash", "-q")
            await worktree.text("merge", *options, tip)
            return None
    except Refused as refusal:
        reason = refusal.message
    return (
        f"Your worktree lacks what has landed on {team.branch}, and was left as it is. {reason} "
        f"Run `git merge {shlex.quote(team.branch)}` before you begin."
    )


async def _why_not_ours(worktree: Git, repository: Repository, tip: str) -> str | None:
    if repository.git_dir == repository.common_dir:
        return "It is the main checkout."
    if operation := await worktree.operation():
        return f"A {operation} is in progress."
    if not (ref := await worktree.ask("symbolic-ref", "--quiet", "HEAD")):
        return "It is on no branch."
    if await worktree.text("for-each-ref", "--format=%(upstream)", ref):
        return "Its branch has an upstream."
    if not await worktree.contains(tip, "HEAD"):
        return "It has commits that have not landed."
    if changed := await worktree.uncommitted():
        return f"It has uncommitted changes: {git.listed(changed)}."
    return None
