"""The stored records of landings. They are in local.db, not Redis, as each belongs to one clone."""

import time
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from rhizod.base.rpc.errors import Refused, did_you_mean
from rhizod.base.rpc.registry import Model
from rhizod.core.agents import attention
from rhizod.core.agents.roster import Agent
from rhizod.core.config.settings import DAY
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.landing.similarity import Fingerprint
from rhizod.work.landing.size import ChangeSize
from rhizod.work.landing.state import OPEN, UNSUCCESSFUL, Event, State, state_after

TOPIC = "landings"
PROGRESS_TOPIC = "landings/progress"
"""Rung when the gate starts or ends, which changes no landing."""
ENDED_KEPT = 1000
REJECTED_KEPT = 365 * DAY
"""Seconds for which a rejection is remembered, so that its commits cannot land without review."""

LandingId = Annotated[str, Field(min_length=1, max_length=64)]


class Landing(Model):
    id: str
    agent: str
    state: State
    commit: str = Field(description="The commit that was submitted.")
    subject: str
    branch: str = Field(description="Where it is to land.")
    project: str
    worktree: Path
    task: str | None = None
    reviewer: str | None = None
    decided_by: str | None = Field(
        default=None, description="Who approved, rejected or cancelled it."
    )
    tip: str | None = Field(default=None, description="The commit to which it moved the branch.")
    gate: str = Field(
        default="", description="The command that it passed. Empty if nothing was checked."
    )
    files: list[str] = Field(default=[], description="Those in conflict.")
    detail: str = Field(default="", description="Why it did not land, or what was unusual.")
    blocked: str = Field(default="", description="What a person must clear up before it can land.")
    held_since: float | None = Field(
        default=None, description="Set while it waits for a branch that fails the gate by itself."
    )
    flaky: bool = Field(default=False, description="It failed the gate, and passed unchanged.")
    protected: list[str] = Field(default=[], description="Its files that are in `land.protect`.")
    url: str | None = Field(default=None, description="Its pull request, once that is open.")
    reverts: str | None = Field(default=None, description="The landing that it undoes.")
    created_at: float
    changed_at: float

    @property
    def is_open(self) -> bool:
        return self.state in OPEN


class PassedBatch(Model):
    """Landings that have passed the gate together. It is saved before the branch is moved."""

    landings: list[str]
    base: str
    """The tip of the landing branch into which they were merged."""
    head: str
    """The commit that passed."""
    settings: str
    """A digest of the trusted settings under which it passed."""


class Push(Model):
    """What a landing sends to its pull request."""

    branch: str
    """The pull request's branch on the remote."""
    work: str
    """The author's work: the submitted commit, or copies of the author's own commits."""
    commit: str
    """The commit to push: `work`, or a commit on top of `onto` that has its changes."""
    onto: str = ""
    """The pull request's head when `commit` was made. Empty for a new pull request."""


class TaskToReopen(Model):
    """The task of a landing that is being reverted, and what its next holder is to be told."""

    id: str
    note: str
    is_from_person: bool


class StoredLanding(Landing):
    """A landing, with the fields that only the daemon needs."""

    project_key: str
    repository: Path
    source: str
    """The author's branch. Empty if the worktree's HEAD was detached."""
    submitted_on: str
    """The tip of the landing branch when this landing was submitted."""
    session: str | None = None
    round: int = 0
    """The number of state changes so far."""
    reviewers: str | bool = False
    """The pool from which Rhizo chose the reviewer: an `@TAG`, or `True` for spawned agents."""
    approved_at: float | None = None
    base: str | None = None
    """The commit on which `merged` was built: the tip, or the landing before it in a batch."""
    merged: str | None = None
    """The submitted commit, merged into `base`."""
    passed: PassedBatch | None = None
    is_copy: bool = False
    """`merged` is made of cherry-picks, since some ancestors were taken off the branch."""
    fingerprint: Fingerprint | None = None
    """A sample of the landing's changes. Set when the landing needs review."""
    reopens: TaskToReopen | None = None
    task_revision: int | None = None
    """The revision of its task when it was submitted."""
    push: Push | None = None
    """Set once it is on its way to a pull request."""
    awaits_push: bool = False
    """It has passed, and is queued only until the poller has put it in its pull request."""
    feedback: list[str] = []
    """The ids of the checks and comments, or of the conflict, that sent it back from there."""
    closed_commits: list[str] = []
    """If its pull request was closed without being merged, the commits that had gone into that."""
    replaced_by: str | None = None
    """The later landing of the same work for which it was withdrawn."""
    size: ChangeSize | None = None
    """How `merged` differs from `base`. Set soon after the queue has landed it."""
    failure: str = ""
    """The first line of the report on the check for which it has failed, or is held."""
    needs_measuring: bool = False
    reported: bool = False
    """The current state has been reported: by mail, as an event, and to the task."""
    is_unnoticed: bool = False
    """The landing was unsuccessful, and nobody is known to have seen that yet."""

    @property
    def awaits_review(self) -> bool:
        """Whether a review is yet to come. An agent is asked for one only after the gate."""
        return self.is_open and bool(self.reviewer) and not self.approved_at

    @property
    def is_with_poller(self) -> bool:
        """Whether it is open and has left the queue: it is in a pull request, or about to be."""
        return self.is_open and bool(self.url or self.awaits_push)

    @property
    def was_closed(self) -> bool:
        return bool(self.closed_commits)

    @property
    def landed_as(self) -> str:
        """The commit that put it on the branch. In a batch, `tip` is the last member's."""
        return self.merged if self.passed and self.merged else self.tip or self.commit

    @property
    def verdict(self) -> str:
        """Say which gate the landing passed, if any, and how."""
        if not self.gate:
            return "Nothing was checked."
        size = len(self.passed.landings) if self.passed else 1
        batch = f", in a batch of {size}" if size > 1 else ""
        flake = " It had failed before, so a test is flaky." if self.flaky else ""
        return f"It passed `{self.gate}`{batch}.{flake}"

    def shown(self) -> Landing:
        """Return only the fields that clients see."""
        return Landing.model_validate(self.model_dump(include=set(Landing.model_fields)))


class Landings:
    """The table of this host's landings, and the in-memory state that goes with them."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._table = daemon.database.table("landings", StoredLanding)
        self.waiters: Counter[str] = Counter()
        """By landing, how many of its author's commands wait to print the outcome."""
        self.git_envs: dict[str, dict[str, str]] = {}
        """By open landing, the submitter's git variables. They may be secret, so are not stored."""

    def all(self) -> list[StoredLanding]:
        """Return all landings, oldest first. Few more than `ENDED_KEPT` are kept."""
        return sorted(self._table.values(), key=lambda landing: landing.created_at)

    def get(self, landing_id: str) -> StoredLanding | None:
        return self._table.get(landing_id)

    def find(self, landing_id: str) -> StoredLanding:
        """Return the landing with this id, or raise `unknown_landing`."""
        if landing := self.get(landing_id := landing_id.lower()):
            return landing
        raise Refused(
            "unknown_landing",
            f"There is no landing '{landing_id}' on this host.",
            f"{did_you_mean(landing_id, self._table)}`rhizoctl land list` shows the ids.",
        )

    def in_repository(self, repository: Path, *states: State) -> list[StoredLanding]:
        found = (
            e for e in self._table.values() if e.state in states and e.repository == repository
        )
        return sorted(found, key=lambda landing: landing.created_at)

    def unapproved(self, repository: Path) -> list[StoredLanding]:
        """Return the repository's landings that await a review, or were rejected."""
        found = self.in_repository(repository, *OPEN, "rejected")
        # Work that was rejected in a pull request is reviewed in a pull request again.
        return [e for e in found if e.awaits_review or (e.state == "rejected" and not e.url)]

    def under_way(self, project_key: str) -> list[StoredLanding]:
        """Return the project's landings that are open, or whose outcome is not yet reported."""
        ours = (each for each in self.all() if each.project_key == project_key)
        return [each for each in ours if each.is_open or not each.reported]

    def by(self, author: Agent) -> list[StoredLanding]:
        """Return the author's landings that are under way."""
        return [each for each in self.under_way(author.project.key) if each.agent == author.name]

    def add(self, landing: StoredLanding) -> None:
        """Store a new landing, and prune the oldest ended ones."""
        self._save(landing)
        ended = [each for each in self.all() if each.reported and not each.is_open]
        for old in ended[:-ENDED_KEPT]:
            if old.state != "rejected" or old.changed_at < time.time() - REJECTED_KEPT:
                del self._table[old.id]

    def update(self, landing_id: str, **changes: Any) -> StoredLanding:
        return self._save(self._table[landing_id].model_copy(update=changes))

    def advance(self, landing_id: str, event: Event, **changes: Any) -> StoredLanding:
        """Apply an event and `changes` to a landing. An event that its state forbids is ignored."""
        landing = self._table[landing_id]
        if not (state := state_after(landing.state, event)):
            return landing
        if state not in OPEN:
            self.git_envs.pop(landing_id, None)
        if state != "queued":
            changes |= {"awaits_push": False}
        if state != "queued" and landing.held_since:
            changes = {"held_since": None, "detail": "", "failure": ""} | changes
        changes |= {"state": state, "round": landing.round + 1, "changed_at": time.time()}
        is_unnoticed = state in UNSUCCESSFUL
        return self.update(
            landing_id, blocked="", reported=False, is_unnoticed=is_unnoticed, **changes
        )

    def set_blocked(self, landing_id: str, reason: str) -> None:
        """Record what the person must clear up before an open landing can go on, if anything."""
        if (landing := self._table[landing_id]).is_open and landing.blocked != reason:
            since = landing.changed_at if landing.blocked else time.time()
            self.update(landing_id, blocked=reason, changed_at=since)

    def replace(self, earlier: StoredLanding, later: StoredLanding) -> None:
        """Withdraw a landing for a later one of the same work, which gets its pull request."""
        detail = f"{later.id} has taken its place."
        self.advance(
            earlier.id, "withdrawn", decided_by=earlier.agent, replaced_by=later.id, detail=detail
        )

    def requeue(self, landing_id: str) -> None:
        """Have a landing that was bound for a pull request checked and pushed afresh."""
        afresh = {"push": None, "passed": None, "awaits_push": False, "url": None}
        self.advance(landing_id, "requeued", **afresh)

    def project_of(self, landing: StoredLanding) -> Project | None:
        return self._daemon.service(Projects).served.get(landing.project_key)

    def ring_progress(self, repository: Path) -> None:
        """Wake whatever waits for the repository's queued landings, to show new progress."""
        projects = {
            e.project_key: self.project_of(e) for e in self.in_repository(repository, "queued")
        }
        for project in filter(None, projects.values()):
            project.ring(PROGRESS_TOPIC)

    def _save(self, landing: StoredLanding) -> StoredLanding:
        self._table[landing.id] = landing
        if project := self.project_of(landing):
            project.ring(TOPIC)
            attention.changed(project)
        return landing
