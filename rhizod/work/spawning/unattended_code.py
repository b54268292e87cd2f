"""Telling the gate where unattended agents work, so that it confines their code."""

from pathlib import Path

from rhizod.core.agents.checkout import Checkout
from rhizod.core.config.team import UNATTENDED
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.live import runs_with_session
from rhizod.harness.sessions.session import Session
from rhizod.work.spawning.records import Spawned, Spawns
from rhizod.work.workspace.gate_sandbox import is_unattended_worktree
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore


def _is_unattended(record: Spawned) -> bool:
    return any(each and each.mode == UNATTENDED for each in (record.engine, record.handing_to))


@is_unattended_worktree.provide
def is_worktree_of_unattended(daemon: Daemon, folder: Path) -> bool:
    records = daemon.service(Spawns).table.values()
    return any(each.folder == folder and _is_unattended(each) for each in records)


@runs_with_session
async def mark_repository(session: Session) -> None:
    """Mark the repository once the agent runs. A start that failed has left no code there."""
    record = session.daemon.service(Spawns).get(session.agent)
    if not (record and record.is_running and _is_unattended(record)):
        return
    if checkout := await Checkout.read(record.folder):
        session.daemon.service(TrustedSettingsStore).note_unattended(checkout.repository.common_dir)
