"""One conversation in one harness, as the daemon knows it."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import trio

from rhizod.agents.presence import Presence
from rhizod.agents.process import Process
from rhizod.agents.roster import Agent, Card
from rhizod.daemon.runtime import Daemon
from rhizod.harnesses.events import Event
from rhizod.harnesses.inbox import Inbox
from rhizod.harnesses.interface import HARNESSES, Unwakeable
from rhizod.hooks import Hook
from rhizod.rpc.errors import RhizoError, may_pass
from rhizod.rpc.registry import Model

if TYPE_CHECKING:
    from rhizod.harnesses.parcels import Parcel

WORKS_FOR = 5 * 60
"""Seconds after its last sign of life for which a session in a turn counts as working."""
TOOL_WORKS_FOR = 30 * 60

Observer = Callable[["Session", Event], None]


observes = Hook[Observer]()
"""Show `observer(session, event)` every event. A hook is waiting, so it must be quick."""


class Record(Model):
    """The part of a session that outlives the daemon."""

    kind: str
    id: str
    project_key: str
    owner: Process | None
    started_at: float
    active_at: float
    origin: str | None = None
    """The folder that it began in."""
    cwd: str | None = None
    transcript: str | None = None
    details: dict[str, str] = {}
    busy: bool = False
    tools_running: int = 0
    briefed: bool = False


class Session:
    def __init__(self, daemon: Daemon, record: Record, agent: Agent) -> None:
        self.daemon = daemon
        self.agent = agent
        self.harness = HARNESSES[record.kind]
        self.kind, self.id, self.owner = record.kind, record.id, record.owner
        self.key = f"{self.kind}:{self.id}"
        self.started_at, self.active_at = record.started_at, record.active_at
        self.cwd, self.transcript, self.details = record.cwd, record.transcript, record.details
        self.busy, self.tools_running = record.busy, record.tools_running
        self.origin, self.briefed = record.origin, record.briefed

        self.lock = trio.StrictFIFOLock()
        """Held while an event is answered or a parcel is packed."""
        self.inbox = Inbox()
        self.parcel: Parcel | None = None
        """On its way to the model. There is one at a time, which keeps mail in order."""
        self.notes: list[str] = []
        """For the model, at the next chance."""
        self.continuations = 0
        self.interrupted_at = float("-inf")
        self.wake_attempts = 0
        self.next_wake_at = 0.0
        self.problem: Unwakeable | None = None
        """Why the last wake failed."""

    @property
    def project_key(self) -> str:
        return self.agent.project.key

    @property
    def record(self) -> Record:
        return Record.model_validate(self, from_attributes=True)

    @property
    def is_working(self) -> bool:
        patience = TOOL_WORKS_FOR if self.tools_running else WORKS_FOR
        return self.busy and time.time() - self.active_at < patience

    @property
    def topic(self) -> str:
        return f"session/{self.key}"

    def stir(self) -> None:
        """Have the session's watcher look again, and try at once if it was backing off."""
        self.wake_attempts, self.next_wake_at, self.problem = 0, 0, None
        self.nudge()

    def nudge(self) -> None:
        project = self.agent.project
        project.server.doorbell.ring(project.space, [self.topic])

    async def set_busy(self, busy: bool) -> None:
        if busy != self.busy:
            self.busy, self.tools_running, self.active_at = busy, 0, time.time()
            self.interrupted_at = float("-inf")
            self.stir()
            try:
                await self._show_state()
            except RhizoError as error:
                if not may_pass(error):
                    raise
                self.daemon.insist(self._show_state)

    async def _show_state(self) -> None:
        def state(card: Card) -> dict[str, str]:
            if self.busy:
                return {"state": "busy"}
            # A word of the agent's own, such as "blocked", stands until its next turn.
            return {"state": "idle"} if card.state == "busy" else {}

        await self.daemon.part(Presence).edit(self.agent, state)
