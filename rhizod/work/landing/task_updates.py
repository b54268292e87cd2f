"""Reporting a landing's state to its task."""

from rhizod.base import git
from rhizod.base.rpc.errors import Refused, is_transient
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.work.landing.records import Landings, StoredLanding
from rhizod.work.tasks import board, changes, events
from rhizod.work.tasks.records import Attempt
from rhizod.work.tasks.views import Task


async def report_to_task(daemon: Daemon, project: Project, landing: StoredLanding) -> Task | None:
    """Report the landing's state to its task, and return the task, or None if there is none.

    This is idempotent.
    """
    if not landing.task:
        return None
    author = Attempt(
        agent=landing.agent,
        daemon=project.member.daemon,
        worktree=git.readable(str(landing.worktree)),
        branch=landing.source,
    )
    detail = landing.detail or (landing.verdict if landing.state == "landed" else "")
    event = events.LandingChanged(
        id=landing.id,
        round=landing.round,
        state=landing.state,
        author=author,
        reviewer=landing.reviewer or "",
        decided_by=landing.decided_by or "",
        detail=" ".join([detail, *landing.files]),
        tip=landing.tip or "",
        passed_gate=bool(landing.gate),
    )
    try:
        return await changes.report(daemon, project, landing.task, event)
    except Refused as refusal:  # the task may have been removed, or lost with Redis's data
        if is_transient(refusal):
            raise
        return None


@reconciler()
async def correct_tasks(daemon: Daemon, project: Project) -> Again:
    """Report ended landings to active tasks again, in case Redis was restored from older data."""
    landings = daemon.service(Landings)
    for task in (await board.current(daemon, project)).index.members("active"):
        for landing in filter(None, (landings.get(each.id) for each in task.landings)):
            if landing.reported and not landing.is_open:
                await report_to_task(daemon, project, landing)
    return Again()
