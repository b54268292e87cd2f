"""The landings and the flaky runs of a period, as `report` shows them."""

from datetime import UTC, datetime

import trio
from pydantic import Field

from rhizod.base.names import Who
from rhizod.base.rpc.registry import Model
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.core.store.slices import slices
from rhizod.work.landing.records import Landings, StoredLanding
from rhizod.work.landing.runs import GateRuns
from rhizod.work.landing.size import ChangeSize


class ReportedLanding(Model):
    id: str
    agent: Who
    task: str | None
    subject: str
    commit: str = Field(description="The commit that put it on the branch.")
    at: datetime
    size: ChangeSize | None = Field(description="Null if it was not measured.")
    url: str | None = Field(description="Its pull request, if it had one.")
    reverts: str | None = Field(description="The landing that it undoes.")
    reverted_by: str | None = Field(description="The landing that has undone it.")


class FlakyRun(Model):
    """A landing that failed the gate, and then passed it unchanged."""

    landing: str
    agent: Who
    task: str | None
    subject: str
    run: str | None = Field(description="The run that failed, for `land.log`, while it is kept.")


async def landed_since(daemon: Daemon, project: Project, since: float) -> list[ReportedLanding]:
    landed = [each for each in _changed_since(daemon, project, since) if each.state == "landed"]
    reverted_by = {each.reverts: each.id for each in landed}
    found = []
    for some in slices(landed):
        await trio.lowlevel.checkpoint()
        found += [
            ReportedLanding(
                **each.model_dump(
                    include={"id", "agent", "task", "subject", "size", "url", "reverts"}
                ),
                commit=each.landed_as,
                at=datetime.fromtimestamp(each.changed_at, UTC),
                reverted_by=reverted_by.get(each.id),
            )
            for each in some
        ]
    return found


def flaky_since(daemon: Daemon, project: Project, since: float) -> list[FlakyRun]:
    flaky = [each for each in _changed_since(daemon, project, since) if each.flaky]
    last_failed = {
        landing_id: run.id
        for repository in {each.repository for each in flaky}
        for run in daemon.service(GateRuns).in_repository(repository)
        if run.outcome == "failed"
        for landing_id in run.landings
    }
    return [
        FlakyRun(
            landing=each.id,
            agent=each.agent,
            task=each.task,
            subject=each.subject,
            run=last_failed.get(each.id),
        )
        for each in flaky
    ]


def _changed_since(daemon: Daemon, project: Project, since: float) -> list[StoredLanding]:
    ours = (each for each in daemon.service(Landings).all() if each.project_key == project.key)
    return sorted((e for e in ours if e.changed_at >= since), key=lambda each: each.changed_at)
