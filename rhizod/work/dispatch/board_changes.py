"""The changes that a daemon makes to the board on behalf of its sessions."""

import time
from typing import Annotated, Literal

from pydantic import Field

from rhizoctl.common.text import one_line
from rhizod.base.names import LONGEST
from rhizod.bus.leases import lease_steps
from rhizod.bus.leases.lease import Bid, Lease, Resource, by_token
from rhizod.bus.mail.questions import QUESTIONS_KEPT
from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.store.project import Project
from rhizod.work.tasks import changes, claims, events
from rhizod.work.tasks.board import TaskParams
from rhizod.work.tasks.changes import TaskChange
from rhizod.work.tasks.readiness import Worker
from rhizod.work.tasks.records import HistoryEntry, LossReason, StoredTask
from rhizod.work.tasks.views import Task

LEASE = 1800
"""Seconds. It can be long, because a holder that dies or gives up loses the lease at once."""

TakeBackReason = Literal["unread", "unfinished", "stopped"]


class AssignParams(TaskParams):
    chosen_for: Worker | None


async def assign(
    daemon: Daemon,
    agent: Agent,
    owner: Process | None,
    checkout: Checkout | None,
    task_id: str,
    chosen_for: Worker | None = None,
) -> Task:
    """Claim a task for an agent. `Assignments` then tells its session.

    With `chosen_for`, it is refused unless the task may still go to that worker.
    """
    actor = DaemonActor(daemon, agent, owner, checkout.workplace if checkout else None)
    return await _assign(actor, AssignParams(id=task_id, chosen_for=chosen_for))


@home_call("task.assign")
async def _assign(holder: Holder, params: AssignParams) -> Task:
    agent = await holder.identify()
    bid = Bid(agent, Resource("task", params.id), LEASE, params.request_id, holder.owner)
    attempt = claims.attempt_of(agent, holder.workplace, dispatched=True)

    async def decide(this: TaskChange) -> None:
        await claims.claim(this, agent, attempt, params.chosen_for)

    return await changes.change(
        holder.daemon, agent.project, params.id, decide, request_id=params.request_id, bid=bid
    )


class AttemptNewsParams(TaskParams):
    token: int
    news: Literal["started", TakeBackReason]


async def confirm_start(daemon: Daemon, project: Project, task_id: str, token: int) -> None:
    params = AttemptNewsParams(id=task_id, token=token, news="started")
    await _report_attempt(DaemonActor.of_daemon(daemon, project), params)


async def take_back(
    daemon: Daemon, project: Project, task_id: str, token: int, reason: TakeBackReason
) -> None:
    params = AttemptNewsParams(id=task_id, token=token, news=reason)
    await _report_attempt(DaemonActor.of_daemon(daemon, project), params)


@home_call("task.report_attempt")
async def _report_attempt(holder: Holder, params: AttemptNewsParams) -> None:
    event = events.Started() if params.news == "started" else events.TakenBack(params.news)
    await _apply_if_held(holder, params.id, params.token, event)


class HaltParams(TaskParams):
    token: int
    cause: str = Field(max_length=1000)


async def halt(daemon: Daemon, project: Project, task_id: str, token: int, cause: str) -> None:
    """Take a task from its holder, and stall it with `cause` until it is reopened."""
    params = HaltParams(id=task_id, token=token, cause=cause)
    await _halt(DaemonActor.of_daemon(daemon, project), params)


@home_call("task.halt")
async def _halt(holder: Holder, params: HaltParams) -> None:
    await _apply_if_held(holder, params.id, params.token, events.Halted(params.cause))


class SetAsideParams(TaskParams):
    token: int


async def set_aside(daemon: Daemon, project: Project, lease: Lease) -> None:
    """End a lease, so that its holder can begin another task, if a landing is still open."""
    params = SetAsideParams(id=lease.name, token=lease.fencing_token)
    await _set_aside(DaemonActor.of_daemon(daemon, project), params)


@home_call("task.set_aside")
async def _set_aside(holder: Holder, params: SetAsideParams) -> None:
    await _apply_if_held(holder, params.id, params.token, events.SetAside())


class ReportLossParams(TaskParams):
    reason: LossReason


async def report_loss(daemon: Daemon, agent: Agent, task_id: str, reason: LossReason) -> None:
    """Record why an agent ended by itself, on the task that it holds or has just lost."""
    await _report_loss(DaemonActor(daemon, agent), ReportLossParams(id=task_id, reason=reason))


@home_call("task.report_loss")
async def _report_loss(holder: Holder, params: ReportLossParams) -> None:
    agent = await holder.identify()
    event = events.HolderLost(agent.name, params.reason)
    await changes.report(holder.daemon, agent.project, params.id, event)


async def _apply_if_held(holder: Holder, task_id: str, token: int, event: events.Event) -> None:
    """Nothing happens unless the lease with that token still stands."""

    async def decide(this: TaskChange) -> None:
        if this.lease and lease_steps.proves(by_token(holder, token), this.lease):
            this.apply(event)

    await changes.change(holder.daemon, await holder.project(), task_id, decide)


class LastWordsParams(TaskParams):
    token: int
    revision: int
    result: str


async def complete(
    daemon: Daemon, project: Project, task: StoredTask, token: int, result: str
) -> None:
    """Complete a `no_commit` task for its holder, unless it has since been edited or lost."""
    params = LastWordsParams(id=task.id, token=token, revision=task.revision, result=result)
    await _complete(DaemonActor.of_daemon(daemon, project), params)


@home_call("task.complete_with_last_words")
async def _complete(holder: Holder, params: LastWordsParams) -> None:
    project = await holder.project()
    project.check_size(params.result, "result")

    async def decide(this: TaskChange) -> None:
        is_held = this.lease and lease_steps.proves(by_token(holder, params.token), this.lease)
        if is_held and this.task.no_commit and this.task.revision == params.revision:
            this.apply(events.Completed(this.task.attempts[-1], result=params.result))

    await changes.change(holder.daemon, project, params.id, decide)


async def note_declined(daemon: Daemon, agent: Agent, task_id: str) -> None:
    await _decline(DaemonActor(daemon, agent), TaskParams(id=task_id))


@home_call("task.decline")
async def _decline(holder: Holder, params: TaskParams) -> None:
    agent = await holder.identify()
    await changes.report(holder.daemon, agent.project, params.id, events.Declined(agent.name))


class CorrespondenceParams(TaskParams):
    entries: Annotated[list[HistoryEntry], Field(max_length=2 * QUESTIONS_KEPT)]


async def add_to_history(
    daemon: Daemon, agent: Agent, task_id: str, entries: list[HistoryEntry]
) -> None:
    """Record the questions of an agent that holds or held a task, and the answers that it got."""
    await _correspond(DaemonActor(daemon, agent), CorrespondenceParams(id=task_id, entries=entries))


@home_call("task.correspond")
async def _correspond(holder: Holder, params: CorrespondenceParams) -> None:
    agent = await holder.identify()

    async def decide(this: TaskChange) -> None:
        # The task may have gone to its next holder by now.
        if any(attempt.agent == agent.name for attempt in this.task.attempts[-2:]):
            for entry in params.entries:
                this.apply(events.MailRecorded(_vouched(entry, agent, this.task, holder.guest)))

    await changes.change(holder.daemon, agent.project, params.id, decide)


def _vouched(
    entry: HistoryEntry, agent: Agent, task: StoredTask, guest: str | None
) -> HistoryEntry:
    """The entry, saying no more than the agent that reports it can speak for."""
    at = min(max(entry.at, task.created_at), time.time())
    if entry.kind != "answer":
        return HistoryEntry(at=at, kind="question", agent=agent.name, text=entry.text)
    text = f"(As {agent.name} reports it.) {entry.text}" if guest else entry.text
    return HistoryEntry(at=at, kind="answer", agent=one_line(entry.agent)[:LONGEST], text=text)
