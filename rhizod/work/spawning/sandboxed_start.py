"""Getting a worktree ready for a harness whose commands run in a sandbox."""

from rhizod.base import disk
from rhizod.base.repository import Repository
from rhizod.base.sandbox import Confinement
from rhizod.work.spawning.installed_harness import InstalledHarness
from rhizod.work.spawning.records import Spawned
from rhizod.work.workspace import linked
from rhizod.work.workspace.worktrees import Worktree


async def confine(
    installed: InstalledHarness, record: Spawned, worktree: Worktree | None
) -> Confinement | None:
    """Return what the agent's commands may do, or None if its mode has no sandbox."""
    if not (worktree and installed.starter.is_sandboxed(installed.engine.mode)):
        return None
    repository = await disk.read(worktree.folder, Repository.at, worktree.folder)
    assert repository
    git_folders = await disk.read(worktree.folder, linked.written_by_commits, repository)
    return Confinement(tuple(git_folders), network=record.network)
