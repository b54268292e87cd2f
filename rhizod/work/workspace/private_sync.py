"""When a private repository and the person's are brought in step: at turns, and at landings."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import trio

from rhizod.base import private_repositories
from rhizod.base.rpc.errors import Refused
from rhizod.core.agents.presence import Presence
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.session import Session, observes
from rhizod.work.workspace import updates
from rhizod.work.workspace.records import WorktreeRecords
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore
from rhizod.work.workspace.worktrees import Worktree

PATIENCE = 60
"""Seconds that a landing's report, or a stop, waits for git in an agent's repository."""

_AT_EVENTS: dict[str, Callable[[Worktree], Awaitable[object]]] = {
    "turn_start": Worktree.share_trunk,
    "turn_end": Worktree.export,
    "interrupted": Worktree.export,
}


@observes
def follow_turn(session: Session, event: Event) -> None:
    step = _AT_EVENTS.get(event.kind)
    if step and session.origin and (worktree := _around(session.daemon, Path(session.origin))):
        session.daemon.spawn(step, worktree)


async def export_from(daemon: Daemon, folder: Path) -> None:
    """Export the branch of an agent that has stopped in `folder`, if its repository is private."""
    if worktree := _around(daemon, folder):
        with trio.move_on_after(PATIENCE), suppress(Refused):  # the repository still has it all
            await worktree.export()


def share_trunk_with_all(daemon: Daemon, repository: Path) -> None:
    """Have each private repository's copy of the trunk's branch brought up to date."""
    for private in private_repositories.within(repository):
        if worktree := _around(daemon, private.worktree):
            daemon.spawn(worktree.share_trunk)


async def share_branch_with_all(daemon: Daemon, repository: Path, remote_branch: str) -> None:
    """Give each private repository a remote-tracking branch that its agent may be told to merge."""
    for private in private_repositories.within(repository):
        if worktree := _around(daemon, private.worktree):
            with trio.move_on_after(PATIENCE), suppress(Refused):
                await worktree.share_ref(f"refs/remotes/{remote_branch}")


async def share_trunk_with(daemon: Daemon, folder: Path, to_rework: str | None) -> str | None:
    """Bring the trunk to the author of a landing that has ended, and return what to tell it.

    If the worktree is still at the commit `to_rework`, a merge that the agent could not make is
    made for it.
    """
    if not (worktree := _around(daemon, folder)):
        return None
    with trio.move_on_after(PATIENCE):
        try:
            async with daemon.service(Presence).lock(f"worktrees {worktree.team.repository}"):
                settings = await worktree.share_trunk()
                if settings and to_rework and await worktree.git.commit("HEAD") == to_rework:
                    return await updates.merge_trunk(worktree, settings)
        except Refused as refusal:
            return f"Your copy of {worktree.trunk.branch} may be out of date: {refusal.message}"
    return None


def _around(daemon: Daemon, folder: Path) -> Worktree | None:
    """Return the private worktree that holds a folder, if there is one."""
    private = private_repositories.containing(folder)
    if not (private and (record := daemon.service(WorktreeRecords).at(private.worktree))):
        return None
    team = daemon.service(TrustedSettingsStore).of_repository(record.repository)
    return Worktree(daemon, team, record)
