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
from rhizod.work.landing.state import OPEN, UNSUCCESSFUL, Event, State, state_after

TOPIC = "landings"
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
    created_at: float
    changed_at: float

    @property
    def is_open(self) -> bool:
        return self.state in OPEN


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
    """The tip of the landing branch on which `merged` was built."""
    merged: str | None = None
    """The candidate: the submitted commit, merged into `base`."""
    passed: bool = False
    """`merged` has passed the gate. This is saved before the branch is moved."""
    checked_with: str = ""
    """A digest of the trusted settings under which `merged` passed."""
    is_copy: bool = False
    """`merged` is made of cherry-picks, since some ancestors were taken off the branch."""
    fingerprint: Fingerprint | None = None
    """A sample of the landing's changes. Set when the landing enters review."""
    reported: bool = False
    """The current state has been reported: by mail, as an event, and to the task."""
    is_unnoticed: bool = False
    """The landing was unsuccessful, and nobody is known to have seen that yet."""

    @property
    def verdict(self) -> str:
        """A sentence that says which gate the landing passed, if any."""
        return f"It passed `{self.gate}`." if self.gate else "Nothing was checked."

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
        return [
            each for each in self.all() if each.state in states and each.repository == repository
        ]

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
        changes |= {"state": state, "round": landing.round + 1, "changed_at": time.time()}
        is_unnoticed = state in UNSUCCESSFUL
        return self.update(
            landing_id, blocked="", reported=False, is_unnoticed=is_unnoticed, **changes
        )

    def project_of(self, landing: StoredLanding) -> Project | None:
        return self._daemon.service(Projects).served.get(landing.project_key)

    def _save(self, landing: StoredLanding) -> StoredLanding:
        self._table[landing.id] = landing
        if project := self.project_of(landing):
            project.ring(TOPIC)
            attention.changed(project)
        return landing
