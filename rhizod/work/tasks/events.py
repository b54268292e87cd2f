"""What can happen to a task, and the effects that `state.step` asks its caller to carry out.

An event brings along whatever the machine must know of the world, such as `blockers`: the ids of
the task's dependencies that are not completed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rhizoctl.common.priorities import DEFAULT_PRIORITY
from rhizod.work.tasks.records import Attempt, HistoryEntry, LossReason, PlanItem, SessionUsage

# Commands of whoever plans the work


@dataclass(frozen=True)
class Created:
    by: str
    title: str = ""
    deliverable: str = ""
    target: str = ""
    depends_on: Sequence[str] = ()
    round: int = 0
    by_session: bool = False
    person_on: str | None = None
    priority: int = DEFAULT_PRIORITY
    no_commit: bool = False
    origin: PlanItem | None = None
    issue: str = ""


@dataclass(frozen=True)
class Edited:
    by: str
    fields: Mapping[str, object] = field(default_factory=dict)
    """New values for any of title, deliverable, target, depends_on, priority and no_commit."""
    changes_spec: bool = False
    blockers: Sequence[str] = ()
    """Those among the new dependencies."""
    person_on: str | None = None


@dataclass(frozen=True)
class Cancelled:
    by: str


@dataclass(frozen=True)
class Reopened:
    by: str
    note: str = ""
    round: int = 0
    person_on: str | None = None
    daemon: str = ""
    """The id of the daemon that was asked. The task forgets the landings of any other, which frees
    it if their host is gone for good."""


@dataclass(frozen=True)
class Imported:
    """The task's plan was imported, and this is what it says of the task."""

    by: str
    origin: PlanItem
    status: Literal["open", "completed", "cancelled"]


# Commands of a worker, or of dispatch on its behalf


@dataclass(frozen=True)
class Claimed:
    attempt: Attempt
    blockers: Sequence[str] = ()
    strand_path: str = ""


@dataclass(frozen=True)
class Started:
    """A turn of the holder's model has been given the task."""


@dataclass(frozen=True)
class Moved:
    """The holder now works in another worktree, or on another branch."""

    branch: str
    worktree: str | None = None


@dataclass(frozen=True)
class Progressed:
    text: str = ""


@dataclass(frozen=True)
class Yielded:
    reason: str = ""


@dataclass(frozen=True)
class TakenBack:
    reason: Literal["unread", "unfinished", "stopped"]


@dataclass(frozen=True)
class GateFailed:
    """The holder could not complete the task, since its gate failed."""

    failure: str
    """One sentence that says how."""


@dataclass(frozen=True)
class Halted:
    """Rhizo has stopped the holder's turn, and the task waits until it is reopened."""

    cause: str
    """A clause that follows "it is stalled, since"."""


@dataclass(frozen=True)
class SetAside:
    """The holder leaves the task to its open landing, so as to begin another."""


@dataclass(frozen=True)
class HolderLost:
    """A spawned agent has ended by itself. Its lease may have ended already."""

    agent: str
    reason: LossReason


@dataclass(frozen=True)
class Declined:
    """An agent lost its lease after it had been reminded, and should not get the task again."""

    agent: str


@dataclass(frozen=True)
class Completed:
    attempt: Attempt
    """Used if nobody had claimed the task."""
    blockers: Sequence[str] = ()
    gate: str = ""
    commit: str = ""
    uncommitted: str = ""
    result: str = ""


@dataclass(frozen=True)
class CompletionDeferred:
    """The holder is done with a `no_commit` task, and has yet to say its last words."""


@dataclass(frozen=True)
class ResultGiven:
    """A result for a task that a landing is to complete."""

    by: str
    text: str


# What happens by itself


@dataclass(frozen=True)
class LeaseEnded:
    """The holder died, closed or let its lease run out."""


@dataclass(frozen=True)
class Renamed:
    old: str
    new: str


LandingState = Literal[
    "queued", "in_review", "landed", "conflict", "failed", "rejected", "cancelled"
]


@dataclass(frozen=True)
class LandingChanged:
    """A landing of the task was submitted or has a new state. Reports may repeat or be skipped."""

    id: str
    round: int
    state: LandingState
    author: Attempt
    reviewer: str = ""
    decided_by: str = ""
    detail: str = ""
    tip: str = ""
    passed_gate: bool = False
    is_held: bool = False
    """It waits for a branch that fails the gate by itself."""
    failure: str = ""
    """How its check failed, in one sentence, if that is why it has failed or is held."""
    url: str = ""
    """Its pull request, if it has got that far."""
    was_closed: bool = False
    """It was rejected by the closing of its pull request."""
    revision: int | None = None
    """The task's revision when it was submitted. None means the revision at its first report."""


@dataclass(frozen=True)
class Reverted:
    """The landing `id` has undone the task's landing `original`. The report may repeat."""

    id: str
    original: str
    commit: str
    """The commit that undid the work."""
    reopening: Reopened


@dataclass(frozen=True)
class MailRecorded:
    """A holder asked a question by mail, or got an answer."""

    entry: HistoryEntry


@dataclass(frozen=True)
class UsageReported:
    """The totals so far of one session in one attempt. Reports may repeat, or come out of order."""

    attempt: int
    usage: SessionUsage


@dataclass(frozen=True)
class StallAnnounced:
    cause: str


Event = (
    Created
    | Edited
    | Cancelled
    | Reopened
    | Imported
    | Claimed
    | Started
    | Moved
    | Progressed
    | Yielded
    | TakenBack
    | GateFailed
    | Halted
    | SetAside
    | HolderLost
    | Declined
    | Completed
    | CompletionDeferred
    | ResultGiven
    | LeaseEnded
    | Renamed
    | LandingChanged
    | Reverted
    | MailRecorded
    | UsageReported
    | StallAnnounced
)

# Effects. All of them are committed together with the task.


@dataclass(frozen=True)
class GrantLease:
    pass


@dataclass(frozen=True)
class EndLease:
    is_expected: bool
    """If it is not, the holder is told that it has lost the lease."""


@dataclass(frozen=True)
class AddToHistory:
    number: int
    entry: HistoryEntry


@dataclass(frozen=True)
class StoreResult:
    text: str
    """Empty to erase the result."""


@dataclass(frozen=True)
class Publish:
    """Add `task.KIND` to the project's event log."""

    kind: str
    agent: str = ""


@dataclass(frozen=True)
class Notify:
    to: str
    subject: str
    body: str
    type: Literal["notice", "result", "board"] = "notice"
    """The message's type. Only a `notice` wakes nobody."""
    advice: str = ""
    """A last line in Rhizo's own words, which is rendered for its reader."""


Effect = GrantLease | EndLease | AddToHistory | StoreResult | Publish | Notify
