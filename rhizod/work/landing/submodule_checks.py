"""Refusing a landing whose submodules a fresh clone could not check out, or that reverts one."""

import shlex

from rhizod.base.git import SUBMODULE_MODE, Change, Git, listed
from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace import submodules
from rhizod.work.workspace.gate_worktree import GateWorktree
from rhizod.work.workspace.submodules import Submodule


def are_needed(changes: dict[str, Change]) -> bool:
    """Whether the changes touch a submodule or .gitmodules."""
    return ".gitmodules" in changes or any(e.mode == SUBMODULE_MODE for e in changes.values())


async def require_valid(worktree: GateWorktree, tip: str, changes: dict[str, Change]) -> None:
    """Raise unless the submodules of the commit in the worktree are fit to land.

    That commit differs from `tip` by `changes`.
    """
    git, declared = worktree.git, await submodules.declared_in(worktree.git)
    moved = {path: change for path, change in changes.items() if change.mode == SUBMODULE_MODE}
    if unknown := moved.keys() - {each.path for each in declared}:
        raise Refused(
            "submodule_unavailable",
            f"A git repository was committed that .gitmodules lacks: {listed(unknown)}.",
            "Add it with `git submodule add`, or take it out with `git rm --cached`.",
        )
    if ".gitmodules" in changes:
        for each in declared:
            await _require_configured_url(git, tip, each)
    try:
        await submodules.check_out(git, worktree.team.checkout, force=True)
    except Refused as refusal:
        hint = "Push the submodule's commit to its remote, and land again."
        raise Refused("submodule_unavailable", refusal.message, hint) from None
    for folder in await submodules.checked_out_in(git):
        if change := moved.get(str(folder.relative_to(git.folder))):
            await _require_no_rollback(git, tip, change)


async def _require_configured_url(git: Git, tip: str, submodule: Submodule) -> None:
    """Raise if the landing gives a submodule a URL that the local git config does not have.

    Rhizo fetches only from the configured URL, so it could not check the new one.
    """
    key = f"submodule.{submodule.name}.url"
    before = await git.run("config", f"--blob={tip}:.gitmodules", "--get", key)
    in_use = await git.ask("config", "--get", key)
    if not in_use or before.output == submodule.url:
        return
    # Git's config holds a relative URL in absolute form, so compare only the ends.
    if not in_use.rstrip("/").endswith(submodule.url.lstrip("./").rstrip("/")):
        raise Refused(
            "submodule_unavailable",
            f"It gives the submodule {submodule.path} a new address, which Rhizo has not been told "
            f"to fetch from: {submodule.url}",
            f"If that is right, run `git submodule sync -- {shlex.quote(submodule.path)}` in your "
            "worktree, and land again.",
        )


async def _require_no_rollback(git: Git, tip: str, change: Change) -> None:
    """Raise if a submodule goes back to an older commit, unless a commit does only that.

    This is usually an accident: after a merge, `git add --all` commits the old state of a submodule
    that was not updated.
    """
    inner = git.at(git.folder / change.path)
    if change.old_mode != SUBMODULE_MODE or not await inner.commit(change.old_blob):
        return
    if not await inner.contains(change.old_blob, change.blob):
        return
    last = await git.text(
        "--literal-pathspecs", "rev-list", "-1", "HEAD", f"^{tip}", "--", change.path
    )
    same_commit = await git.raw_diff("diff-tree", "--no-commit-id", last)
    if not same_commit or any(each.mode != SUBMODULE_MODE for each in same_commit.values()):
        path = shlex.quote(change.path)
        raise Refused(
            "submodule_set_back",
            f"It takes the submodule {change.path} back to an older commit, beside other changes.",
            f"Run `git -C {path} fetch && git -C {path} checkout {change.old_blob[:12]}`, and "
            "commit that. To go back on purpose, do so in a commit that changes nothing else.",
        )
