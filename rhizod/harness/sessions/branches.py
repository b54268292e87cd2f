"""Keeps the branch on a session's roster card current, by reading it as turns begin and end."""

from contextlib import suppress

import trio

from rhizod.base.rpc.errors import RhizoError
from rhizod.core.agents import roster
from rhizod.core.agents.presence import Presence
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.session import Session, observes


class BranchTracker:
    """Copies the branch that a session has checked out to its agent's roster card."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = trio.StrictFIFOLock()
        self._branch: str | None = None

    async def refresh(self) -> None:
        session = self._session
        async with self._lock:
            checkout = await session.checkout()
            if not checkout or (branch := checkout.branch or "") == self._branch:
                return
            with suppress(RhizoError):  # the agent is leaving, or the next turn tries again
                entry = await roster.entry_of(session.agent)
                if entry and entry.card.branch != branch:
                    presence = session.daemon.service(Presence)
                    await presence.edit(session.agent, lambda card: {"branch": branch})
                self._branch = branch


@observes
def follow_branch(session: Session, event: Event) -> None:
    if event.kind in ("turn_start", "turn_end", "interrupted") and not event.subagent:
        session.daemon.spawn(session.service(BranchTracker).refresh)
