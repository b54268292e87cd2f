"""Clearing a session's `blocked` announcement when its next turn begins."""

from rhizod.bus.mail.blocked_agents import Blocks
from rhizod.harness.sessions.session import Session, on_change


@on_change
def follow_turn(session: Session) -> None:
    session.daemon.service(Blocks).follow_turn(session.agent, busy=session.state.busy)
