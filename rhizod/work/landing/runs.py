"""The record of the gate's runs: what each checked, when, with what outcome, and its output."""

import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Literal

import trio
from pydantic import Field

from rhizod.base.children import MIB
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing.records import Landings, StoredLanding
from rhizod.work.workspace.gate_worktree import GateWorktree, folder_of
from rhizod.work.workspace.transcript import Transcript

RUNS_KEPT = 1000
OUTPUT_KEPT = 512 * MIB
"""Both limits are for each repository."""


class GateRun(Model):
    id: str
    commit: str = Field(description="The commit that was checked.")
    landings: list[str] = Field(description="Those merged into it. Empty for the tip alone.")
    outcome: Literal["running", "passed", "failed", "stopped"] = "running"
    started_at: float
    ended_at: float | None = None


class StoredRun(GateRun):
    repository: Path
    output_bytes: int = 0

    def shown(self) -> GateRun:
        return GateRun.model_validate(self.model_dump())


class GateRuns:
    """The table of this host's recent runs. Each run's output is a file beside the gate's tree."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._table = daemon.database.table("gate_runs", StoredRun)
        self._running: dict[Path, StoredRun] = {}

    def get(self, run_id: str) -> StoredRun | None:
        running = (run for run in self._running.values() if run.id == run_id)
        return next(running, self._table.get(run_id))

    def running_in(self, repository: Path) -> StoredRun | None:
        return self._running.get(repository)

    def in_repository(self, repository: Path) -> list[StoredRun]:
        """Return the repository's runs, oldest first."""
        runs = {run.id: run for run in self._table.values() if run.repository == repository}
        if running := self.running_in(repository):
            runs[running.id] = running
        return sorted(runs.values(), key=lambda run: run.started_at)

    def of_landing(self, landing: StoredLanding) -> list[StoredRun]:
        return [run for run in self.in_repository(landing.repository) if landing.id in run.landings]

    def output_file(self, run: StoredRun) -> Path:
        return folder_of(self._daemon, run.repository).with_name("runs") / f"{run.id}.log"

    @asynccontextmanager
    async def recording(
        self, worktree: GateWorktree, commit: str, landings: Sequence[str]
    ) -> AsyncIterator[StoredRun]:
        """Record the block as one run. It has failed if it raises `Refused`, whose text is masked.

        With neither a gate nor setup there is nothing to record.
        """
        run = StoredRun(
            id=f"run_{secrets.token_hex(5)}",
            commit=commit,
            landings=list(landings),
            started_at=time.time(),
            repository=worktree.team.repository,
        )
        is_recorded = bool(worktree.team.gate or worktree.team.settings.worktree_setup)
        transcript = worktree.transcript = Transcript(
            self.output_file(run) if is_recorded else None
        )
        if is_recorded:
            # The stored copy is what a crash leaves.
            self._table[run.id] = run.model_copy(update={"outcome": "stopped"})
            self._running[run.repository] = run
            self._daemon.service(Landings).ring_progress(run.repository)
        outcome: Literal["passed", "failed", "stopped"] = "stopped"
        try:
            yield run
            outcome = "passed"
        except Refused as refusal:
            outcome, message = "failed", await transcript.masked(refusal.message)
            is_saved = refusal.code in ("gate_failed", "setup_failed")  # all but its first line
            await transcript.note(f"[rhizo] {message.splitlines()[0] if is_saved else message}")
            raise Refused(refusal.code, message, refusal.hint) from None
        finally:
            if is_recorded:
                del self._running[run.repository]
                run.outcome, run.ended_at = outcome, time.time()
                self._table[run.id] = run
                self._daemon.service(Landings).ring_progress(run.repository)
                self._daemon.spawn(self._prune, run)

    async def _prune(self, newest: StoredRun) -> None:
        """Measure a run's output, and remove the oldest runs that are past the limits."""
        with suppress(OSError):
            newest.output_bytes = (await trio.Path(self.output_file(newest)).stat()).st_size
            self._table[newest.id] = newest
        total = 0
        for count, run in enumerate(reversed(self.in_repository(newest.repository))):
            if count >= RUNS_KEPT or total > OUTPUT_KEPT:
                self._table.pop(run.id, None)
                await trio.Path(self.output_file(run)).unlink(missing_ok=True)
            total += run.output_bytes
