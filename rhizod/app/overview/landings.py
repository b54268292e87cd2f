"""The merge queues and the latest landings, as `now` shows them."""

import time
from datetime import UTC, datetime

from pydantic import Field

from rhizod.base.names import Who
from rhizod.base.rpc.registry import Model
from rhizod.core.config.settings import DAY
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.landing.findings import FindingsStore
from rhizod.work.landing.progress import QueueProgress
from rhizod.work.landing.records import Landings, StoredLanding

LANDED_SHOWN = 10
FAILURES_SHOWN = 5
WAITING_SHOWN = 50
LONGEST_CAUSE = 200


class Landed(Model):
    id: str
    agent: Who
    project: str
    commit: str
    subject: str
    task: str | None = None
    flaky: bool = False
    at: datetime


class FailedLanding(Model):
    id: str
    agent: Who
    project: str
    state: str = Field(description="`failed` or `conflict`.")
    subject: str
    task: str | None = None
    cause: str = Field(description="The last line of the output, or the files in conflict.")
    at: datetime


class WaitingLanding(Model):
    id: str
    agent: Who
    subject: str
    task: str | None = None
    status: str = Field(description="`checking`, `queued`, `held`, `blocked` or `in_review`.")
    url: str | None = Field(None, description="Its pull request.")
    since: datetime


class RunningCheck(Model):
    changes: int = Field(description="How many landings it has. 0 is the branch's tip alone.")
    since: datetime
    usual_seconds: float | None = Field(description="What the last run that passed took.")


class MergeQueueSummary(Model):
    project: str
    branch: str
    depth: int = Field(description="The queued landings, with those that are being checked.")
    in_review: int
    is_red: bool = Field(description="The branch fails the gate by itself.")
    checking: RunningCheck | None
    waiting: list[WaitingLanding] = Field(description="The oldest open landings.")


def latest_landings(daemon: Daemon, project: Project) -> list[Landed]:
    """Return the project's latest successful landings, newest first."""
    return [
        Landed(
            **each.model_dump(include={"id", "agent", "project", "subject", "task", "flaky"}),
            commit=each.landed_as,
            at=_moment(each.changed_at),
        )
        for each in _newest_first(daemon, project, "landed")[:LANDED_SHOWN]
    ]


def authors_in_last_day(daemon: Daemon, project: Project) -> list[str]:
    """Return the author of each change that landed in the last day."""
    landed = _newest_first(daemon, project, "landed")
    return [each.agent for each in landed if each.changed_at > time.time() - DAY]


def recent_failures(daemon: Daemon, project: Project) -> list[FailedLanding]:
    """Return the last day's failures and conflicts, newest first.

    Those of a task that has since landed, or passed and gone to a pull request, are left out.
    """
    failures, mended = [], set()
    for each in _newest_first(daemon, project, "landed", "in_review", "failed", "conflict"):
        if each.state in ("failed", "conflict"):
            if each.task not in mended and each.changed_at > time.time() - DAY:
                failures.append(each)
        elif each.task and (each.state == "landed" or each.url):
            mended.add(each.task)
    return [
        FailedLanding(
            **each.model_dump(include={"id", "agent", "project", "state", "subject", "task"}),
            cause=_cause_of(each)[:LONGEST_CAUSE],
            at=_moment(each.changed_at),
        )
        for each in failures[:FAILURES_SHOWN]
    ]


def _cause_of(landing: StoredLanding) -> str:
    """Return the files in conflict, the failed checks, or the last line of the gate's output."""
    lines = landing.detail.strip().splitlines() or [""]
    return ", ".join(landing.files) or lines[0 if landing.feedback else -1]


def merge_queues(daemon: Daemon, project: Project) -> list[MergeQueueSummary]:
    """Summarise each queue in which the project has an open landing."""
    open_landings = [e for e in daemon.service(Landings).under_way(project.key) if e.is_open]
    red = daemon.service(FindingsStore).red_tips(project.key)
    summaries = []
    for repository in dict.fromkeys(each.repository for each in open_landings):
        ours = [each for each in open_landings if each.repository == repository]
        progress = QueueProgress(daemon, repository)
        run = progress.running
        checking = run and RunningCheck(
            changes=len(run.landings),
            since=_moment(run.started_at),
            usual_seconds=progress.usual_seconds,
        )
        summaries.append(
            MergeQueueSummary(
                project=project.name,
                branch=ours[-1].branch,
                depth=len(progress.queued),
                in_review=sum(each.state == "in_review" for each in ours),
                is_red=repository in red,
                checking=checking or None,
                waiting=[_waiting(each, progress) for each in ours[:WAITING_SHOWN]],
            )
        )
    return summaries


def _waiting(landing: StoredLanding, progress: QueueProgress) -> WaitingLanding:
    status: str = landing.state
    since = landing.created_at
    if (run := progress.running) and landing.id in run.landings:
        status, since = "checking", run.started_at
    elif landing.blocked:
        status = "blocked"
    elif landing.held_since:
        status = "held"
    facts = landing.model_dump(include={"id", "agent", "subject", "task", "url"})
    return WaitingLanding(**facts, status=status, since=_moment(since))


def _newest_first(daemon: Daemon, project: Project, *states: str) -> list[StoredLanding]:
    ours = (each for each in daemon.service(Landings).all() if each.project_key == project.key)
    return sorted((e for e in ours if e.state in states), key=lambda each: -each.changed_at)


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
