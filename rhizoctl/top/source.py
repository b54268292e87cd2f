"""The dashboard's data source, which keeps a snapshot of the project up to date.

The client blocks, so two threads do the work. One listens for events and marks parts of the
snapshot as stale. The other reads the stale parts again.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from rhizoctl.client import Client
from rhizoctl.common.errors import UNREACHABLE, RhizoError

Connect = Callable[[bool], Client]
"""Makes a client. The argument says whether the client may start the daemon."""
Fields = dict[str, Any]

REREAD = 5
"""Seconds between full reads, for changes with no event: renewals, listeners and remote agents."""
FEED_LENGTH = 50
MAX_RETRACED = 10
"""How many unsettled messages a full read traces again. Settling and peers emit no event here."""
RETRY = 0.5
MIN_PAUSE, PAUSE_FACTOR = 0.1, 4
"""The pause after a read is a multiple of the read's duration, to limit the load on the daemon."""

_METHODS = {
    "leases": "lease.list",
    "queues": "queue.list",
    "workflows": "workflow.list",
    "peers": "peers.list",
    "tasks": "task.list",
    "now": "overview.now",
}
_EVERYTHING = (*_METHODS, "agents", "remote agents", "feed")
_MADE_STALE = {
    "agent": ("agents", "now"),
    "mail": ("agents", "now"),
    "lease": ("leases", "queues", "workflows", "tasks", "agents", "now"),
    "task": ("tasks", "now"),
    "landing": ("tasks", "now"),
    "queue": ("queues",),
    "workflow": ("workflows",),
    "peer": ("remote agents", "peers"),
    "subscribed": _EVERYTHING,
    "gap": _EVERYTHING,
}


@dataclass(frozen=True)
class Snapshot:
    """Everything that the dashboard shows of a project, as last read."""

    project: str = ""
    agents: list[Fields] = field(default_factory=list)
    leases: list[Fields] = field(default_factory=list)
    queues: list[Fields] = field(default_factory=list)
    workflows: list[Fields] = field(default_factory=list)
    peers: list[Fields] = field(default_factory=list)
    tasks: list[Fields] = field(default_factory=list)
    now: Fields = field(default_factory=lambda: {"needs_you": [], "agents": []})
    messages: list[Fields] = field(default_factory=list)
    """Results of `mail.trace`, newest first."""
    read_at: float = field(default_factory=time.time)
    leases_read_at: float = 0
    problem: str | None = "Connecting."
    """Why the snapshot may be out of date, or None if it is current."""


class Source:
    """Keeps `snapshot` up to date, from `start` until `close`."""

    def __init__(self, connect: Connect, reread: float = REREAD) -> None:
        self.snapshot = Snapshot()
        self.reread = reread
        self._connect = connect
        self._closed = threading.Event()
        self._traces: dict[str, Fields] = {}

        self._changed = threading.Condition()  # guards the three attributes below
        self._project = ""
        self._stale: set[str] = set()
        self._mail: dict[str, None] = {}
        """The ids of the latest messages that something happened to."""

    def start(self, on_change: Callable[[], object]) -> None:
        # Daemon threads, since a call that blocks must not hold up the exit.
        threading.Thread(target=self._listen, daemon=True).start()
        threading.Thread(target=self._keep_reading, args=[on_change], daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._mark_stale()

    def _mark_stale(self, *parts: str) -> None:
        """Mark parts of the snapshot as stale, and wake the reader thread."""
        with self._changed:
            self._stale.update(parts)
            self._changed.notify()

    def _listen(self) -> None:
        """Listen for events until closed, reconnecting after any error."""
        while not self._closed.is_set():
            with suppress(RhizoError), self._connect(True) as client:
                for event in client.events():
                    if self._closed.is_set():
                        return
                    self._on_event(event)
            self._mark_stale(*_EVERYTHING)  # the reader then meets the same error, and shows it
            self._closed.wait(RETRY)

    def _on_event(self, event: Fields) -> None:
        area = event["kind"].partition(".")[0]
        with self._changed:
            self._project = event["project"]
            if area == "mail" and "id" in event:
                self._mail[event["id"]] = None
                if len(self._mail) > FEED_LENGTH:
                    del self._mail[next(iter(self._mail))]
            self._mark_stale(*_MADE_STALE.get(area, ()))

    def _keep_reading(self, on_change: Callable[[], object]) -> None:
        """Read the stale parts as they are marked, and nearly everything every `reread` seconds."""
        due = time.monotonic() + self.reread
        while not self._closed.is_set():
            with self._changed:
                self._changed.wait_for(lambda: self._stale, max(due - time.monotonic(), 0))
                stale, mail, self._stale, self._mail = self._stale, [*self._mail], set(), {}
            if (began := time.monotonic()) >= due:
                stale, due = stale | {*_EVERYTHING} - {"feed"}, began + self.reread
                mail += [t["id"] for t in self.snapshot.messages if _may_change(t)][:MAX_RETRACED]
            try:
                with self._connect(False) as client:
                    self.snapshot = self._read(client, stale, mail)
                pause = min(max(MIN_PAUSE, PAUSE_FACTOR * (time.monotonic() - began)), REREAD)
            except RhizoError as error:
                self.snapshot, pause = replace(self.snapshot, problem=error.message), RETRY
                self._mark_stale(*_EVERYTHING)
            on_change()
            self._closed.wait(pause)

    def _read(self, client: Client, stale: set[str], mail: list[str]) -> Snapshot:
        """Return a new snapshot, with the `stale` parts and the traces of `mail` read again."""
        parts = {name: client.call(method) for name, method in _METHODS.items() if name in stale}
        if "remote agents" in stale:
            parts["agents"] = client.call("agent.list")
        elif "agents" in stale:  # peers limit how often they may be asked
            remote = [row for row in self.snapshot.agents if "@" in row["agent"]]
            parts["agents"] = client.call("agent.list", with_peers=False) + remote
        if "leases" in parts:
            parts["leases_read_at"] = time.time()
        if "feed" in stale:
            sent = client.call("events.recent", kinds=["mail.sent"], count=FEED_LENGTH)
            self._traces, mail = {}, [event["id"] for event in sent if "id" in event]
        for message_id in dict.fromkeys(mail):
            self._trace(client, message_id)
        messages = sorted(self._traces.values(), key=sent_at)[-FEED_LENGTH:]
        self._traces = {trace["id"]: trace for trace in messages}
        parts |= {"project": self._project, "messages": messages[::-1], "read_at": time.time()}
        return replace(self.snapshot, problem=None, **parts)

    def _trace(self, client: Client, message_id: str) -> None:
        try:
            self._traces[message_id] = client.call("mail.trace", id=message_id)
        except RhizoError as error:
            if error.exit_code == UNREACHABLE:
                raise
            self._traces.pop(message_id, None)  # the event log outlasts a message's trace


def sent_at(trace: Fields) -> datetime:
    return min(datetime.fromisoformat(copy["queued_at"]) for copy in trace["recipients"])


def _may_change(trace: Fields) -> bool:
    """Whether a message is not yet settled."""
    return trace["state"] in ("queued", "delivered")
