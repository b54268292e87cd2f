"""Filling feeds: from a session's transcript where it has one, and otherwise from its events."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import trio

from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.activity import transcript
from rhizod.harness.activity.feeds import MOST_ITEMS, Feed, Feeds
from rhizod.harness.activity.items import Item, admit, gap
from rhizod.harness.activity.session_lookup import successor
from rhizod.harness.activity.visibility import Privacy
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session, observes
from rhizod.harness.sessions.transcripts import TURN_ENDED, TURN_INTERRUPTED, Deed, Format

LOOK_EVERY = 0.25
"""Seconds, and only while a session that is followed is in a turn."""
WRITES_WITHIN = 3
"""Seconds after an event by which its harness has written it down."""
CATCH_UP_BYTES = 16 * 1024 * 1024
READ_BYTES = 1024 * 1024


class Tail:
    """What is appended to one transcript from now on."""

    def __init__(self, path: Path, format: Format) -> None:
        self.path, self._format = path, format
        self._offset = self._size = self._size_now()
        self._landmark: str | None = None

    @property
    def has_news(self) -> bool:
        return self._size != self._size_now()

    def read(self) -> list[Item]:
        """This blocks."""
        self._size = self._size_now()
        try:
            with transcript.opened(self.path, self._format) as log:
                return self._read(log)
        except OSError as error:
            return [gap(f"the transcript cannot be read: {error.strerror}")]

    def _read(self, log: transcript.Transcript) -> list[Item]:
        items: list[Item] = []
        if self._landmark not in (None, log.landmark(self._offset)) or self._size < self._offset:
            items, self._offset = [gap("the transcript was rewritten")], log.size
        elif log.size - self._offset > CATCH_UP_BYTES:
            items, self._offset = [gap("too much was written at once")], log.size
        enough = self._offset + READ_BYTES
        for line in log.forward(self._offset):
            items += log.items(line)
            self._offset = line.end
            if line.end > enough or len(items) > MOST_ITEMS:
                self._size = line.end
                break
        self._landmark = log.landmark(self._offset)
        return items

    def _size_now(self) -> int:
        try:
            return self.path.lstat().st_size
        except OSError:
            return 0


class Echoes:
    """A turn that only a feed started wakes no follower, so mutual followers go quiet."""

    def __init__(self, daemon: Daemon) -> None:
        self._turns: dict[str, Literal["due", "over"]] = {}

    def __contains__(self, agent: Agent) -> bool:
        return agent.key in self._turns

    def expect(self, agent: Agent) -> None:
        self._turns[agent.key] = "due"

    def turn_ended(self, agent: Agent) -> None:
        # Not forgotten yet: some other hook may make the turn go on, and end once more.
        if agent in self:
            self._turns[agent.key] = "over"

    def heard_something(self, agent: Agent) -> None:
        if self._turns.get(agent.key) == "over":
            del self._turns[agent.key]


class Collector:
    """Serves one session while it is followed."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.scope = trio.CancelScope()
        self._tail: Tail | None = None
        self._stirred = trio.Event()
        self._said = ""
        self._look_for_transcript()

    def observe(self, event: Event) -> None:
        self._look_for_transcript()
        self._stirred.set()
        if not self._tail:
            self._add(admit(self._deeds(event), datetime.now(UTC)))
        if event.kind == "turn_end" and self.session.agent not in self.session.daemon.service(
            Echoes
        ):
            self._add(cue=True)

    async def run(self) -> None:
        with self.scope:
            while self._is_live:
                stirred = self._stirred = trio.Event()
                quiet_from = trio.current_time() + WRITES_WITHIN
                while self._tail and (
                    self.session.state.is_working or trio.current_time() < quiet_from
                ):
                    await self._read()
                    if stirred.is_set():
                        break
                await stirred.wait()
            await self._read()
            self._mark_end()
            self.session.daemon.service(Collectors).stop(self.session)

    @property
    def _is_live(self) -> bool:
        return self.session.daemon.service(Sessions).is_live(self.session)

    async def _read(self) -> None:
        await trio.sleep(LOOK_EVERY)
        while self._tail and self._tail.has_news:
            self._add(await transcript.in_thread(self._tail.read))

    def _mark_end(self) -> None:
        daemon, key = self.session.daemon, self.session.key
        # The agent's own feed runs on, if another session has taken over.
        ended = daemon.service(Feeds).of(key) if successor(daemon, key) else feeds_of(self.session)
        for feed in ended:
            feed.add([Item(kind="session", text="ended", at=datetime.now(UTC))])

    def _look_for_transcript(self) -> None:
        format, path = self.session.harness.transcripts, self.session.transcript
        if format and path and not (self._tail and self._tail.path == Path(path)):
            self._tail = Tail(Path(path), format)

    def _deeds(self, event: Event) -> list[Deed]:
        said, self._said = self._said, event.text if event.kind == "said" else ""
        match event.kind:
            case "said":
                return [("text", event.text)]
            case "before_tool":
                return [("tool", event.tool)]
            case "turn_end":
                return [("text", "" if event.text == said else event.text), TURN_ENDED]
            case "interrupted":
                return [TURN_INTERRUPTED]
        return []

    def _add(self, items: Sequence[Item] = (), *, cue: bool = False) -> None:
        for feed in feeds_of(self.session):
            feed.add(items, cue=cue)


class Collectors:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._running: dict[Session, Collector] = {}

    def adjust(self, session: Session) -> Collector | None:
        """Start or stop collecting from a session, by whether it is followed."""
        if not feeds_of(session):
            self.stop(session)
        elif session not in self._running:
            self._running[session] = Collector(session)
            self._daemon.spawn(self._running[session].run)
        return self._running.get(session)

    def stop(self, session: Session) -> None:
        if collector := self._running.pop(session, None):
            collector.scope.cancel()


def feeds_of(session: Session) -> list[Feed]:
    if session.key in session.daemon.service(Privacy).sessions:
        return []
    return session.daemon.service(Feeds).of(session.key, session.agent.key)


def open_feed(daemon: Daemon, key: str) -> Feed:
    """The feed of a session or an agent. A new one begins at the present."""
    collectors = daemon.service(Collectors)
    meant = [s for s in daemon.service(Sessions).live.values() if key in (s.key, s.agent.key)]
    for session in meant:
        collectors.adjust(session)  # one whose readers left long ago has stopped reading
    feed = daemon.service(Feeds).open(key)
    for session in meant:
        collectors.adjust(session)
    return feed


@observes
def collect(session: Session, event: Event) -> None:
    if event.subagent:
        return
    if collector := session.daemon.service(Collectors).adjust(session):
        collector.observe(event)
    if event.kind in ("turn_end", "interrupted", "session_end"):
        session.daemon.service(Echoes).turn_ended(session.agent)
