"""Counts tool calls that ran unchecked, because the daemon did not answer their hook in time.

Only the hook knows of a missed check. The hook writes the time to a file for its session: see
`note_missed_check`.
"""

import time
from contextlib import suppress
from pathlib import Path

from rhizoctl.common.session_files import missed_checks_file
from rhizod.base.rpc.registry import Model
from rhizod.core.config.settings import DAY
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.harness.sessions.session import Session

REMEMBERED_FOR = DAY


class MissedCheckCount(Model):
    """How many checks one session has missed, and when it last missed one."""

    project_key: str
    agent: str
    count: int
    last_at: float


class MissedChecks:
    """The counts of missed checks, by session. A count is kept for a day after its last miss."""

    def __init__(self, daemon: Daemon) -> None:
        self._home = daemon.home
        self._counts = daemon.database.table("missed_checks", MissedCheckCount)
        for file in Path(missed_checks_file(self._home, "any")).parent.glob("*"):
            with suppress(OSError):  # remove the files of sessions that never came back
                if file.stat().st_mtime < time.time() - REMEMBERED_FOR:
                    file.unlink()

    def collect(self, session: Session) -> float | None:
        """Count a session's newly missed checks, and return the time of the first, if any."""
        file = Path(missed_checks_file(self._home, session.id))
        try:
            times = [int(word) / 1000 for word in file.read_bytes().split() if word.isdigit()]
            file.unlink()
        except OSError:
            return None
        if not times:
            return None
        self._forget_old()
        earlier = self._counts.get(session.key)
        self._counts[session.key] = MissedCheckCount(
            project_key=session.project_key,
            agent=session.agent.name,
            count=len(times) + (earlier.count if earlier else 0),
            last_at=max(times),
        )
        return min(times)

    def of(self, project: Project) -> list[MissedCheckCount]:
        self._forget_old()
        return [each for each in self._counts.values() if each.project_key == project.key]

    def _forget_old(self) -> None:
        for key, count in self._counts.items():
            if count.last_at < time.time() - REMEMBERED_FOR:
                del self._counts[key]
