"""What a task has cost, and how each host reports its sessions' part of that."""

from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.work.tasks import changes, events
from rhizod.work.tasks.board import TaskParams
from rhizod.work.tasks.changes import TaskChange
from rhizod.work.tasks.records import SessionUsage


class ReportUsageParams(TaskParams):
    attempt: int
    usage: SessionUsage


async def report_usage(
    daemon: Daemon, agent: Agent, task_id: str, attempt: int, usage: SessionUsage
) -> None:
    """Store a session's totals for an attempt. Raises `unknown_task` if the task is gone."""
    params = ReportUsageParams(id=task_id, attempt=attempt, usage=usage)
    await _report_usage(DaemonActor(daemon, agent), params)


@home_call("task.report_usage")
async def _report_usage(holder: Holder, params: ReportUsageParams) -> None:
    async def decide(this: TaskChange) -> None:
        workers = (each.agent for each in this.task.attempts if each.number == params.attempt)
        if not holder.guest or any(each.endswith(f"@{holder.guest}") for each in workers):
            this.apply(events.UsageReported(params.attempt, params.usage))

    await changes.change(holder.daemon, await holder.project(), params.id, decide)
