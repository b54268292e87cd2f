"""The reconciler that keeps spawned agents running, and what makes it look."""

import math
import time
from collections.abc import Awaitable, Callable

from rhizod.core.agents.owner_watcher import OwnerWatcher
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session, on_change
from rhizod.work.spawning import (
    automatic_handoffs,
    conversations,
    member_state,
    outages,
    window_commands,
)
from rhizod.work.spawning.environment import Environments
from rhizod.work.spawning.member_state import Observed, Step
from rhizod.work.spawning.records import TOPIC, Spawns

LOOK_WHILE_LOCKED = 1
"""Seconds between looks at an agent that is being started or stopped."""
ACTIONS: dict[Step, Callable[[Daemon, Agent], Awaitable[None]]] = {
    "finish_start": automatic_handoffs.finish_interrupted,
    "note_outage": outages.note,
    "restart": outages.restart,
    "end_leftovers": conversations.end_leftovers,
    "start_afresh": automatic_handoffs.start_afresh,
    "fall_back": automatic_handoffs.fall_back,
}
"""Each is called with the agent's lock held."""


@reconciler(TOPIC)
async def reconcile_spawned_agents(daemon: Daemon, project: Project) -> Again:
    """Begin each step that is due, and return when to look again."""
    spawns, due = daemon.service(Spawns), math.inf
    daemon.service(Sessions).restore(project)
    for record in spawns.within(project):
        if record.should_run and record.window and record.is_running:
            daemon.service(OwnerWatcher).watch(record.window.launcher)
        if spawns.lock(agent := Agent(project, record.name)).locked():
            due = min(due, LOOK_WHILE_LOCKED)
        elif isinstance(step := await _next_step(daemon, agent), str):
            daemon.spawn(_carry_out, daemon, agent, step)
        else:
            due = min(due, step)
    daemon.service(Environments).forget_unused()
    return Again(due)


async def _next_step(daemon: Daemon, agent: Agent) -> Step | float:
    spawns = daemon.service(Spawns)
    # Reading it now also keeps it, should the window be lost later.
    env = (record := spawns.get(agent)) and await daemon.service(Environments).of(record.window)
    if not (record := spawns.get(agent)):
        return math.inf
    session = daemon.service(Sessions).of(agent)
    observed = Observed(
        has_harness=window_commands.has_harness(daemon, record),
        has_environment=bool(env),
        limit=session.state.limit if session and not session.state.paused else None,
        is_busy=bool(session and session.state.busy),
        was_halted=bool(session and session.state.stop_reason),
    )
    return member_state.next_step(record, observed, time.time())


async def _carry_out(daemon: Daemon, agent: Agent, step: Step) -> None:
    spawns = daemon.service(Spawns)
    async with spawns.lock(agent):
        before = spawns.get(agent)
        if await _next_step(daemon, agent) == step:
            await ACTIONS[step](daemon, agent)
    if before and spawns.get(agent) != before:
        spawns.ring(before)


@on_change
def ring_if_held_up(session: Session) -> None:
    if session.state.limit or session.state.stop_reason:
        session.agent.project.ring(TOPIC)


def ring_if_launcher(daemon: Daemon, ended: Process) -> None:
    spawns = daemon.service(Spawns)
    if key := spawns.key_of_launcher(ended):
        spawns.ring(spawns.table[key])
