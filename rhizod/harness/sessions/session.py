"""A session: one conversation in one harness, as the daemon knows it.

The rules for its turns and wakes are in `state.py`.
"""

import logging
import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import trio

from rhizod.base import disk
from rhizod.base.extension import ExtensionPoint
from rhizod.base.rpc.errors import RhizoError, is_transient
from rhizod.base.rpc.registry import Model
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.pauses import Pauses
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent, Card
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.interface import HARNESSES
from rhizod.harness.sessions.processes import Member, Processes
from rhizod.harness.sessions.state import Circumstances, SessionState, Signal

log = logging.getLogger(__name__)

T = TypeVar("T")

observes = ExtensionPoint[Callable[["Session", Event], None]]()
"""`observer(session, event)` is called for every event. A hook is waiting, so be quick."""
on_change = ExtensionPoint[Callable[["Session"], None]]()
"""`listener(session)` is called when a session's condition, dialogs, question or limit change."""


class StoredSession(Model):
    """The part of a session that outlives the daemon."""

    kind: str
    id: str
    project_key: str
    members: list[Member] = []
    started_at: float
    active_at: float
    origin: str | None = None
    """The folder in which the session began."""
    cwd: str | None = None
    transcript: str | None = None
    details: dict[str, str] = {}
    busy: bool = False
    briefed: bool = False
    circumstances: Circumstances = Circumstances()

    @property
    def processes(self) -> set[Process]:
        return {each.process for each in self.members}


class Session:
    """A live session: its agent, its processes, its state, and each feature's data about it."""

    def __init__(self, daemon: Daemon, stored: StoredSession, agent: Agent) -> None:
        self.daemon = daemon
        self.agent = agent
        self.harness = HARNESSES[stored.kind]
        self.kind, self.id = stored.kind, stored.id
        self.processes = Processes(stored.members)
        self.key = f"{self.kind}:{self.id}"
        self.started_at, self.origin = stored.started_at, stored.origin
        self.cwd, self.transcript = stored.cwd, stored.transcript
        self.details = dict(stored.details)
        self.state = SessionState(
            stored.active_at,
            busy=stored.busy,
            briefed=stored.briefed,
            circumstances=stored.circumstances,
        )
        if self.state.is_occupied and not any(each.is_alive for each in stored.processes):
            self.state.work_stopped(math.inf)  # at some time while the daemon was down
        self.state.set_paused(paused=agent in daemon.service(Pauses))
        self._published: object = None
        self._on_card: tuple[bool, str, float | None] = (self.state.is_occupied, "idle", None)
        if stored.active_at != stored.started_at:  # a restored session's card may be out of date
            self._on_card = (self.state.is_occupied, "", None)
        self.lock = trio.StrictFIFOLock()
        """Held while an event is answered or a context batch is packed."""
        self.notes: list[str] = []
        """Notes from the daemon, to give the model at the next chance."""
        self.plugins: list[Caller] = []
        """Connections of Rhizo's plugin, if the harness has one. Wakes go to the last."""
        self.on_close = ExitStack()
        self._services: dict[Callable[[Session], Any], Any] = {}

    def service(self, kind: Callable[["Session"], T]) -> T:
        """Return a feature's state for this session: `kind(session)`, made on first use."""
        if kind not in self._services:
            self._services[kind] = kind(self)
        return cast("T", self._services[kind])

    @property
    def owner(self) -> Process | None:
        return self.processes.owner

    @property
    def plugin(self) -> Caller | None:
        return self.plugins[-1] if self.plugins else None

    @property
    def project_key(self) -> str:
        return self.agent.project.key

    @property
    def stored(self) -> StoredSession:
        return StoredSession(
            kind=self.kind,
            id=self.id,
            project_key=self.project_key,
            members=[each.model_copy() for each in self.processes.members],
            started_at=self.started_at,
            active_at=self.state.active_at,
            origin=self.origin,
            cwd=self.cwd,
            transcript=self.transcript,
            details=self.details,
            busy=self.state.busy,
            briefed=self.state.briefed,
            circumstances=self.state.circumstances,
        )

    @property
    def topic(self) -> str:
        return f"session/{self.key}"

    async def checkout(self) -> Checkout | None:
        """Return the worktree that the session is in.

        If the session has moved into another repository, return the worktree where it began.
        """
        found = []
        for folder in filter(None, dict.fromkeys((self.origin, self.cwd))):
            with suppress(disk.Unreadable):
                found.append(await Checkout.read(Path(folder)))
        own = [each for each in found if each]
        return next((each for each in own[::-1] if each.key == own[0].key), None)

    def learn_from(self, event: Event) -> None:
        self.cwd = event.cwd or self.cwd
        self.transcript = event.transcript or self.transcript
        self.details |= event.details

    def show_observers(self, event: Event) -> None:
        for observer in observes:
            try:
                observer(self, event)
            except Exception:  # a failure must not affect other observers or the hook's answer
                log.exception("%s failed on %s", observer.__qualname__, self.key)

    def recheck(self) -> None:
        """Make the task that watches the session's inbox look again."""
        project = self.agent.project
        project.ring(self.topic)

    def retry_wake(self) -> None:
        """Like `recheck`, and also cancel any back-off between attempts to wake the session."""
        self.state.reset_wakes()
        self.recheck()

    async def signal(self, signal: Signal) -> None:
        if self.state.receive(signal):
            await self.publish()

    async def publish(self) -> None:
        """Announce any change of state to the inbox watcher, the listeners and the roster."""
        state = self.state
        troubles = (state.limit, state.problem is None, state.unguarded_since, state.stalled_since)
        work = (state.busy, state.is_occupied)
        current = (*work, state.condition, state.dialogs, state.question, *troubles)
        if current == self._published:
            return
        self._published = current
        self.recheck()
        for listener in on_change:
            listener(self)
        try:
            await self._update_card()
        except RhizoError as error:
            if is_transient(error):
                self.daemon.run_with_retries(self._update_card)
            elif error.code != "not_registered":  # that code means the agent is leaving
                raise

    async def _update_card(self) -> None:
        state, shown = self.state, self._on_card

        def change(card: Card) -> dict[str, Any]:
            nonlocal shown
            shown = (state.is_occupied, state.condition, state.until)
            fields = {"condition": state.condition, "until": state.until and math.ceil(state.until)}
            # A state that the agent set itself, such as "blocked", stays until its next turn.
            if state.is_occupied != self._on_card[0] and (
                state.is_occupied or card.state == "busy"
            ):
                return fields | {"state": "busy" if state.is_occupied else "idle"}
            return fields

        while (state.is_occupied, state.condition, state.until) != self._on_card:
            await self.daemon.service(Presence).edit(self.agent, change)
            self._on_card = shown
