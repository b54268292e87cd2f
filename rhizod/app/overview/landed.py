"""The latest landings, as `now` shows them."""

from datetime import UTC, datetime

from rhizod.base.names import Who
from rhizod.base.rpc.registry import Model
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.landing.records import Landings

LANDED_SHOWN = 10


class Landed(Model):
    id: str
    agent: Who
    project: str
    commit: str
    subject: str
    task: str | None = None
    at: datetime


def latest_landings(daemon: Daemon, project: Project) -> list[Landed]:
    """Return the project's latest successful landings, newest first."""
    ours = (each for each in daemon.service(Landings).all() if each.project_key == project.key)
    landed = sorted((each for each in ours if each.state == "landed"), key=lambda e: -e.changed_at)
    return [
        Landed(
            id=each.id,
            agent=each.agent,
            project=each.project,
            commit=each.tip or each.commit,
            subject=each.subject,
            task=each.task,
            at=datetime.fromtimestamp(each.changed_at, UTC),
        )
        for each in landed[:LANDED_SHOWN]
    ]
