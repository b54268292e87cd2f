"""A task as it is stored, and as callers see it."""

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from rhizod.base import names
from rhizod.base.names import Id, Who
from rhizod.base.rpc.registry import Model
from rhizod.bus.leases.lease import Lease, Resource

HOLDINGS_KEPT = 20

TaskId = Annotated[Id, AfterValidator(str.lower)]
State = Literal["QUEUED", "BLOCKED", "IN_PROGRESS", "ORPHANED", "COMPLETED", "CANCELLED"]


class Holding(Model):
    """One worker's time with a task, and where it worked."""

    agent: Who
    daemon: str
    """Its id. For a guest's agent it is empty, and on a guest only that guest's are not."""
    worktree: str = ""
    branch: str = ""
    dispatched: bool = False


class StoredTask(Model):
    """Whether it is in progress or orphaned is up to its lease."""

    id: str
    title: str
    spec: str
    deliverable: str
    target: Who
    depends_on: list[str]
    waits_for: list[str]
    dependants: list[str] = []
    worker: Who = ""
    strand_path: str = ""
    progress: str = ""
    completed: bool = False
    cancelled: bool = False
    gate: str = ""
    created_at: float
    changed_at: float = 0

    creator: Who | None = None
    """Rhizo 0.1.0 stored none. Its tasks are never dispatched."""
    tells_creator: bool = False
    person_on: str | None = None
    """The daemon on which a person wrote it, until anyone else edits it."""
    edits: int = 0
    retargeted: tuple[str, float] | None = None
    """The name that it targeted before that agent's rename, and when that was."""
    reports: int = 0
    """How often a holder has said how it is going."""

    holdings: list[Holding] = []
    offered: bool = False
    """It was claimed for its holder, whose own claim will succeed."""
    dispatches: int = 0
    failed_landings: int = 0
    declined_by: list[Who] = []
    stalled: str = ""
    """Why it is no longer dispatched."""

    commit: str = ""
    landed: bool = False
    uncommitted: str = ""
    """The files that it was completed without committing, as a list to show."""

    @property
    def resource(self) -> Resource:
        return Resource("task", self.id)

    @property
    def is_open(self) -> bool:
        return not (self.completed or self.cancelled)

    @property
    def is_ready(self) -> bool:
        """For a worker that does not ask for it by id, once nobody holds it."""
        return self.is_open and not (self.waits_for or self.stalled)

    def state(self, lease: Lease | None) -> State:
        if not self.is_open:
            return "COMPLETED" if self.completed else "CANCELLED"
        if self.waits_for:
            return "BLOCKED"
        return "IN_PROGRESS" if lease else "ORPHANED" if self.worker else "QUEUED"

    def targets(self, name: str, tags: Collection[str]) -> bool:
        wanted = names.undecorate(self.target).lower()
        return wanted in tags if self.target.lstrip().startswith("@") else wanted == name

    def targeted(self, name: str, since: float) -> bool:
        """For a wait that began at `since`, under a name that its agent has given up."""
        return bool(self.retargeted and self.retargeted[0] == name and self.retargeted[1] >= since)

    def pass_to(self, holding: Holding) -> None:
        self.holdings = [*self.holdings, holding][-HOLDINGS_KEPT:]
        self.worker, self.offered = holding.agent, holding.dispatched

    def decline(self, name: str) -> None:
        self.declined_by = sorted({*self.declined_by, name})


class Task(Model):
    id: str
    title: str
    spec: str
    deliverable: str
    depends_on: str = Field(description="Ids, with commas between.")
    target: Who
    state: State
    owner: Who = Field(description="Who holds it, or who completed it.")
    strand_path: str
    lease_until: str
    progress: str
    gate: str = Field(description="`passed`, `skipped`, or empty if there was no gate.")
    created_at: str
    lease: Lease | None
    holders: list[Who] = Field([], description="Who has held it, in order.")
    worktree: str = Field("", description="Where its last holder worked.")
    branch: str = ""
    commit: str = Field(
        "", description="The new tip if it landed, or else the commit that it was completed at."
    )
    stalled: str = Field("", description="Why it is not dispatched until `task.reopen`.")
    unblocked: list[str] = Field([], description="From `task.complete`.")
    notes: list[str] = Field([], description="What the caller should know before it goes on.")

    @classmethod
    def of(cls, task: StoredTask, lease: Lease | None) -> "Task":
        last = task.holdings[-1] if task.holdings else None
        fields = task.__dict__ | {
            "depends_on": ",".join(task.depends_on),
            "state": task.state(lease),
            "owner": lease.holder if lease else task.worker if task.completed else "",
            "lease_until": str(lease.expires_at if lease else 0),
            "created_at": str(int(task.created_at)),
            "lease": lease,
            "holders": [each.agent for each in task.holdings],
            "worktree": last.worktree if last else "",
            "branch": last.branch if last else "",
        }
        return cls.model_validate(fields)
