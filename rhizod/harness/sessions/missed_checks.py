"""Tool calls that went ahead unchecked, because the daemon did not answer their hook in time.

Only the hook can know that. It leaves the time in a file of its session: see `note_missed_check`.
"""

import time
from contextlib import suppress
from pathlib import Path

from rhizoctl.common.session_files import missed_checks_of
from rhizod.base.rpc.registry import Model
from rhizod.core.config.settings import DAY
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.harness.sessions.session import Session

REMEMBERED_FOR = DAY


class Tally(Model):
    project_key: str
    agent: str
    count: int
    last_at: float


class MissedChecks:
    def __init__(self, daemon: Daemon) -> None:
        self._home = daemon.home
        self._tallies = daemon.database.table("missed_checks", Tally)
        for file in Path(missed_checks_of(self._home, "any")).parent.glob("*"):
            with suppress(OSError):  # of sessions that never came back
                if file.stat().st_mtime < time.time() - REMEMBERED_FOR:
                    file.unlink()

    def collect(self, session: Session) -> float | None:
        """Count a session's new ones, and return the time of the first."""
        file = Path(missed_checks_of(self._home, session.id))
        try:
            times = [int(word) / 1000 for word in file.read_bytes().split() if word.isdigit()]
            file.unlink()
        except OSError:
            return None
        if not times:
            return None
        self._forget_old()
        earlier = self._tallies.get(session.key)
        self._tallies[session.key] = Tally(
            project_key=session.project_key,
            agent=session.agent.name,
            count=len(times) + (earlier.count if earlier else 0),
            last_at=max(times),
        )
        return min(times)

    def of(self, project: Project) -> list[Tally]:
        self._forget_old()
        return [each for each in self._tallies.values() if each.project_key == project.key]

    def _forget_old(self) -> None:
        for key, tally in self._tallies.items():
            if tally.last_at < time.time() - REMEMBERED_FOR:
                del self._tallies[key]
