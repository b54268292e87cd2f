"""Landings as this host keeps them. They are not in Redis, since each belongs to one clone."""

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
"""Seconds. Until then, a rejected commit cannot land without review."""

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
    project_key: str
    repository: Path
    source: str
    """The author's branch, if it is on one."""
    submitted_on: str
    """The branch's tip at that time."""
    session: str | None = None
    round: int = 0
    """How often its state has changed."""
    reviewers: str | bool = False
    """The `@TAG`, or `True`, from which its reviewer was chosen."""
    approved_at: float | None = None
    base: str | None = None
    merged: str | None = None
    """The submitted commit, merged into `base`."""
    passed: bool = False
    """`merged` has passed the gate. This is saved before the branch is moved."""
    checked_with: str = ""
    """A digest of the trusted settings under which it passed."""
    is_copy: bool = False
    """`merged` has copies of its commits, since some ancestors were taken off the branch."""
    fingerprint: Fingerprint | None = None
    """What it changes, once it has been in review."""
    reported: bool = False
    """All that follows from its state has been done: mail, events and its task."""
    is_unnoticed: bool = False
    """It did not land, and no `land` command was waiting to say so."""

    @property
    def verdict(self) -> str:
        return f"It passed `{self.gate}`." if self.gate else "Nothing was checked."

    def shown(self) -> Landing:
        return Landing.model_validate(self.model_dump(include=set(Landing.model_fields)))


class Landings:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._table = daemon.database.table("landings", StoredLanding)
        self.waiters: Counter[str] = Counter()
        """By landing, how many of its author's commands wait to print the outcome."""
        self.git_envs: dict[str, dict[str, str]] = {}
        """By open landing, its submitter's git variables. They may be secret, so none is stored."""

    def all(self) -> list[StoredLanding]:
        """Oldest first. There are never many more than `ENDED_KEPT`."""
        return sorted(self._table.values(), key=lambda landing: landing.created_at)

    def get(self, landing_id: str) -> StoredLanding | None:
        return self._table.get(landing_id)

    def find(self, landing_id: str) -> StoredLanding:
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
        """Those that are open, or whose task has yet to hear how they ended."""
        ours = (each for each in self.all() if each.project_key == project_key)
        return [each for each in ours if each.is_open or not each.reported]

    def by(self, author: Agent) -> list[StoredLanding]:
        return [each for each in self.under_way(author.project.key) if each.agent == author.name]

    def add(self, landing: StoredLanding) -> None:
        self._save(landing)
        ended = [each for each in self.all() if each.reported and not each.is_open]
        for old in ended[:-ENDED_KEPT]:
            if old.state != "rejected" or old.changed_at < time.time() - REJECTED_KEPT:
                del self._table[old.id]

    def update(self, landing_id: str, **changes: Any) -> StoredLanding:
        return self._save(self._table[landing_id].model_copy(update=changes))

    def advance(self, landing_id: str, event: Event, **changes: Any) -> StoredLanding:
        """Move a landing to its next state, with `changes`. A late event changes nothing."""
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
