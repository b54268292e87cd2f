"""A task as callers see it."""

from collections.abc import Sequence

from pydantic import Field

from rhizod.base.names import Who
from rhizod.base.rpc.registry import Model
from rhizod.bus.leases.lease import Lease
from rhizod.work.tasks.readiness import Situation, Stage, State, Worker
from rhizod.work.tasks.records import HistoryEntry, Priority


class DependencyOutcome(Model):
    """What a completed dependency produced."""

    id: str
    title: str
    commit: str
    result: str = Field(description="Its beginning, if it is long.")


class Task(Model):
    id: str
    title: str
    spec: str = Field("", description="Empty in `task.list`.")
    deliverable: str
    note: str = Field("", description="What `task.reopen` last added to the spec.")
    depends_on: str = Field(description="Ids, with commas between.")
    blocked_by: list[str] = Field(description="Those of them that are not completed.")
    target: Who
    priority: Priority
    no_commit: bool = Field(description="Its outcome is its result, and no gate runs.")
    result: str = Field("", description="In `task.list`, only its first 600 characters.")
    plan: str = Field("", description="The file from which it was imported, or `-` for stdin.")
    issue: str = Field("", description="The issue whose text it has.")
    state: State
    stage: Stage = Field(description="It says more than `state`, and is what people are shown.")
    owner: Who = Field(description="Who holds it, is landing it, or completed it.")
    strand_path: str
    lease_until: str
    progress: str
    gate: str = Field(description="`passed`, `skipped`, or empty if there was no gate.")
    created_at: str
    lease: Lease | None
    holders: list[Who] = Field([], description="Who has held it, in order.")
    worktree: str = Field("", description="Where its last holder worked.")
    branch: str = ""
    landing: str = Field("", description="The id of its open landing.")
    url: str = Field("", description="The pull request of its open landing.")
    commit: str = Field(
        "", description="The new tip if it landed, or else the commit that it was completed at."
    )
    stalled: str = Field("", description="Why it cannot go on by itself.")
    history: list[HistoryEntry] = Field(
        [], description="Its last 100 entries, from `task.get` and `task.current`."
    )
    dependencies: list[DependencyOutcome] = Field(
        [], description="The completed ones, from `task.get` and `task.current`."
    )
    unblocked: list[str] = Field([], description="From `task.complete`.")
    notes: list[str] = Field([], description="What the caller should know before it goes on.")

    @classmethod
    def of(cls, situation: Situation, lease: Lease | None, workers: Sequence[Worker]) -> "Task":
        task = situation.task
        lease = lease if task.is_held else None
        owner = task.worker if task.is_held or task.phase == "completed" else ""
        if task.is_under_way and not owner:
            owner = task.landings[-1].author
        fields = task.__dict__ | {
            "depends_on": ",".join(task.depends_on),
            "blocked_by": list(situation.blockers) if task.is_open else [],
            "result": task.result_excerpt,
            "plan": task.origin.source or "-" if task.origin else "",
            "state": situation.state,
            "stage": situation.stage(workers),
            "stalled": situation.stall(workers),
            "owner": owner,
            "lease": lease,
            "lease_until": str(lease.expires_at if lease else 0),
            "created_at": str(int(task.created_at)),
            "holders": [each.agent for each in task.attempts],
            "worktree": task.attempts[-1].worktree if task.attempts else "",
            "branch": task.attempts[-1].branch if task.attempts else "",
            "url": task.landings[-1].url if task.landings else "",
            "landing": task.landings[-1].id if task.landings else "",
        }
        return cls.model_validate(fields)
