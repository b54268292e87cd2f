"""Handles the exit of one of a session's processes. A session ends only with its last process."""

from rhizod.bus.mail import departures
from rhizod.core.agents.process import Process
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions import turns
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session


def leave(session: Session, process: Process) -> bool:
    """Let a session go on without a process.

    Returns False, and does nothing, if it has no other.
    """
    was_in_turn = session.state.busy and session.processes.speaker == process
    if not (sessions := session.daemon.service(Sessions)).release(session, process):
        return False
    if was_in_turn:
        session.daemon.run_with_retries(_abandon_turn, session, sessions.is_awaited(session.agent))
    return True


def leave_all(daemon: Daemon, process: Process) -> None:
    """Take a process out of every session that has another process to go on with."""
    sessions = daemon.service(Sessions)
    for key, record in sessions.records.items():
        if len(record.members) > 1 and process in record.processes:
            if project := daemon.service(Projects).served.get(record.project_key):
                sessions.restore(project)  # the daemon may have only just started
            if session := sessions.live.get(key):
                leave(session, process)


async def _abandon_turn(session: Session, was_stopped: bool) -> None:
    daemon, agent = session.daemon, session.agent
    await departures.return_unsettled_mail(daemon, agent, "stopped" if was_stopped else "died")
    await turns.handle(session, Event(kind="interrupted", session=session.id))
