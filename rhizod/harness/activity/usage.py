"""Learns from a transcript what hooks do not report: tokens, a limit's end, unguarded edits."""

import time
from contextlib import suppress
from pathlib import Path

import trio

from rhizod.harness.activity import transcript
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session, observes, on_change
from rhizod.harness.sessions.transcripts import Format, TranscriptLine

WRITTEN_WITHIN = 0.5
"""Seconds to wait before reading. A harness writes a turn's last lines after its last hook."""


class Usage:
    """Reads the new part of a session's transcript after each turn."""

    def __init__(self, session: Session) -> None:
        self.turn_began_at: float | None = None
        self.guarded_at = 0.0
        self._session = session
        self._lock = trio.StrictFIFOLock()
        self._place = ("", 0)
        self._tokens: dict[str, int] = {}
        self._resets_at: float | None = None
        self._edited_at = 0.0

    async def read_turn(self, began_at: float, ended_at: float) -> None:
        """Read the lines of the turn that has just ended, and update the session's state."""
        session = self._session
        await trio.sleep(WRITTEN_WITHIN)
        if not (session.transcript and (format := session.harness.transcripts)):
            return
        async with self._lock:
            with suppress(OSError):  # a session may be told to keep no transcript
                await transcript.in_thread(self._read_new_lines, session.transcript, format)
        if self._tokens:
            session.state.counted(sum(self._tokens.values()))
        if self._resets_at:
            session.state.limit_lifts(self._resets_at)
        if self.guarded_at < began_at < self._edited_at < ended_at:
            session.state.went_unguarded()
        sessions = session.daemon.service(Sessions)
        if sessions.is_live(session):
            sessions.save(session)
            await session.publish()

    def _read_new_lines(self, path: str, format: Format) -> None:
        with transcript.opened(Path(path), format) as file:
            if path != self._place[0] or file.size < self._place[1]:
                self._place, self._tokens = (path, 0), {}
            for line in file.forward(self._place[1]):
                self._place = (path, line.end)
                if record := file.record(line):
                    self._note(record)

    def _note(self, record: TranscriptLine) -> None:
        if record.usage:
            self._tokens[record.usage.of] = record.usage.tokens
            self._resets_at = record.usage.resets_at
        editors = self._session.harness.guarded_tools
        edits = any(kind == "tool" and name in editors for kind, name in record.deeds)
        if edits and (at := transcript.time_of(record)):
            self._edited_at = at.timestamp()


@observes
def note_guard(session: Session, event: Event) -> None:
    if event.kind in ("before_tool", "after_tool"):
        session.service(Usage).guarded_at = time.time()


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
