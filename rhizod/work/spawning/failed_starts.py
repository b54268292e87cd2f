"""Undoing a start that failed, or that an earlier daemon left unfinished."""

from contextlib import suppress

from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.live import Sessions
from rhizod.work.spawning import (
    cleanup,
    stop_methods,
)
from rhizod.work.spawning.launch import release_session
from rhizod.work.spawning.records import Spawns, Started
from rhizod.work.tasks import board
from rhizod.work.workspace.records import WorktreeRecords
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore
from rhizod.work.workspace.worktrees import Worktree


async def undo(daemon: Daemon, agent: Agent, *, is_unused: bool) -> None:
    """Undo a failed start: restore the previous record, and remove a worktree made for the start.

    The worktree is kept if the harness ran and left unsaved work there.
    """
    spawns = daemon.service(Spawns)
    record = spawns.find(agent)
    if record.earlier:
        spawns.table[agent.key] = record.earlier
    else:
        del spawns.table[agent.key]
    if not (record.is_new and (known := daemon.service(WorktreeRecords).at(record.folder))):
        return
    worktree = Worktree(
        daemon, daemon.service(TrustedSettingsStore).of_repository(known.repository), known
    )
    with suppress(Refused):
        is_ours = known.owner == "agent" and await worktree.exists()
        branch = (await worktree.git.branch() if is_ours else None) or ""
        if is_ours and (is_unused or not await worktree.unsaved_work()):
            await worktree.remove()
        await cleanup.delete_branches(daemon, worktree.team, record.name, branch)


async def recover(daemon: Daemon, agent: Agent) -> None:
    """Complete or undo a start that an earlier daemon left unfinished. Hold the agent's lock."""
    spawns, sessions = daemon.service(Spawns), daemon.service(Sessions)
    if not (record := spawns.get(agent)) or record.started or record.handing_to:
        return
    sessions.restore(agent.project)
    if record.window and record.is_running and (session := sessions.of(agent)):
        release_session(session, record.window)
        checkout, lease = await session.checkout(), await board.lease_of(agent)
        started = Started(
            agent=agent.name,
            project=agent.project.name,
            harness=session.kind,
            session=session.key,
            worktree=record.folder,
            branch=(checkout and checkout.branch) or "",
            mode=record.engine.mode or "unknown",
            task=lease.name if lease else None,
            resumed=False,
        )
        spawns.update(agent, started=started, should_run=True, is_new=False, earlier=None)
        await daemon.service(Presence).edit(
            agent, lambda card: {"tags": sorted({*card.tags, *record.tags})}
        )
    else:
        await stop_methods.stop(daemon, agent)
        await undo(daemon, agent, is_unused=False)
