"""Reporting a landing's state to its task."""

from rhizod.base import git
from rhizod.base.rpc.errors import Refused, is_transient
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.work.landing.records import Landings, StoredLanding, TaskToReopen
from rhizod.work.tasks import board, changes, events
from rhizod.work.tasks.records import Attempt
from rhizod.work.tasks.views import Task


async def report_to_task(daemon: Daemon, project: Project, landing: StoredLanding) -> Task | None:
    """Report the landing's state to its task, and return the task, or None if there is none.

    This is idempotent.
    """
    if landing.reopens and landing.state == "landed":
        await _reopen(daemon, project, landing, landing.reopens)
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
        url=landing.url or "",
        revision=landing.task_revision,
        was_closed=landing.was_closed,
        is_held=bool(landing.held_since),
        failure=landing.failure if landing.held_since or landing.state == "failed" else "",
    )
    try:
        return await changes.report(daemon, project, landing.task, event)
    except Refused as refusal:  # the task may have been removed, or lost with Redis's data
        if is_transient(refusal):
            raise
        return None


async def _reopen(
    daemon: Daemon, project: Project, revert: StoredLanding, task: TaskToReopen
) -> None:
    """Tell a task that its landing has been reverted."""
    own_id = project.member.daemon

    async def decide(this: changes.TaskChange) -> None:
        assert revert.reverts
        reopened = events.Reopened(
            revert.agent,
            task.note,
            this.round_to_join,
            own_id if task.is_from_person else None,
            own_id,
        )
        this.apply(events.Reverted(revert.id, revert.reverts, revert.commit, reopened))

    try:
        await changes.change(daemon, project, task.id, decide)
    except Refused as refusal:  # the task may have been removed
        if is_transient(refusal):
            raise


@reconciler()
async def correct_tasks(daemon: Daemon, project: Project) -> Again:
    """Report ended landings to active tasks again, in case Redis was restored from older data."""
    landings = daemon.service(Landings)
    for task in (await board.current(daemon, project)).index.members("active"):
        for landing in filter(None, (landings.get(each.id) for each in task.landings)):
            if landing.reported and not landing.is_open:
                await report_to_task(daemon, project, landing)
    return Again()
