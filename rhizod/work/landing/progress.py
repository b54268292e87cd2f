"""Where a repository's landings stand in the queue, and what the gate is checking."""

import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import Field

from rhizoctl.common.text import duration
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing.records import Landing, Landings, StoredLanding
from rhizod.work.landing.runs import GateRun, GateRuns, StoredRun

RUNS_LISTED = 20


class ListedLanding(Landing):
    position: int | None = Field(None, description="Its place in the queue. The oldest is 1.")
    checking_since: float | None = Field(None, description="Set while the gate is checking it.")
    runs: list[GateRun] = Field([], description="The gate's last runs with it, oldest first.")


@dataclass
class QueueProgress:
    """One repository's queue at one moment."""

    daemon: Daemon
    repository: Path

    @cached_property
    def queued(self) -> list[StoredLanding]:
        return self.daemon.service(Landings).in_repository(self.repository, "queued")

    @property
    def running(self) -> StoredRun | None:
        return self.daemon.service(GateRuns).running_in(self.repository)

    @property
    def usual_seconds(self) -> float | None:
        """How long the last run that passed took. One that fails often stops early."""
        passed = next((run for run in reversed(self._runs) if run.outcome == "passed"), None)
        return passed.ended_at - passed.started_at if passed and passed.ended_at else None

    def listed(self, landing: StoredLanding) -> ListedLanding:
        running = self.running
        return ListedLanding(
            **dict(landing.shown()),
            position=self._positions.get(landing.id),
            checking_since=running.started_at
            if running and landing.id in running.landings
            else None,
            runs=[run.shown() for run in self.runs_with(landing.id)[-RUNS_LISTED:]],
        )

    def runs_with(self, landing_id: str) -> list[StoredRun]:
        return self._runs_by_landing.get(landing_id, [])

    def describe(self, landing: StoredLanding) -> str:
        """Say where a queued landing stands, and what the gate is doing."""
        place = f"It is number {self._positions[landing.id]} of {len(self.queued)} in the queue."
        if not (run := self.running):
            return place
        others = len(run.landings) - 1
        if landing.id not in run.landings:
            what = (
                f"{others + 1} other{'s' if others else ''}"
                if run.landings
                else f"{landing.branch} alone"
            )
        else:
            what = f"it with {others} other{'s' if others > 1 else ''}" if others else "it"
            if any(each.outcome == "failed" for each in self.runs_with(landing.id)):
                what += ", after a failure"
        times = [f"{duration(time.time() - run.started_at)} so far"]
        if (usual := self.usual_seconds) is not None:
            times.append(f"last time {duration(usual)}")
        return f"{place} The gate is checking {what} ({', '.join(times)})."

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {each.id: number for number, each in enumerate(self.queued, 1)}

    @cached_property
    def _runs(self) -> list[StoredRun]:
        return self.daemon.service(GateRuns).in_repository(self.repository)

    @cached_property
    def _runs_by_landing(self) -> dict[str, list[StoredRun]]:
        found: dict[str, list[StoredRun]] = {}
        for run in self._runs:
            for landing_id in run.landings:
                found.setdefault(landing_id, []).append(run)
        return found
