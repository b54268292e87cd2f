"""Fills feeds from a session's transcript if it has one, and otherwise from its events."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import trio

from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.activity import transcript
from rhizod.harness.activity.feeds import MAX_ITEMS, Feed, Feeds
from rhizod.harness.activity.items import Item, gap, visible_items
from rhizod.harness.activity.session_lookup import successor
from rhizod.harness.activity.visibility import Privacy
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session, observes
from rhizod.harness.sessions.transcripts import (
    TURN_ENDED,
    TURN_INTERRUPTED,
    AssistantAction,
    Format,
)

LOOK_EVERY = 0.25
"""Seconds between reads of a followed session's transcript, during and just after a turn."""
WRITES_WITHIN = 3
"""Seconds after an event within which the harness has written it to the transcript."""
CATCH_UP_BYTES = 16 * 1024 * 1024
READ_BYTES = 1024 * 1024


class Tail:
    """Reads what is appended to one transcript from now on, like `tail -f`."""

    def __init__(self, path: Path, format: Format) -> None:
        self.path, self._format = path, format
        self._offset = self._size = self._size_now()
        self._landmark: str | None = None

    @property
    def has_news(self) -> bool:
        return self._size != self._size_now()

    def read(self) -> list[Item]:
        """Return the items appended since the last read. Reads the disk, so call it in a thread."""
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
            if line.end > enough or len(items) > MAX_ITEMS:
                self._size = line.end
                break
        self._landmark = log.landmark(self._offset)
        return items

    def _size_now(self) -> int:
        try:
            return self.path.lstat().st_size
        except OSError:
            return 0


class FeedStartedTurns:
    """Tracks the agents whose current turn was started only by a feed.

    Such a turn wakes no follower. Otherwise two agents that follow each other would never go quiet.
    """

    def __init__(self, daemon: Daemon) -> None:
        self._turns: dict[str, Literal["due", "over"]] = {}

    def __contains__(self, agent: Agent) -> bool:
        return agent.key in self._turns

    def expect(self, agent: Agent) -> None:
        self._turns[agent.key] = "due"

    def turn_ended(self, agent: Agent) -> None:
        # Keep the entry: another hook may make the turn go on, and end once more.
        if agent in self:
            self._turns[agent.key] = "over"

    def forget_finished(self, agent: Agent) -> None:
        """Forget a finished feed-started turn, since the agent is getting new input."""
        if self._turns.get(agent.key) == "over":
            del self._turns[agent.key]


class Collector:
    """Copies one session's activity to its feeds, for as long as the session is followed."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.scope = trio.CancelScope()
        self._tail: Tail | None = None
        self._event_seen = trio.Event()
        self._said = ""
        self._look_for_transcript()

    def observe(self, event: Event) -> None:
        self._look_for_transcript()
        self._event_seen.set()
        if not self._tail:
            self._add(visible_items(self._deeds(event), datetime.now(UTC)))
        if event.kind == "turn_end" and self.session.agent not in self.session.daemon.service(
            FeedStartedTurns
        ):
            self._add(cue=True)

    async def run(self) -> None:
        with self.scope:
            while self._is_live:
                event_seen = self._event_seen = trio.Event()
                quiet_from = trio.current_time() + WRITES_WITHIN
                while self._tail and (
                    self.session.state.is_working or trio.current_time() < quiet_from
                ):
                    await self._read()
                    if event_seen.is_set():
                        break
                await event_seen.wait()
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

    def _deeds(self, event: Event) -> list[AssistantAction]:
        """Return the actions that an event stands for, in a session with no transcript."""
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
    """The running collectors, one for each followed session."""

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
    """Return the open feeds of a session and of its agent. A private session has none."""
    if session.key in session.daemon.service(Privacy).sessions:
        return []
    return session.daemon.service(Feeds).of(session.key, session.agent.key)


def open_feed(daemon: Daemon, key: str) -> Feed:
    """Return the feed of a session or an agent, and start collecting. A new feed starts empty."""
    collectors = daemon.service(Collectors)
    matching = [s for s in daemon.service(Sessions).live.values() if key in (s.key, s.agent.key)]
    for session in matching:
        collectors.adjust(session)  # stop any collector whose feed was abandoned
    feed = daemon.service(Feeds).open(key)
    for session in matching:
        collectors.adjust(session)
    return feed


@observes
def collect(session: Session, event: Event) -> None:
    if event.subagent:
        return
    if collector := session.daemon.service(Collectors).adjust(session):
        collector.observe(event)
    if event.kind in ("turn_end", "interrupted", "session_end"):
        session.daemon.service(FeedStartedTurns).turn_ended(session.agent)
