"""A task as it is stored. Only `state.step` makes a changed copy of one."""

from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from rhizoctl.common.priorities import DEFAULT_PRIORITY, LOWEST_PRIORITY
from rhizod.base.names import Id, Who
from rhizod.base.rpc.registry import Model
from rhizod.bus.leases.lease import Resource

TaskId = Annotated[Id, AfterValidator(str.lower)]
Priority = Annotated[
    int, Field(ge=0, le=LOWEST_PRIORITY, description="From 0, the most urgent, to 4.")
]

Phase = Literal["new", "open", "offered", "working", "completed", "cancelled"]
"""The states of the machine. `open` means that nobody holds the task. What callers see as `state`
and `stage` is derived from the phase, the task's dependencies and the agents that are alive."""

LossReason = Literal["crashed", "crashing", "rebooted"]
"""Why a spawned agent ended by itself. `crashing` is several quick crashes in a row."""
EndReason = Literal[
    "yielded",
    "unread",
    "unfinished",
    "stopped",
    "lost",
    "failed_landings",
    "halted",
    "submitted",
    LossReason,
]


class FrozenModel(Model):
    model_config = ConfigDict(frozen=True)


class SessionUsage(FrozenModel):
    """What one harness session has spent on one attempt so far."""

    session: str = Field(max_length=256)
    harness: str = Field(max_length=64)
    seconds: float = Field(ge=0, le=2**32, description="Its working time.")
    tokens: int | None = Field(ge=0, le=2**53, description="None if its harness gives none.")


class Cost(FrozenModel):
    """What some attempts cost together."""

    attempts: int = 0
    seconds: float = 0
    tokens: int | None = None
    """None if no harness gave any."""
    uncounted: tuple[str, ...] = ()
    """The harnesses, and the agents without one, whose tokens are missing from `tokens`."""

    def __add__(self, other: "Cost") -> "Cost":
        counts = [each.tokens for each in (self, other) if each.tokens is not None]
        return Cost(
            attempts=self.attempts + other.attempts,
            seconds=self.seconds + other.seconds,
            tokens=sum(counts) if counts else None,
            uncounted=tuple(sorted({*self.uncounted, *other.uncounted})),
        )


class Attempt(FrozenModel):
    """One worker's turn at a task, and where it worked."""

    agent: Who
    daemon: str
    """Id of the daemon that ran this attempt. Empty if that daemon is on a paired host."""
    worktree: str = ""
    branch: str = ""
    dispatched: bool = False
    """Rhizo claimed the task on the worker's behalf."""
    number: int = 0
    """No other attempt at the task has it."""
    began_at: float = 0
    ended_at: float | None = None
    usage: tuple[SessionUsage, ...] = ()
    """One for each session that worked on it. A handoff or a restart adds another."""

    def cost(self, now: float) -> Cost:
        """Where no session reports its working time, that is the time for which it was held."""
        if not self.usage:
            held_for = (self.ended_at or now) - self.began_at if self.began_at else 0
            return Cost(attempts=1, seconds=max(held_for, 0), uncounted=(self.agent,))
        total = Cost(attempts=1)
        for each in self.usage:
            uncounted = (each.harness,) if each.tokens is None else ()
            total += Cost(seconds=each.seconds, tokens=each.tokens, uncounted=uncounted)
        return total


class PlanItem(FrozenModel):
    """The part of an imported plan from which a task was made."""

    plan: str
    """The id of the `StoredPlan`."""
    source: str
    """The plan's file, as people know it. Empty if it came from stdin."""
    id: str
    """The id that the plan gives the item."""
    title: str
    digests: dict[str, str] = {}
    """Of each part of the item, so that a later import sees which has changed."""
    was_edited_by_hand: bool = False
    """Somebody has changed the task's title or spec, so an import leaves both alone."""


class Release(FrozenModel):
    """Who last stopped holding a task without completing it, and why."""

    agent: Who
    reason: EndReason


class OpenLanding(FrozenModel):
    """A landing of the task that is queued or in review."""

    id: str
    author: Who
    daemon: str
    """Id of the daemon whose merge queue has it."""
    state: Literal["queued", "in_review"]
    round: int
    """How often the landing's state has changed, so that a late report can be ignored."""
    revision: int
    """The revision of the task when the landing was submitted."""
    is_approved: bool = False
    url: str = ""
    """Its pull request, if it has one."""


class StoredTask(FrozenModel):
    """Everything about a task except its spec, result and history, which are stored apart."""

    id: str
    phase: Phase = "new"
    title: str = ""
    deliverable: str = ""
    note: str = ""
    """What the last `task reopen --note` added to the spec."""
    revision: int = 0
    """Rises whenever the title, spec, deliverable, note or `no_commit` changes."""
    priority: int = DEFAULT_PRIORITY
    no_commit: bool = False
    """Its outcome is its result, so no gate runs."""
    origin: PlanItem | None = None
    issue: str = ""
    """The issue from which it was imported. Anyone may have written that text."""
    was_done_before: bool = False
    """Its plan closed it, as finished or as no longer wanted. Nobody worked on it here."""
    target: Who = ""
    """A name, an `@tag`, or empty."""
    retargeted: tuple[str, float] | None = None
    """The target's name before that agent was renamed, and when the rename happened."""
    depends_on: tuple[str, ...] = ()
    once_completed: tuple[str, ...] = ()
    """The dependencies that do not block the task if they have been removed from the board. Any
    other that is missing may have been cancelled, or tampered with."""
    round: int = 0
    """The number of the board's `Round` in which the task was last created or reopened."""

    creator: Who = ""
    tells_creator: bool = False
    """The creator is a harness session, and is told when the task is completed."""
    person_on: str | None = None
    """Id of the daemon on which a person wrote the task. None once anyone else has edited it."""
    created_at: float = 0
    changed_at: float = 0
    closed_at: float | None = None

    worker: Who = ""
    """Who holds the task, completed it, or lost it without giving it back."""
    may_claim: bool = False
    """Rhizo claimed the task for its holder, whose own `task claim` will succeed once."""
    attempts: tuple[Attempt, ...] = ()
    """The last few."""
    last_attempt_number: int = 0
    earlier_cost: Cost | None = None
    """Of the attempts that are no longer in `attempts`."""
    cost_when_reopened: Cost = Cost()
    """What it had cost when it was last reopened. Its budget begins there."""
    completes_after_turn: bool = False
    """Its holder has said that it is done, and the last words of that turn are its result."""
    strand_path: str = ""
    progress: str = ""
    """The holder's last report. An answer, an edit, a landing or the task's end overtakes it."""
    progress_at: float = 0
    reports: int = 0
    """How often a holder has reported progress."""
    landings: tuple[OpenLanding, ...] = ()
    """Oldest first. There are two when work is submitted again before the first has ended."""
    abandoned_landings: tuple[OpenLanding, ...] = ()
    """Those of other hosts that `task reopen` has given up on. They may yet be heard from."""
    ended_landings: tuple[str, ...] = ()
    """The ids of the last few landings that ended, so that a repeated report counts once."""

    dispatches: int = 0
    failed_landings: int = 0
    last_failure: str = ""
    """How the task's last check failed, in one sentence. Empty once later work is submitted."""
    declined_by: tuple[Who, ...] = ()
    last_release: Release | None = None
    on_hold: str = ""
    """Why the task is not dispatched until it is reopened. `task next` still gives it out."""
    halted_for: str = ""
    """Why Rhizo stopped its holder. It goes to nobody until it is reopened or claimed by its id."""
    reverted_by: str = ""
    """The commit that undid the task's last landing, until the task lands again."""
    awaits_instructions: bool = False
    """Its landing was reverted with no note, so it goes to nobody until reopened or edited."""
    announced_stalls: tuple[str, ...] = ()
    """The causes of stalls that have been recorded since the task was last claimed or reopened."""

    gate: str = ""
    commit: str = ""
    landed: bool = False
    uncommitted: str = ""
    """The files that were not committed when the task was completed, as a list to show."""
    result_excerpt: str = ""
    result_length: int = 0
    """In characters. Zero if it has no result."""
    is_result_outdated: bool = False
    """The result is from before a reopening or from another holder, and is kept only to be read."""
    history_length: int = 0

    @property
    def resource(self) -> Resource:
        return Resource("task", self.id)

    @property
    def is_open(self) -> bool:
        return self.phase not in ("completed", "cancelled")

    @property
    def is_held(self) -> bool:
        return self.phase in ("offered", "working")

    @property
    def is_under_way(self) -> bool:
        return self.is_held or (self.is_open and bool(self.landings))

    def cost(self, now: float) -> Cost:
        """The cost of all attempts so far."""
        return sum((each.cost(now) for each in self.attempts), self.earlier_cost or Cost())

    @property
    def is_submitted(self) -> bool:
        """An open landing has all that the task now asks for."""
        return bool(self.landings) and self.landings[-1].revision == self.revision

    @property
    def has_come_back(self) -> bool:
        """Its work was submitted, and is to be mended or continued."""
        release = self.last_release
        return bool(self.failed_landings or (release and release.reason == "submitted"))

    @property
    def has_begun(self) -> bool:
        return bool(self.attempts or self.landings)


HistoryKind = Literal[
    "created",
    "edited",
    "dispatched",
    "claimed",
    "progress",
    "question",
    "answer",
    "released",
    "landing",
    "verdict",
    "result",
    "stalled",
    "completed",
    "cancelled",
    "reopened",
    "reverted",
]


class HistoryEntry(FrozenModel):
    """One thing that happened to a task."""

    at: float = Field(allow_inf_nan=False, description="Seconds since the epoch.")
    kind: HistoryKind
    agent: Who = Field(description="Who did it. Empty if it was Rhizo.")
    text: str = Field(description="It may be another agent's text, and is not escaped.")
