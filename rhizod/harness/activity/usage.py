"""Learns from a transcript what hooks do not report: tokens, a limit's end, unguarded edits."""

import time

import trio

from rhizod.core.store.project import Again
from rhizod.harness.activity.usage_reader import UsageReader
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.live import Sessions, runs_with_session
from rhizod.harness.sessions.session import Session, observes, on_change

WRITTEN_WITHIN = 0.5
"""Seconds to wait before reading. A harness writes a turn's last lines after its last hook."""
READ_EVERY = 5
"""Seconds between readings during a turn."""


class Usage:
    """Reads the new part of a session's transcript during and after each turn."""

    def __init__(self, session: Session) -> None:
        self.turn_began_at: float | None = None
        self.guarded_at = 0.0
        self.reader = UsageReader(session.harness)
        self._session = session

    async def count_tokens(self) -> None:
        await self.reader.read(self._session.transcript)
        if tokens := self.reader.tokens():
            self._session.state.counted(tokens)

    async def read_turn(self, began_at: float, ended_at: float) -> None:
        """Read the lines of the turn that has just ended, and update the session's state."""
        session = self._session
        await trio.sleep(WRITTEN_WITHIN)
        if not session.transcript:
            return
        await self.count_tokens()
        if self.reader.resets_at:
            session.state.limit_lifts(self.reader.resets_at)
        if self.guarded_at < began_at < self.reader.edited_at < ended_at:
            session.state.went_unguarded()
        sessions = session.daemon.service(Sessions)
        if sessions.is_live(session):
            sessions.save(session)
            await session.publish()


@runs_with_session
async def count_during_turns(session: Session) -> None:
    async def attempt() -> Again:
        state = session.state
        if not state.busy and not (state.awaits_background and state.quiet_for < 2 * READ_EVERY):
            return Again()
        await trio.sleep(READ_EVERY)
        await session.service(Usage).count_tokens()
        return Again(0)

    if session.harness.transcripts:
        await session.agent.project.wait([session.topic], attempt)


@observes
def note_guard(session: Session, event: Event) -> None:
    if event.kind in ("before_tool", "after_tool"):
        session.service(Usage).guarded_at = time.time()


@observes
def follow_subagents(session: Session, event: Event) -> None:
    if event.subagent and session.state.awaits_background:
        session.recheck()  # so that its tokens are counted


@on_change
def follow_turns(session: Session) -> None:
    if not session.harness.transcripts:
        return
    usage = session.service(Usage)
    if session.state.busy:
        usage.turn_began_at = usage.turn_began_at or time.time()
    elif began_at := usage.turn_began_at:
        usage.turn_began_at = None
        session.daemon.spawn(usage.read_turn, began_at, time.time())
