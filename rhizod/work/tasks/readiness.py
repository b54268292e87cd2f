"""What follows from a task's state: who may take it, why it is stalled, and its stage.

None of this is stored, so none of it can disagree with the task. There is no I/O here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from rhizod.base.names import Who
from rhizod.base.rpc.registry import Model
from rhizod.work.tasks.records import StoredTask
from rhizod.work.tasks.state import MOST_FAILED_LANDINGS, RELEASES

State = Literal["QUEUED", "BLOCKED", "IN_PROGRESS", "ORPHANED", "COMPLETED", "CANCELLED"]
Stage = Literal[
    "blocked",
    "ready",
    "offered",
    "working",
    "in_review",
    "landing",
    "stalled",
    "completed",
    "cancelled",
]


class Worker(Model):
    """A live agent, as far as it matters for which tasks it may take."""

    name: Who
    tags: list[str] = Field(default=[], max_length=256)
    is_spawned: bool = False
    is_asking: bool = False
    """It is asking with `task next`."""
    new_name: str | None = None
    """What it was renamed to during its `task next`. On a guest, that wait keeps the old name."""

    @property
    def targets(self) -> set[str]:
        """The values of `target` that mean this worker."""
        own = {self.name, self.new_name or self.name, *(f"@{tag}" for tag in self.tags)}
        return {*own, ""} if self.is_spawned or self.is_asking else own


@dataclass(frozen=True)
class Situation:
    """A task, with the facts about the rest of the project that decide what can happen to it."""

    task: StoredTask
    blockers: Sequence[str]
    """The ids of its dependencies that are not completed."""
    most_dispatches: int
    is_reserved: bool = False
    """It is kept for its last holder, which has ended and is about to be started again."""

    def may_go_to(self, worker: Worker) -> bool:
        """Whether the task may be given to a worker that did not ask for it by id.

        This is the one rule for dispatch, `task next` and `now`.
        """
        return (
            self._is_waiting
            and not self._why_given_up()
            and (worker.is_asking or not self.task.on_hold)
            and self.task.target in worker.targets
            and worker.name not in self.task.declined_by
        )

    def stall(self, workers: Sequence[Worker]) -> str:
        """Why the task cannot go on by itself, given the live `workers`. Empty if it can."""
        cause, failure = self._stall_cause(workers), self.task.last_failure.removesuffix(".")
        return f"{cause} (its last check: {failure})" if cause and failure else cause

    def _stall_cause(self, workers: Sequence[Worker]) -> str:
        if not self._is_waiting:
            return ""
        if cause := self._why_given_up() or self.task.on_hold:
            return cause
        if self.is_reserved:
            return ""
        # A task that has never been tried is only waiting for a worker to appear.
        task = self.task
        was_tried = bool(task.dispatches or (task.target and task.declined_by))
        if task.last_release and task.last_release.reason in ("crashing", "rebooted"):
            was_tried = True
        if was_tried and task.last_release and not any(map(self.may_go_to, workers)):
            return f"{self._last_release}, and no other agent can take it"
        return ""

    def stage(self, workers: Sequence[Worker]) -> Stage:
        task = self.task
        if task.phase == "completed" or task.phase == "cancelled":
            return task.phase
        if task.landings:
            return "in_review" if task.landings[-1].state == "in_review" else "landing"
        if task.phase == "offered" or task.phase == "working":
            return task.phase
        if self.blockers:
            return "blocked"
        return "stalled" if self.stall(workers) else "ready"

    @property
    def state(self) -> State:
        task = self.task
        if not task.is_open:
            return "COMPLETED" if task.phase == "completed" else "CANCELLED"
        if task.is_under_way:
            return "IN_PROGRESS"
        if self.blockers:
            return "BLOCKED"
        return "ORPHANED" if task.worker else "QUEUED"

    @property
    def awaits_resumption(self) -> bool:
        """Whether a reboot is all that stopped the task."""
        release = self.task.last_release
        is_held_back = self._why_given_up() or self.task.on_hold
        return bool(release and release.reason == "rebooted" and not is_held_back)

    @property
    def _is_waiting(self) -> bool:
        return self.task.is_open and not self.task.is_under_way and not self.blockers

    def _why_given_up(self) -> str:
        """Why the task goes to nobody until it is reopened, or empty if it may."""
        task = self.task
        if task.awaits_instructions:
            return "its landing was reverted"
        if task.halted_for:
            return task.halted_for
        if task.failed_landings >= MOST_FAILED_LANDINGS:
            return f"it failed to land {task.failed_landings} times"
        if task.dispatches >= self.most_dispatches:
            last_time = f", and last time {self._last_release}" if task.last_release else ""
            return f"it was dispatched {task.dispatches} times{last_time}"
        return ""

    @property
    def _last_release(self) -> str:
        assert self.task.last_release
        return f"{self.task.last_release.agent} {RELEASES[self.task.last_release.reason]}"
