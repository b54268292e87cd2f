"""A conversation for each task: between two tasks, a spawned agent's harness is started again.

The window's launcher keeps the agent alive meanwhile, so it keeps its name, mail and leases.
"""

from functools import partial

from rhizod.base.concurrency import gather
from rhizod.base.rpc.errors import RhizoError
from rhizod.core.agents import roster
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.delivery.context_batches import BatchSlot
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session
from rhizod.work.dispatch.assignments import TaskSender, in_conversation_of, on_assigned
from rhizod.work.dispatch.supervision import Assignment
from rhizod.work.landing import outcomes
from rhizod.work.spawning import first_prompts, outages
from rhizod.work.spawning.environment import Environments
from rhizod.work.spawning.installed_harness import InstalledHarness
from rhizod.work.spawning.launch import control_window
from rhizod.work.spawning.records import Spawned, Spawns
from rhizod.work.tasks import spawned_workers
from rhizod.work.tasks.records import StoredTask

PROMPT = "[RHIZO] You have a task. It comes as mail, with this prompt or as soon as this turn ends."


@in_conversation_of.provide
async def send_in_own_conversation(session: Session, task: StoredTask, send: TaskSender) -> bool:
    daemon, agent, spawns = session.daemon, session.agent, session.daemon.service(Spawns)
    record = spawns.get(agent)
    env = await daemon.service(Environments).of(record.window) if record else None
    if not (record and record.is_running and env) or _belongs_in(session, record, task):
        if spawns.get(agent):
            spawns.note_conversation(agent, task.id, session.key)
        await send()
        return True
    async with spawns.lock(agent):
        if not daemon.service(Sessions).is_live(session):
            return True
        if session.state.is_occupied or session.service(BatchSlot).batch:
            return False  # mail came first
        try:
            await _restart_for(session, task, send)
        except RhizoError as error:
            await outages.note_failed_start(daemon, agent, error)
    return True


def _belongs_in(session: Session, record: Spawned, task: StoredTask) -> bool:
    """Whether a task is to be done in the conversation that is open."""
    return record.context == "keep" or record.conversation_of(task) == session.key


async def _restart_for(session: Session, task: StoredTask, send: TaskSender) -> None:
    daemon, agent, spawns = session.daemon, session.agent, session.daemon.service(Spawns)
    async with control_window(daemon, agent) as controller:
        record = spawns.find(agent)
        spawns.note_conversation(agent, task.id, record.conversation_of(task))
        installed = await _begin_restart(daemon, agent)
        end = partial(controller.end_programs, installed.starter.grace_when_idle)
        if session.state.background:  # which must not write in the worktree while that is moved
            await end()
        _, is_sent = await gather(end, send)
        resume = await first_prompts.conversation_for(daemon, agent, record, installed, task)
        if not resume:  # its worktree has just been brought up to date
            await outcomes.withdraw_merge_notices(daemon, agent)
        await controller.restart(installed, PROMPT if is_sent else "", resume)


async def end_leftovers(daemon: Daemon, agent: Agent) -> None:
    """End all that a halted turn left running, and resume its conversation. Hold the lock."""
    try:
        async with control_window(daemon, agent) as controller:
            installed = await _begin_restart(daemon, agent)
            await controller.end_programs()
            await controller.restart(installed, "", await installed.conversation_of(daemon, agent))
    except RhizoError as error:
        await outages.note_failed_start(daemon, agent, error)


async def _begin_restart(daemon: Daemon, agent: Agent) -> InstalledHarness:
    """Record that the agent's harness is being started again, and return that harness."""
    spawns = daemon.service(Spawns)
    record = spawns.update(agent, is_restarting=True)
    if entry := await roster.entry_of(agent):
        spawns.update(agent, tags=entry.card.tags)
    env = await daemon.service(Environments).of(record.window)
    assert env
    return await InstalledHarness.find(daemon, record.engine, env, record.folder)


@on_assigned
def note_conversation(session: Session, assignment: Assignment) -> None:
    spawns = session.daemon.service(Spawns)
    if assignment.is_told and spawns.get(session.agent):
        spawns.note_conversation(session.agent, assignment.task, session.key)


@spawned_workers.starts_tasks_afresh.provide
def starts_tasks_afresh(daemon: Daemon, agent: Agent) -> bool:
    return bool((record := daemon.service(Spawns).get(agent)) and record.context == "fresh")


@spawned_workers.can_switch_branches.provide
def can_switch_branches(daemon: Daemon, agent: Agent) -> bool:
    record = daemon.service(Spawns).get(agent)
    return bool(record and record.has_own_worktree and (record.is_running or record.should_run))
