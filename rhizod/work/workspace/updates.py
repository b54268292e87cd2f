"""Bringing an agent's worktree up to the trunk before it begins a task."""

import shlex

from rhizod.base import git
from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace import submodules
from rhizod.work.workspace.worktrees import Worktree


async def move_to_trunk(worktree: Worktree) -> str | None:
    """Move a worktree to the landed code. If that could disturb work, return advice instead."""
    if not (branch := worktree.trunk.branch):
        return None
    try:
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
        command = work.command_to_move_onto(branch)
        if await submodules.checked_out_in(worktree.git):
            command += " && git submodule update --recursive"
    except Refused as refusal:
        reason, command = refusal.message, f"git merge {shlex.quote(branch)}"
    return (
        f"Your worktree differs from what has landed on {branch}, and was left as it is. {reason} "
        f"Run `{command}` before you begin."
    )


async def _why_not_movable(worktree: Worktree) -> str | None:
    """Return why a worktree with no unlanded commits must not be moved, if it must not."""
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
