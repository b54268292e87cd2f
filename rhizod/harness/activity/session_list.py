"""The `sessions` listing: live and recently active sessions, here and on paired hosts."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import trio
from pydantic import Field

from rhizod.base.disk import Unreadable
from rhizod.base.rpc.errors import RhizoError
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.checkout import Checkout
from rhizod.core.config.activity import seconds_in
from rhizod.harness.activity import remote, session_lookup, transcript
from rhizod.harness.activity.catalog import CLOCK_SKEW, Catalog, Entry
from rhizod.harness.activity.items import Moment
from rhizod.harness.activity.session_lookup import KnownSession
from rhizod.harness.activity.visibility import Privacy, Viewer
from rhizod.harness.sessions.live import Sessions

MAX_RECENT = 64
PEER_TIMEOUT = 10
_LONGEST_WINDOW = 100 * 365 * 86400

Label = Annotated[str, Field(max_length=4096)]


class SessionRow(Model):
    session: Label = Field(description="Its exact address: `harness:id`, and `@host` if remote.")
    name: Label | None
    project: Label
    host: Label | None = Field(default=None, description="The paired host, as this one knows it.")
    status: str = Field(
        pattern=r"^(live|recent|ended)( \([a-z, ]{1,40}\))?$",
        description="`live`, `recent` or, in history, `ended`. Match on the first word.",
    )
    delivery_capable: bool = Field(default=False, description="Mail to `session` is accepted.")
    busy: bool = False
    private: bool = False
    title: Label = ""
    branch: Label = ""
    worktree: Label = ""
    started_at: Moment | None = None
    last_activity_at: Moment | None = None
    recent_until: Moment | None = None

    def stamp(self, host: str) -> None:
        """Mark the row as coming from `host`, overwriting whatever that host claimed."""
        self.host, self.session = host, f"{self.session.partition('@')[0]}@{host}"


class Recency(Model):
    state: Literal["enabled", "disabled"]
    window: Label
    limit: int = MAX_RECENT
    omitted: int = Field(description="Recent sessions that were left out for being over `limit`.")


class SessionList(Model):
    sessions: list[SessionRow] = Field(description="By host; live first, then newest first.")
    recent_sessions: Recency
    unanswered: list[Label] = Field(default=[], description="Paired hosts that are left out.")


class RowBuilder:
    """Builds `SessionRow`s from a snapshot of the live sessions. Safe to use in a thread."""

    def __init__(self, viewer: Viewer) -> None:
        self.window = min(seconds_in(viewer.settings.recent_window), _LONGEST_WINDOW)
        self.live = session_lookup.live(viewer.daemon)
        self._hooked = dict(viewer.daemon.service(Sessions).live)
        self._private = viewer.daemon.service(Privacy).sessions
        self._checkouts: dict[str, Checkout | None] = {}
        self._now = time.time()

    @classmethod
    async def of(cls, viewer: Viewer, only: str | None = None) -> "RowBuilder":
        """Take the snapshot. With `only`, read the checkout of just the session with that key."""
        rows = cls(viewer)

        async def read(folder: str) -> None:
            with suppress(Unreadable):
                rows._checkouts[folder] = await Checkout.read(Path(folder))

        async with trio.open_nursery() as nursery:
            wanted = (session for key, session in rows._hooked.items() if only in (None, key))
            for folder in {session.cwd for session in wanted if session.cwd}:
                nursery.start_soon(read, folder)
        return rows

    def is_recent(self, entry: Entry) -> bool:
        last = entry.last_activity
        return bool(self.window and last and self._now - last <= self.window)

    def describe(self, known: KnownSession, entry: Entry | None) -> SessionRow:
        row = SessionRow(session=known.key, name=known.name, project=known.project, status="ended")
        if entry:
            row.title, row.branch, row.worktree = entry.title, entry.branch, entry.folder
            row.started_at = _moment(entry.started_at)
            row.last_activity_at = _moment(entry.last_activity)
        if known.key in self.live:
            row.status, row.delivery_capable = "live", True
            row.private = known.key in self._private
        elif entry and self.is_recent(entry):
            row.status, row.recent_until = "recent", _moment(entry.active_at + self.window)
        if session := self._hooked.get(known.key):
            checkout = self._checkouts.get(session.cwd or "")
            row.branch = (checkout.branch or "")[:200] if checkout else ""
            row.worktree = str(checkout.repository.worktree) if checkout else session.cwd or ""
            row.busy = session.state.busy
            row.started_at = row.started_at or _moment(session.started_at)
            row.last_activity_at = _moment(session.state.active_at)
        return row

    def source(self, row: SessionRow) -> str:
        """Say how a row's session is known, for `--debug`."""
        if row.session not in self.live:
            return "catalog"
        return "direct" if row.session in self._hooked else "no hooks"


def _moment(seconds: float | None) -> datetime | None:
    return datetime.fromtimestamp(round(seconds, 3), UTC) if seconds else None


class PeerListSessionsParams(Params):
    project: str | None = None
    debug: bool = False


@remote.serves("activity.sessions")
async def on_this_host(viewer: Viewer, params: PeerListSessionsParams) -> SessionList:
    rows = await RowBuilder.of(viewer)
    running = [known for key in rows.live if (known := session_lookup.bound(viewer.daemon, key))]

    def is_listed(known: KnownSession) -> bool:
        # A private live session is listed on its own host, so the user can see it is private.
        shown = viewer.sees(known) or (known.key in rows.live and not viewer.is_peer)
        return shown and params.project in (None, known.project)

    def choose(entries: list[Entry]) -> SessionList:
        of_live, recent, omitted = {}, list[SessionRow](), 0
        for entry in entries:
            if entry.key in rows.live:
                of_live[entry.key] = entry
            elif rows.is_recent(entry) and is_listed(
                known := KnownSession.of(viewer.daemon, entry)
            ):
                if len(recent) < MAX_RECENT:
                    recent.append(rows.describe(known, entry))
                else:
                    omitted += 1
        live = [rows.describe(each, of_live.get(each.key)) for each in running if is_listed(each)]
        live.sort(key=lambda row: -row.last_activity_at.timestamp() if row.last_activity_at else 0)
        state: Literal["enabled", "disabled"] = "enabled" if rows.window else "disabled"
        recency = Recency(state=state, window=viewer.settings.recent_window, omitted=omitted)
        return SessionList(sessions=live + recent, recent_sessions=recency)

    # With recent rows turned off, listing reads no transcript at all.
    catalog, since = viewer.daemon.service(Catalog), time.time() - rows.window - CLOCK_SKEW
    entries = await catalog.entries(viewer.warn, since, rows.live) if rows.window else []
    listing = await transcript.in_thread(choose, entries)
    for row in listing.sessions if params.debug else ():
        row.status += f" ({rows.source(row)})"
    return listing


class ListSessionsParams(Params):
    here: bool = Field(False, description="Only those of the caller's project.")
    debug: bool = Field(False, description="Add to each status how it is known.")


@method("activity.sessions", waits=True)
async def sessions(caller: Caller, params: ListSessionsParams) -> SessionList:
    """The live and recent harness sessions of this host and of paired hosts."""
    debug = params.debug or caller.settings.debug
    scope = PeerListSessionsParams(
        project=caller.project_name if params.here else None, debug=debug
    )
    listing = await on_this_host(Viewer.of(caller), scope)
    for row in listing.sessions:
        if debug and row.session == caller.session:
            row.status = row.status.replace(")", ", self)")
    answers: dict[str, list[SessionRow]] = {}

    async def ask(host: str) -> None:
        with trio.move_on_after(PEER_TIMEOUT), suppress(RhizoError):
            answer = await remote.ask(caller.daemon, host, "activity.sessions", scope, SessionList)
            answers[host] = answer.sessions[: 2 * MAX_RECENT]

    hosts = sorted(remote.links(caller.daemon).hosts())
    async with trio.open_nursery() as nursery:
        for host in hosts:
            nursery.start_soon(ask, host)
    for host in hosts:
        for row in answers.get(host, ()):
            row.stamp(host)
            listing.sessions.append(row)
    listing.unanswered = [host for host in hosts if host not in answers]
    return listing
