"""Bringing an agent's worktree up to the trunk before it begins a task, or reworks one."""

import shlex

from rhizod.base import git
from rhizod.base.git import AS_RHIZO, NO_HOOKS, Git
from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace import branches, submodules
from rhizod.work.workspace.trunk import Work
from rhizod.work.workspace.worktrees import Worktree

_MERGE = (
    *("merge", "--quiet", "--no-ff", "--no-commit", "--no-squash"),
    *("--no-autostash", "--no-verify-signatures", "--no-overwrite-ignore"),
)


async def move_to_trunk(worktree: Worktree) -> str | None:
    """Move a worktree to the landed code. If that could disturb work, return advice instead."""
    if not (branch := worktree.trunk.branch):
        await worktree.share_trunk(with_tags=True)
        return None
    try:
        settings = await worktree.share_trunk(with_tags=True)
        tip, head = await worktree.trunk.tip(), await worktree.git.commit("HEAD")
        if not (tip and head) or head == tip:
            return None
        work = await worktree.trunk.work_in(head, tip)
        if not work.left_out and await worktree.git.contains(head, tip):
            return None
        if await worktree.trunk.has(head):
            reason = await _why_not_movable(worktree)
        elif work.own:
            reason = "It has commits that have not landed."
        else:
            reason = f"It has commits that were taken off {branch}, or have landed as copies."
        if not reason and (own_branch := await worktree.git.branch()):
            await worktree.move(tip, own_branch)
            return None
        if settings:
            return await merge_trunk(worktree, settings)
        command = work.command_to_move_onto(branch)
        if await submodules.checked_out_in(worktree.git):
            command += " && git submodule update --recursive"
    except Refused as refusal:
        reason, command = refusal.message, f"git merge {shlex.quote(branch)}"
    return (
        f"Your worktree differs from what has landed on {branch}, and was left as it is. {reason} "
        f"Run `{command}` before you begin."
    )


async def merge_trunk(worktree: Worktree, settings: list[str]) -> str:
    """Bring the trunk into a private worktree's branch, and return what to tell its agent.

    The trunk has changed the files `settings`, which the agent's sandbox would not let git write.
    """
    trunk, own = worktree.trunk, worktree.git.with_options(*NO_HOOKS)
    cause = f"{trunk.branch} has changed {git.listed(settings)}, which you cannot write"
    if reason := await _why_not_movable(worktree):
        return (
            f"{cause}, so your copy of {trunk.branch} stays behind. Rhizo has not merged it for "
            f"you. {reason} Commit your work and land it: Rhizo merges if that does not succeed."
        )
    if not (await own.run("var", "GIT_COMMITTER_IDENT")).ok:
        own = own.with_env(**AS_RHIZO)
    tip, head = await trunk.start(), await own.text("rev-parse", "HEAD")
    if (work := await trunk.work_in(head, tip)).left_out:  # a merge would bring those back
        return f"{cause}. {await _leave_own_commits(worktree, work, tip)}"
    await worktree.note_move(head)
    merge = (*_MERGE, "-m", f"Merge branch '{trunk.branch}'", tip)
    ran = await own.run(*merge)
    if not await own.commit("MERGE_HEAD"):
        raise own.failure(merge, ran)
    unmerged = {each.partition("\t")[2] for each in await own.fields("ls-files", "-z", "-u")}
    done = f"{cause}, so Rhizo has run `git merge {trunk.branch}` in your worktree."
    if replaced := sorted(unmerged.intersection(settings)):
        await _take_from(own, tip, replaced)
        done += f" Your own changes to {git.listed(replaced)} conflicted, and are undone."
    if conflicts := unmerged.difference(settings):
        done += (
            f" The merge is in progress: resolve {git.listed(conflicts)}, and commit. Do not abort "
            "it, or start another."
        )
    else:
        await own.text("commit", "--quiet", "--no-edit", "--no-gpg-sign")
    await worktree.share_trunk()
    if await submodules.checked_out_in(own):
        done += " First run `git submodule update --recursive`."
    return done


async def _take_from(own: Git, commit: str, names: list[str]) -> None:
    """Resolve conflicts by making files as `commit` has them, or lacks them."""
    literal = own.with_options("--literal-pathspecs")
    for name in names:
        if await own.entry(commit, name):
            await literal.text("checkout", "--quiet", commit, "--", name)
        else:
            await literal.text("rm", "--quiet", "--force", "--", name)


async def _leave_own_commits(worktree: Worktree, work: Work, tip: str) -> str:
    """Move to the trunk on a new branch, and say how to bring the agent's own commits along."""
    former = await worktree.branch()
    name = await branches.unused_name(worktree.git, former.removeprefix(branches.PREFIX))
    await worktree.move(tip, name)
    picks = " ".join(each.id[:12] for each in work.own if not each.is_merge)
    advice = f" Run `git cherry-pick {picks}` before you go on." if picks else ""
    return f"So your worktree is now on the new branch {name}, with the landed code.{advice}"


async def _why_not_movable(worktree: Worktree) -> str | None:
    """Return why Rhizo must not put other commits in a worktree, if it must not."""
    if not await worktree.exists():
        return "It is the main checkout."
    if operation := await worktree.git.operation():
        return f"A {operation} is in progress."
    if not (branch := await worktree.git.branch()):
        return "It is on no branch."
    if await worktree.git.text("for-each-ref", "--format=%(upstream)", f"refs/heads/{branch}"):
        return "Its branch has an upstream."
    if changed := await worktree.uncommitted():
        return f"It has uncommitted changes: {git.listed(changed)}."
    return None
