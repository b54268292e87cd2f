"""Storing the planner's findings, so that a split or a red tip outlasts a restart."""

from pathlib import Path

from rhizod.base.rpc.registry import Model
from rhizod.core.agents import attention
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing import planner
from rhizod.work.landing.planner import Findings, RedTip
from rhizod.work.landing.records import Landings
from rhizod.work.landing.state import OPEN
from rhizod.work.workspace.trusted_settings import TrustedSettings


class StoredFindings(Model):
    findings: Findings
    settings: str
    """A digest of the trusted settings under which the gate ran."""
    project_key: str
    """The project that last had a landing here. A red tip is its item."""


class FindingsStore:
    """The findings of each repository's queue."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._table = daemon.database.table("gate_findings", StoredFindings)

    def of(self, team: TrustedSettings) -> Findings:
        if not (stored := self._table.get(str(team.repository))):
            return Findings()
        is_current = stored.settings == team.digest
        return stored.findings if is_current else planner.after_new_settings(stored.findings)

    def red_tips(self, project_key: str) -> dict[Path, RedTip]:
        """Return the project's repositories whose landing branch fails the gate by itself."""
        return {
            Path(repository): stored.findings.red
            for repository, stored in self._table.items()
            if stored.findings.red and stored.project_key == project_key
        }

    def save(self, team: TrustedSettings, findings: Findings, project_key: str = "") -> None:
        """Store new findings. Once the tip is no longer red, no landing is held for it."""
        before = self._table.get(str(team.repository))
        project_key = project_key or (before.project_key if before else "")
        stored = StoredFindings(findings=findings, settings=team.digest, project_key=project_key)
        if stored == before:
            return
        landings = self._daemon.service(Landings)
        was_red = before.findings.red if before else None
        if not findings.red:
            for landing in landings.in_repository(team.repository, "queued"):
                if landing.held_since:
                    landings.update(landing.id, held_since=None, detail="", failure="")
        elif not was_red:  # what passed before the tip went red may fail now
            for landing in landings.in_repository(team.repository, *OPEN):
                landings.update(landing.id, passed=None)
        self._table[str(team.repository)] = stored
        if findings.red != was_red:
            landings.ring_progress(team.repository)
            if project := self._daemon.service(Projects).served.get(project_key):
                attention.changed(project)
