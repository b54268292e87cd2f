"""How a task is finished, and where its work stands if it is completed without landing."""

from dataclasses import dataclass, field

from rhizod.base import git
from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.checkout import Checkout
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.homes import Homes
from rhizod.core.store.project import Project
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore
from rhizod.work.workspace.worktrees import Worktree


@dataclass(frozen=True)
class UnlandedWork:
    """Where a task's work stands when the task is completed without a landing."""

    commit: str = ""
    uncommitted: str = ""
    notes: list[str] = field(default_factory=list)


def lands(daemon: Daemon, project: Project, checkout: Checkout | None) -> bool:
    """Whether a worker in this checkout finishes its task with `land`, not `task complete`."""
    has_branch = checkout and daemon.service(TrustedSettingsStore).of_checkout(checkout).branch
    return bool(has_branch and not daemon.service(Homes).of(project))


async def work_in(daemon: Daemon, project: Project, checkout: Checkout) -> UnlandedWork:
    try:
        worktree = await Worktree.of_checkout(daemon, checkout)
        commit, files = await worktree.git.commit("HEAD"), git.listed(await worktree.uncommitted())
        await worktree.export(commit)
        is_unlanded = (
            commit and await worktree.trunk.tip() and not await worktree.trunk.adds_nothing(commit)
        )
    except Refused as refusal:
        return UnlandedWork(notes=[f"Its commit is not recorded: {refusal.message}"])
    notes = [f"These changes are not committed: {files}."] if files else []
    if home := daemon.service(Homes).of(project):
        notes.append(f"Push your branch, so that {home.host} can have its commits.")
    elif is_unlanded:
        branch = worktree.trunk.branch
        notes.append(f"Its commits are not on {branch}. `rhizoctl land` puts them there.")
    return UnlandedWork(commit or "", files, notes)
