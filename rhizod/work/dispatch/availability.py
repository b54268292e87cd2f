"""Whether a session may be woken about a task."""

import math
import time

from rhizod.bus.mail.blocked_agents import Blocks
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.delivery.context_batches import BatchSlot, waking_mail
from rhizod.harness.sessions.delivery.inbox import Inbox
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session
from rhizod.work.landing.records import Landings
from rhizod.work.tasks import spawned_workers

LEFT_ALONE = 2 * 60
"""Seconds for which a session is not disturbed after its person has prompted it."""
TURN_BEGINS_WITHIN = 5
"""Seconds until another look at a session that mail is about to wake, in case the wake fails."""


async def free_in(session: Session) -> float:
    """Zero if a session may be woken now. Else the seconds until that may change by itself."""
    if seconds := _held_for(session):
        return seconds
    async with session.lock:  # it shows as idle before the end of its turn has been dealt with
        if not session.daemon.service(Sessions).is_live(session):
            return math.inf
        waiting = await session.service(Inbox).glance()
        if session.service(BatchSlot).batch or waking_mail(session, waiting):
            return TURN_BEGINS_WITHIN
        return _held_for(session)


def _held_for(session: Session) -> float:
    state, daemon, agent = session.state, session.daemon, session.agent
    if not session.harness.wakes or session.processes.are_scripted or state.condition != "idle":
        return math.inf
    if session.owner and not session.processes.has_live_other(None):
        return math.inf  # a harness that has died shows as idle until its session is ended
    if waits_for_landing(daemon, agent) or agent in daemon.service(Blocks):
        return math.inf
    alone_for = (state.prompted_at or 0) + LEFT_ALONE - time.time()
    return max(alone_for, state.wakes_held_for(urgent=False))


def waits_for_landing(daemon: Daemon, agent: Agent) -> bool:
    """Whether an agent has a landing under way that it cannot leave to a task."""
    can_go_on = spawned_workers.can_switch_branches.call(daemon, agent)
    return any(not (can_go_on and each.task) for each in daemon.service(Landings).by(agent))
