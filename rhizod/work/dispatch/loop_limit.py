"""Stopping a spawned agent that does not get out of a loop. Its work stays as it is."""

from rhizod.base.names import HUMAN
from rhizod.bus.mail import mailbox
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.spawned import is_spawned
from rhizod.harness.activity import loops
from rhizod.harness.sessions.session import Session
from rhizod.harness.sessions.tool_calls import Repeats
from rhizod.harness.sessions.turn_stop import stop_turn
from rhizod.work.dispatch import board_changes
from rhizod.work.dispatch.assignments import Assignments

MOST_REPEATS = 25


@loops.on_loop
async def stop_long_loop(session: Session, loop: Repeats) -> None:
    daemon, agent = session.daemon, session.agent
    if len(loop) < MOST_REPEATS or session.state.stop_reason or not is_spawned(daemon, agent):
        return
    cause = f"{agent.name} {loops.describe(loop)}, and was stopped with its work kept"
    # The task stalls first, or the end of the turn would earn its holder a reminder.
    if assignment := daemon.service(Assignments).of(agent):
        await board_changes.halt(daemon, agent.project, assignment.task, assignment.token, cause)
    else:
        subject, about = f"{agent.name} was stopped in a loop", f"{session.key} {loop.times[0]}"
        await mailbox.tell(Agent(agent.project, HUMAN), subject, f"{cause}.", about=about)
    await stop_turn(session, f"You {loops.describe(loop)}. Leave your files as they are.")
