"""Stopping a spawned agent whose task has used up its budget, and reporting any other agent."""

import time
from dataclasses import dataclass

from rhizod.core.agents import attention
from rhizod.core.agents.attention import Item, lists_items
from rhizod.core.agents.spawned import is_spawned
from rhizod.core.config.settings import Settings
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.harness.sessions.live import Sessions, runs_with_session
from rhizod.harness.sessions.session import Session
from rhizod.harness.sessions.turn_stop import stop_turn
from rhizod.work.dispatch import board_changes, usage_meters
from rhizod.work.dispatch.meter import Meter
from rhizod.work.dispatch.usage_meters import Meters
from rhizod.work.tasks import board, events
from rhizod.work.tasks.records import Release, StoredTask
from rhizod.work.tasks.state import step
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore


def exhausted_budget(task: StoredTask, meter: Meter, settings: Settings, now: float) -> str:
    """Name the budget that a task has used up since it was last reopened, or return "".

    `meter` is the running attempt's, whose latest figures the board may not have yet.
    """
    if not (usage := meter.usage):
        return ""
    task, _ = step(task, events.UsageReported(meter.attempt, usage), now)
    cost, before = task.cost(now), task.cost_when_reopened
    if 0 < (tokens := settings.budget_task_tokens) <= (cost.tokens or 0) - (before.tokens or 0):
        return f"{tokens:,} tokens (budget.task_tokens)"
    if 0 < (minutes := settings.budget_task_minutes) <= (cost.seconds - before.seconds) / 60:
        return f"{minutes:,} min of working time (budget.task_minutes)"
    return ""


@dataclass(frozen=True)
class _Overrun:
    """A session's work on a task that has used up a budget."""

    task: StoredTask
    token: int
    budget: str


class TaskBudget:
    """Holds one session to the budget of the task that it works on."""

    def __init__(self, session: Session) -> None:
        self._session, self._daemon = session, session.daemon
        self._overrun_since: float | None = None
        """Set while an agent that Rhizo may not stop is over budget."""

    async def enforce(self) -> Again:
        # A session at rest costs no more, and its last words may yet complete the task.
        if not (self._session.state.is_occupied and (overrun := await self._overrun())):
            return Again()
        if is_spawned(self._daemon, self._session.agent):
            await self._halt(overrun)
        elif not self._overrun_since:
            self._overrun_since = time.time()
            attention.changed(self._session.agent.project)
        return Again()

    async def item(self) -> Item | None:
        if not ((since := self._overrun_since) and (overrun := await self._overrun())):
            self._overrun_since = None
            return None
        agent, task = self._session.agent, overrun.task
        text = (
            f"Task '{task.id}' has used its budget of {overrun.budget}. {agent.name} goes on, "
            "since Rhizo did not start it. Interrupt it in its window, or renew the budget with "
            f"`rhizoctl task reopen {task.id}`."
        )
        cause = f"budget {overrun.token} {task.cost_when_reopened.seconds}"
        return Item(agent.project, "stalled", cause, agent.name, text, since)

    async def _halt(self, overrun: _Overrun) -> None:
        """Stall the task first, or the end of the turn would earn its holder a reminder."""
        session, task_id = self._session, overrun.task.id
        used = f"has used its budget of {overrun.budget}"
        cause = f"it {used}, so {session.agent.name} was stopped, with its work kept"
        await board_changes.halt(self._daemon, session.agent.project, task_id, overrun.token, cause)
        reason = f"Task '{task_id}' {used}, and waits for your user. Leave your files as they are."
        await stop_turn(session, reason)

    async def _overrun(self) -> _Overrun | None:
        daemon, agent = self._daemon, self._session.agent
        if not (meter := daemon.service(Meters).running_in(self._session)):
            return None
        if not (found := await board.read(daemon, agent.project, meter.task)):
            return None
        task = found.task
        is_held = found.lease and found.lease.fencing_token == meter.token
        # The daemon may have died between stalling the task and stopping the turn.
        was_halted = task.halted_for and task.last_release == Release(
            agent=agent.name, reason="halted"
        )
        if not (is_held or was_halted):
            return None
        budget = exhausted_budget(task, meter, await self._settings(), time.time())
        return _Overrun(task, meter.token, budget) if budget else None

    async def _settings(self) -> Settings:
        checkout = await self._session.checkout()
        teams = self._daemon.service(TrustedSettingsStore)
        team = teams.of(checkout.repository) if checkout else None
        return team.settings if team else Settings.model_validate({})


@runs_with_session
async def enforce_budget(session: Session) -> None:
    topics = [usage_meters.topic_of(session)]
    await session.agent.project.wait(topics, session.service(TaskBudget).enforce)


@lists_items
async def overruns(daemon: Daemon, project: Project) -> list[Item]:
    sessions = daemon.service(Sessions).within(project)
    return [item for each in sessions if (item := await each.service(TaskBudget).item())]
