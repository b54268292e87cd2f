"""Automatic handoffs and recovery for spawned agents.

An agent that meets a long usage limit is handed off to its team entry's `fallback` harness. A start
or handoff that a daemon restart interrupted is finished.
"""

import math
import time

from rhizod.base.names import HUMAN
from rhizod.base.rpc.errors import Refused
from rhizod.bus.mail import mailbox
from rhizod.core.agents import attention
from rhizod.core.agents.attention import Item, lists_items
from rhizod.core.agents.environment import environment_of_process
from rhizod.core.agents.roster import Agent
from rhizod.core.config.team import Engine
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.obstacles import Limit
from rhizod.harness.sessions.session import Session, on_change
from rhizod.work.spawning import environment
from rhizod.work.spawning.handoff import hand_off
from rhizod.work.spawning.records import Spawned, Spawns
from rhizod.work.spawning.spawn import StartTimeoutParams, members_of, recover
from rhizod.work.tasks import board
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore

TOPIC = "spawning"
LONG_LIMIT = 5 * 60
TASKS_REMEMBERED = 100


def seconds_until_long_limit(limit: Limit | None, now: float) -> float:
    """Return the seconds until a rate limit or quota counts as long, or infinity for neither.

    A limit is long once it has lasted `LONG_LIMIT` seconds, or is known to last that long.
    """
    if not limit or limit.cause not in ("rate_limit", "quota"):
        return math.inf
    is_known = limit.until and limit.until - limit.since >= LONG_LIMIT
    return 0 if is_known else max(limit.since + LONG_LIMIT - now, 0)


@on_change
def ring_on_limit(session: Session) -> None:
    if session.state.limit:
        project = session.agent.project
        project.ring(TOPIC)


@reconciler(TOPIC)
async def reconcile_spawned_agents(daemon: Daemon, project: Project) -> Again:
    """Start any recovery or fallback that is due, and return when to check again."""
    spawns, sessions, due = daemon.service(Spawns), daemon.service(Sessions), math.inf
    for record in spawns.within(project):
        if spawns.lock(agent := Agent(project, record.name)).locked():
            continue
        sessions.restore(project)
        if record.handing_to or not record.started:
            daemon.spawn(_finish_interrupted, daemon, agent)
        elif (session := sessions.of(agent)) and not session.state.paused:
            if remaining := seconds_until_long_limit(session.state.limit, time.time()):
                due = min(due, remaining)
            else:
                daemon.spawn(_fall_back, session)
    return Again(due)


async def _finish_interrupted(daemon: Daemon, agent: Agent) -> None:
    """Finish the start or handoff that an earlier daemon left incomplete."""
    async with (spawns := daemon.service(Spawns)).lock(agent):
        await recover(daemon, agent)
        if (record := spawns.get(agent)) and (engine := record.handing_to):
            await _hand_off_and_report(daemon, agent, record, engine, "as the daemon restarted")
            spawns.update(agent, handing_to=None)


async def _fall_back(session: Session) -> None:
    """Hand the agent off to its fallback harness, if it has one. Tries once for each task."""
    daemon, agent, spawns = session.daemon, session.agent, session.daemon.service(Spawns)
    repository = checkout.repository if (checkout := await session.checkout()) else None
    member = members_of(daemon.service(TrustedSettingsStore).of(repository)).get(agent.name)
    if not (member and (engine := member.fallback)):
        return
    async with spawns.lock(agent):
        task = lease.name if (lease := await board.lease_of(agent)) else ""
        record = spawns.get(agent)
        if not (record and record.is_running and daemon.service(Sessions).of(agent) is session):
            return
        if record.engine != engine and task not in record.fell_back_on:
            spawns.update(
                agent, fell_back_on=[*record.fell_back_on, task][-TASKS_REMEMBERED:], request_id=""
            )
            await _hand_off_and_report(daemon, agent, spawns.find(agent), engine, "at a limit")


async def _hand_off_and_report(
    daemon: Daemon, agent: Agent, record: Spawned, engine: Engine, why: str
) -> None:
    """Hand the agent off, in the environment read back from its launcher, and tell the person.

    Success is reported by mail, and failure as an item that needs attention.
    """
    env = await environment_of_process(record.window.launcher.pid) if record.window else {}
    request = StartTimeoutParams.model_validate(
        {"request_id": record.request_id} if record.request_id else {}
    )
    try:
        if not (record.is_running and environment.MARK in env):
            raise Refused("no_environment", "The keys that it was started with are gone.", "")
        started = await hand_off(daemon, agent, engine, environment.without_identity(env), request)
    except Refused as refusal:
        command = f"rhizoctl handoff {agent.name} --to {engine.harness}"
        problem = f"It was to be handed off {why}. {refusal.message}\n{refusal.hint}"
        problem += f" To try again: `{command}`."
        daemon.service(Spawns).update(agent, problem=problem, problem_since=time.time())
        attention.changed(agent.project)
    else:
        subject = f"{agent.name} was handed off to {engine.harness} {why}"
        body = f"{subject}. What it may do unasked: {started.mode}."
        await mailbox.tell(Agent(agent.project, HUMAN), subject, body, about=started.session)


@lists_items
async def failed_handoffs(daemon: Daemon, project: Project) -> list[Item]:
    """List the automatic handoffs that failed. An item goes once its agent works or is stopped."""
    spawns, items = daemon.service(Spawns), []
    for record in (each for each in spawns.within(project) if each.problem):
        session = daemon.service(Sessions).of(agent := Agent(project, record.name))
        if session and session.state.busy and not session.state.limit:
            spawns.update(agent, problem="")
        else:
            since = record.problem_since
            items.append(
                Item(project, "stalled", f"{agent.name} {since}", agent.name, record.problem, since)
            )
    return items
