"""What git says of a task's work, and moving a spawned agent's worktree from task to task."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from rhizod import children, disk, git
from rhizod.agents.checkout import Checkout
from rhizod.daemon.runtime import Daemon
from rhizod.git import NO_HOOKS, Git
from rhizod.rpc.errors import Refused
from rhizod.sharing.homes import Homes
from rhizod.store.project import Project
from rhizod.workspace.snapshots import snapshot
from rhizod.workspace.teams import Teams

OWN_BRANCHES = "rhizo/"


@dataclass(frozen=True)
class Outcome:
    """Where work stands that is called complete without landing."""

    commit: str = ""
    uncommitted: str = ""
    notes: list[str] = field(default_factory=list)


async def checkout_at(folder: Path) -> Checkout | None:
    """None unless it is the root of a worktree."""
    with suppress(disk.Unreadable):
        found = await Checkout.read(folder)
        return found if found and found.repository.worktree == folder else None
    return None


def git_in(daemon: Daemon, checkout: Checkout) -> Git:
    if team := daemon.part(Teams).of(checkout.repository):
        return team.git(checkout.repository.worktree)
    return Git(checkout.repository.worktree, children.own_environment(*git.VARIABLES))


def landing_branch(daemon: Daemon, checkout: Checkout) -> str | None:
    return team.branch if (team := daemon.part(Teams).of(checkout.repository)) else None


def lands(daemon: Daemon, project: Project, checkout: Checkout | None) -> bool:
    """Whether a task is finished with `land`."""
    return bool(
        checkout and landing_branch(daemon, checkout) and not daemon.part(Homes).of(project)
    )


async def starting_point(daemon: Daemon, checkout: Checkout) -> str:
    """The landed code or, with landing off, the main checkout's HEAD."""
    worktree, branch = git_in(daemon, checkout), landing_branch(daemon, checkout)
    tip = await worktree.tip(branch) if branch else None
    return tip or await worktree.at_git_dir(checkout.repository.common_dir).text(
        "rev-parse", "HEAD"
    )


async def outcome_in(daemon: Daemon, project: Project, checkout: Checkout) -> Outcome:
    worktree, branch = git_in(daemon, checkout), landing_branch(daemon, checkout)
    try:
        commit, files = await worktree.commit("HEAD"), git.listed(await worktree.uncommitted())
        tip = await worktree.tip(branch) if branch else None
        is_unlanded = commit and tip and not await worktree.contains(tip, commit)
    except Refused as refusal:
        return Outcome(notes=[f"Its commit is not recorded: {refusal.message}"])
    notes = [f"These changes are not committed: {files}."] if files else []
    if home := daemon.part(Homes).of(project):
        notes.append(f"Push your branch, so that {home.host} can have its commits.")
    elif is_unlanded:
        notes.append(f"Its commits are not on {branch}. `rhizoctl land` puts them there.")
    return Outcome(commit or "", files, notes)


async def commit_leftovers(worktree: Git, task_id: str) -> None:
    commit = await snapshot(worktree, f"Keep unfinished work on task {task_id}")
    await worktree.text(*NO_HOOKS, "reset", "--quiet", commit, "--")


async def begin_branch(worktree: Git, name: str, head: str, files: str) -> str:
    """Switch to a new branch at `head`, with the files of the commit `files`. Returns its name."""
    stem = OWN_BRANCHES + re.sub(r"[^\w-]+", "-", name)[:100]
    for number in count(1):
        if not await worktree.tip(branch := stem if number == 1 else f"{stem}-{number}"):
            break
    options = ("--quiet", "--no-track", "--no-overwrite-ignore")
    await worktree.text("switch", *options, "--create", branch, files)
    if files != head:
        await worktree.text(*NO_HOOKS, "reset", "--quiet", head, "--")
    return branch
