"""`clean` and `stop --clean`: removing idle worktrees and finished branches, not unsaved work."""

from pathlib import Path

import trio
from pydantic import Field

from rhizod.base import children
from rhizod.base.git import readable
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents import person
from rhizod.core.agents.caller import Caller
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.live import Sessions
from rhizod.work.landing import refs
from rhizod.work.landing.records import Landings
from rhizod.work.spawning import folders, window_commands
from rhizod.work.spawning.records import Spawned, Spawns
from rhizod.work.workspace import branches
from rhizod.work.workspace.gate_worktree import GateWorktree, folder_of, lock_file
from rhizod.work.workspace.records import WorktreeRecord, WorktreeRecords
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TrustedSettings, TrustedSettingsStore
from rhizod.work.workspace.worktrees import Worktree


class CleanWorktreesParams(Params):
    dry_run: bool = Field(False, description="Say what would go, and remove nothing.")


class CleanedWorktree(Model):
    worktree: Path
    branch: str = ""
    removed: bool = Field(description="With `dry_run`, it would be.")
    kept: str | None = Field(default=None, description="Why it is not removed.")
    bytes: int = 0


class CleanWorktreesResult(Model):
    worktrees: list[CleanedWorktree]
    branches: list[str]
    freed_bytes: int
    dry_run: bool


@method("worktree.clean")
async def clean(caller: Caller, params: CleanWorktreesParams) -> CleanWorktreesResult:
    """Remove this repository's idle worktrees, its finished branches and the gate's worktree."""
    caller.ignore_untrusted_settings()
    await caller.read_folder()
    daemon, dry_run = caller.daemon, params.dry_run
    person.require_outside_sessions(caller, "remove other agents' worktrees")
    if not (checkout := caller.folder_context.checkout):
        hint = "Run it in the repository to be cleaned."
        raise Refused("no_repository", "This folder is not in a git repository.", hint)
    team = daemon.service(TrustedSettingsStore).of_checkout(checkout)
    found = [
        await _remove_if_idle(daemon, team, record, dry_run=dry_run)
        for record in daemon.service(WorktreeRecords).within(team.repository)
        if record.owner == "agent"
    ]
    found += await _remove_gate_worktree(daemon, team, dry_run=dry_run)
    freed = {each.branch for each in found if each.removed}
    finished = await branches.finished(Trunk(daemon, team), freed=freed)
    if not dry_run:
        await branches.delete(team.git(), finished)
        await refs.repair(team.git(), daemon.service(Landings))
    return CleanWorktreesResult(
        worktrees=found,
        branches=list(map(readable, finished)),
        freed_bytes=sum(each.bytes for each in found),
        dry_run=dry_run,
    )


async def remove_with_branches(daemon: Daemon, spawned: Spawned) -> CleanedWorktree:
    """Remove a stopped agent's worktree and finished branches, unless the worktree must be kept."""
    record = daemon.service(WorktreeRecords).at(spawned.folder)
    if not (spawned.has_own_worktree and record and record.owner == "agent"):
        return CleanedWorktree(worktree=spawned.folder, removed=False, kept="Rhizo did not make it")
    team = daemon.service(TrustedSettingsStore).of_repository(record.repository)
    if (outcome := await _remove_if_idle(daemon, team, record)).removed:
        await delete_branches(daemon, team, spawned.name, outcome.branch)
    return outcome


async def delete_branches(
    daemon: Daemon, team: TrustedSettings, agent: str, last: str = ""
) -> None:
    """Delete the branch that Rhizo made for an agent, and the branch `last`, if finished."""
    wanted = {folders.branch_for(agent), last}
    await branches.delete(team.git(), await branches.finished(Trunk(daemon, team), among=wanted))


async def _remove_if_idle(
    daemon: Daemon, team: TrustedSettings, record: WorktreeRecord, *, dry_run: bool = False
) -> CleanedWorktree:
    """Remove an agent's worktree unless it is in use, or holds work. Its branch stays."""
    worktree, spawns = Worktree(daemon, team, record), daemon.service(Spawns)
    async with spawns.folder_lock(record.folder):
        try:
            await spawns.follow_move(worktree)
            if kept := _why_busy(daemon, worktree.folder) or await worktree.unsaved_work():
                return CleanedWorktree(worktree=worktree.folder, removed=False, kept=readable(kept))
            outcome = await _remove(worktree, dry_run=dry_run)
        except (Refused, OSError) as error:
            kept = f"it could not be examined or removed: {error}"
            return CleanedWorktree(worktree=worktree.folder, removed=False, kept=readable(kept))
        if not dry_run:
            spawns.forget_folder(worktree.folder)
        return outcome


def _why_busy(daemon: Daemon, folder: Path) -> str | None:
    """Return why the folder is still in use, or None if it is idle."""
    for session in daemon.service(Sessions).live.values():
        if session.cwd and Path(session.cwd).is_relative_to(folder):
            return f"'{session.agent.name}' is at work there"
    for spawned in daemon.service(Spawns).table.values():
        if spawned.folder.is_relative_to(folder) and (spawned.is_running or not spawned.started):
            return f"'{spawned.name}' is at work there"
        if spawned.folder.is_relative_to(folder) and window_commands.has_programs(spawned.window):
            return (
                f"programs of '{spawned.name}' still run: `rhizoctl stop {spawned.name}` ends them"
            )
    if any(each.worktree == folder and each.is_open for each in daemon.service(Landings).all()):
        return "a landing from it is under way"
    return None


async def _remove_gate_worktree(
    daemon: Daemon, team: TrustedSettings, *, dry_run: bool
) -> list[CleanedWorktree]:
    """Remove the gate's worktree, unless the gate is running."""
    lock = lock_file(daemon, team.repository)
    if not await trio.Path(folder := folder_of(daemon, team.repository)).exists():
        return []
    if children.is_held(lock):
        return [CleanedWorktree(worktree=folder, removed=False, kept="the gate is running")]
    async with children.exclusive(lock) as held:
        return [await _remove(await GateWorktree.of(daemon, team, held), dry_run=dry_run)]


async def _remove(worktree: Worktree, *, dry_run: bool) -> CleanedWorktree:
    branch, size = await worktree.branch(), await worktree.size()
    if not dry_run:
        await worktree.remove()
    return CleanedWorktree(worktree=worktree.folder, branch=branch, removed=True, bytes=size)
