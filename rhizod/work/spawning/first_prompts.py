"""How a harness that Rhizo starts begins: with which prompt, and in which conversation."""

from dataclasses import dataclass
from typing import get_args

from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.pauses import Pauses
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.wording import Wording
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.dispatch import board_changes
from rhizod.work.dispatch.assignments import Assignments
from rhizod.work.spawning import prompts
from rhizod.work.spawning.installed_harness import InstalledHarness
from rhizod.work.spawning.records import Spawned, Spawns
from rhizod.work.tasks import board, completion, preparation
from rhizod.work.tasks.board import FoundTask
from rhizod.work.tasks.readiness import Situation, Worker
from rhizod.work.tasks.records import LossReason, StoredTask

INTERRUPTED = (
    "[RHIZO] You were started again, since your harness ended in the middle of a turn. What you "
    "were running was stopped, and your locks were freed. Go on with your work."
)


@dataclass(frozen=True)
class FirstPrompt:
    text: str = ""
    resume: str | None = None
    """The id of the conversation to continue."""


async def with_task(
    daemon: Daemon, agent: Agent, record: Spawned, installed: InstalledHarness, task_id: str
) -> FirstPrompt:
    """Claim a task for an agent whose window is open, and prepare its worktree."""
    window, checkout = daemon.service(Spawns).find(agent).window, await Checkout.read(record.folder)
    assert window
    claimed = await board_changes.assign(daemon, agent, window.launcher, checkout, task_id)
    found = await board.fetch(daemon, agent.project, task_id, with_spec=True)
    assert claimed.lease
    await daemon.service(Assignments).note_told(agent, found.task, claimed.lease)
    await preparation.prepare(daemon, agent, found.task, checkout)
    lands = completion.lands(daemon, agent.project, checkout)
    resume = await conversation_for(daemon, agent, record, installed, found.task)
    daemon.service(Spawns).note_conversation(agent, task_id, record.conversation_of(found.task))
    return FirstPrompt(
        prompts.for_task(agent, found, Wording.of(daemon, agent), lands=lands), resume
    )


async def after_outage(
    daemon: Daemon, agent: Agent, record: Spawned, installed: InstalledHarness
) -> FirstPrompt:
    """Go on with the task that the agent lost, or else with the turn that it was in."""
    found = await board.read(daemon, agent.project, record.last_task) if record.last_task else None
    may_work = agent not in daemon.service(Pauses)
    if may_work and found and _may_go_on_with(agent, record, found):
        first = await with_task(daemon, agent, record, installed, found.task.id)
        return FirstPrompt(f"{INTERRUPTED}\n\n{first.text}", first.resume)
    resume = await installed.conversation_of(daemon, agent)
    goes_on = may_work and resume and record.ended_in_turn
    return FirstPrompt(INTERRUPTED if goes_on else "", resume)


async def conversation_for(
    daemon: Daemon, agent: Agent, record: Spawned, installed: InstalledHarness, task: StoredTask
) -> str | None:
    """Return the id of the conversation in which a task goes on, or None for a new one."""
    if record.context == "keep":
        return await installed.conversation_of(daemon, agent)
    key = record.conversation_of(task)
    return await installed.resumable(daemon, key) if key else None


def _may_go_on_with(agent: Agent, record: Spawned, found: FoundTask) -> bool:
    """Whether the agent lost the task in an outage, and dispatch could give it back."""
    task, project = found.task, agent.project
    was_lost = task.last_release and task.last_release.reason in get_args(LossReason)
    worker = Worker(name=agent.name, tags=[project.name, *record.tags], is_spawned=True)
    situation = Situation(task, found.blockers, project.settings.max_attempts)
    return bool(was_lost) and task.worker == agent.name and situation.may_go_to(worker)
