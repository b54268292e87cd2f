"""Searching and reading what sessions said and did. Each call does a bounded amount of work."""

import re
import time
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import trio
from pydantic import AfterValidator, Field

from rhizod.base.names import Address
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.bindings import Bindings
from rhizod.core.agents.caller import Caller
from rhizod.core.config.activity import seconds_in
from rhizod.harness.activity import remote, transcript
from rhizod.harness.activity.catalog import Catalog, Entry, formats, is_id
from rhizod.harness.activity.fulltext import FullTextIndex, IndexLookup, fold
from rhizod.harness.activity.items import Item
from rhizod.harness.activity.session_list import Label, RowBuilder, SessionRow
from rhizod.harness.activity.session_lookup import KnownSession
from rhizod.harness.activity.transcript import Transcript
from rhizod.harness.activity.visibility import Viewer, locate

SEARCH_BYTES = 64 * 1024 * 1024
READ_BYTES = 16 * 1024 * 1024
"""The most transcript bytes that one call reads. A page that this cuts short still has a cursor."""
PAGE_BYTES = 40_000
EXCERPT = 80
"""Characters on each side of a match."""

Cursor = Annotated[
    str | None, Field(max_length=400, description="`next_cursor` from the page before.")
]


def _parse_time(text: str) -> float:
    """Parse an age or an ISO 8601 time into seconds since 1970."""
    with suppress(ValueError):
        return time.time() - seconds_in(text.lower())
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise ValueError("must be an age such as 2h or 7d, or a date such as 2026-01-02") from None


def _checked_time(text: str) -> str:
    _parse_time(text)
    return text


Time = Annotated[str, Field(max_length=40), AfterValidator(_checked_time)]


def _horizon(viewer: Viewer) -> float | None:
    """Return the time before which this viewer is shown nothing, or None if there is no limit.

    With a limit, undated items are hidden too. Refuses a peer if this host shares no history.
    """
    if not viewer.is_peer:
        return None
    if not viewer.settings.shares_history:
        hint = "Its owner can set gateway.history.enabled = true."
        raise Refused("history_not_shared", "That host does not share its history.", hint)
    lookback = viewer.settings.history_lookback
    return None if lookback == "all" else time.time() - seconds_in(lookback)


def _is_within(horizon: float | None, item: Item) -> bool:
    return horizon is None or bool(item.at and item.at.timestamp() >= horizon)


def _bad_cursor() -> Invalid:
    hint = "Pass `next_cursor` as it was given, or leave it out to start again."
    return Invalid("bad_cursor", "The cursor is not one that this call gave out.", hint)


class SearchFilter(Params):
    text: str | None = Field(
        None,
        max_length=256,
        description="Part of a name, title, branch, folder, or anything that the assistant said.",
    )
    harness: str | None = Field(None, max_length=64)
    since: Time | None = Field(None, description="Last active since: `7d`, or an ISO 8601 time.")
    before: Time | None = None
    limit: int = Field(20, ge=1, le=100)
    cursor: Cursor = None


class PeerSearchParams(SearchFilter):
    project: str | None = None


class Match(SessionRow):
    excerpt: Label | None = Field(None, description="Where the assistant said `text`.")


class Matches(Model):
    sessions: list[Match] = Field(max_length=100, description="Newest first.")
    next_cursor: Cursor = Field(description="Set if there may be more, even on an empty page.")


class Search:
    """Computes one page of a search. A cursor is a catalog entry, and an offset in its file."""

    def __init__(self, viewer: Viewer, query: PeerSearchParams, rows: RowBuilder) -> None:
        self._viewer, self._query, self._rows = viewer, query, rows
        self._horizon = _horizon(viewer)
        self._since = _parse_time(query.since) if query.since else None
        self._before = _parse_time(query.before) if query.before else None
        self._text = fold(query.text or "")
        bindings = viewer.daemon.service(Bindings).sessions
        self._named = {key for key, each in bindings.items() if self._text in each.name.lower()}
        self._budget = SEARCH_BYTES
        place = re.fullmatch(r"(\d+(?:\.\d+)?)/(\d{1,15})/(.+)", query.cursor or "", re.DOTALL)
        if query.cursor and not place:
            raise _bad_cursor()
        self._place = (-float(place[1]), place[3]) if place else (float("-inf"), "")
        self._offset = int(place[2]) if place else 0

    def __call__(self, entries: list[Entry], index: FullTextIndex) -> tuple[Matches, bool]:
        """Return the page, and whether the index is out of date. Call it in a thread."""
        if not self._text:
            return self._page(entries, IndexLookup("")), False
        with index.looking_for(self._text) as lookup:
            return self._page(entries, lookup), lookup.is_behind(index.shown(entries))

    def _page(self, entries: list[Entry], lookup: IndexLookup) -> Matches:
        found: list[Match] = []
        for entry in entries:
            if (place := (-entry.active_at, entry.key)) < self._place:
                continue
            start = 0 if (is_labelled := self._is_labelled(entry)) else lookup.first_in(entry)
            if start is None:
                continue
            if not self._qualifies(known := KnownSession.of(self._viewer.daemon, entry), entry):
                continue
            self._offset = start if place > self._place else max(self._offset, start)
            if len(found) < self._query.limit and self._budget > 0:
                excerpt = None
                if is_labelled or (excerpt := self._scan(entry)):
                    found.append(Match(**dict(self._rows.describe(known, entry)), excerpt=excerpt))
                    continue
                if self._budget > 0:
                    continue
            cursor = f"{entry.active_at}/{self._offset}/{entry.key}"
            return Matches(sessions=found, next_cursor=cursor)
        return Matches(sessions=found, next_cursor=None)

    def _qualifies(self, known: KnownSession, entry: Entry) -> bool:
        query, last = self._query, entry.last_activity
        return (
            self._viewer.sees(known)
            and (not query.harness or entry.key.startswith(f"{query.harness.lower()}:"))
            and query.project in (None, known.project)
            and all(last and last >= t for t in (self._horizon, self._since) if t is not None)
            and (self._before is None or bool(last and last < self._before))
        )

    def _is_labelled(self, entry: Entry) -> bool:
        """Whether the text matches the session's name, title, branch, folder or id."""
        labels = f"{entry.title}\n{entry.branch}\n{entry.folder}"
        if entry.key in self._named or self._text in labels.lower():
            return True
        return self._text in entry.key.lower() and is_id(self._text, entry.key)

    def _scan(self, entry: Entry) -> str | None:
        """Search a transcript from the current offset, and return an excerpt of the first match.

        Only text that `history.read` would show is searched. Otherwise searches could probe the
        hidden text.
        """
        trio.from_thread.check_cancelled()
        # Parse only lines with the text's longest plain word. JSON may escape other characters.
        plain = max(re.findall(rb"[a-z0-9_]+", self._text.encode()), key=len, default=b"")
        with suppress(OSError), transcript.opened(entry.file, entry.format) as log:
            for line in log.forward(self._offset):
                self._offset = line.end
                self._budget -= line.end - line.start
                for item in log.items(line) if line.data and plain in line.data.lower() else ():
                    if excerpt := self._excerpt(item):
                        return excerpt
                if self._budget <= 0:
                    break
        return None

    def _excerpt(self, item: Item) -> str | None:
        text = " ".join(item.text.replace("\0", " ").split())
        start = text.lower().find(self._text)
        if start < 0 or item.kind != "text" or not _is_within(self._horizon, item):
            return None
        return text[max(start - EXCERPT, 0) : start + len(self._text) + EXCERPT]


@remote.serves("history.search")
async def search_here(viewer: Viewer, params: PeerSearchParams) -> Matches:
    if params.harness and params.harness.lower() not in formats():
        hint = f"It is kept for: {', '.join(sorted(formats()))}."
        raise Invalid("no_history", f"There is no history for {params.harness!r}.", hint)
    search, index = (
        Search(viewer, params, await RowBuilder.of(viewer)),
        viewer.daemon.service(FullTextIndex),
    )
    entries = await viewer.daemon.service(Catalog).entries(viewer.warn)
    matches, is_behind = await transcript.in_thread(search, entries, index)
    if is_behind:
        index.fill()
    return matches


class SearchHistoryParams(SearchFilter):
    here: bool = Field(False, description="Only in the caller's project.")
    host: str | None = Field(None, max_length=255, description="A paired host to ask instead.")


@method("history.search", waits=True)
async def search(caller: Caller, params: SearchHistoryParams) -> Matches:
    """Find past and present sessions of Claude Code, Codex, OpenCode and Pi."""
    project = caller.project_name if params.here else None
    query = PeerSearchParams(**params.model_dump(exclude={"here", "host"}), project=project)
    if not (host := remote.elsewhere(caller, params.host)):
        return await search_here(Viewer.of(caller), query)
    matches = await remote.ask(caller.daemon, host, "history.search", query, Matches)
    for row in matches.sessions:
        row.stamp(host)
    return matches


class ReadHistoryParams(Params):
    session: str = Field(description="An id or a name, with `@host` for a paired host's.")
    newest: bool = Field(False, description="Begin with the last page, and page backwards.")
    limit: int = Field(50, ge=1, le=200)
    cursor: Cursor = None


class PeerReadHistoryParams(ReadHistoryParams):
    home: str = Field("", description="The asker's project, in which a bare name is tried first.")


class Page(Model):
    session: SessionRow
    items: list[Item] = Field(max_length=200, description="Oldest first.")
    next_cursor: Cursor = Field(description="Set if there may be more, even on an empty page.")


def _page(
    log: Transcript, read: ReadHistoryParams, horizon: float | None
) -> tuple[list[Item], str | None]:
    """Return one page of a transcript's items, and the cursor of the next page.

    A cursor holds a direction, an offset, a number of items to skip there, and a landmark.
    """
    offset, skip = log.size if read.newest else 0, 0
    if read.cursor:
        if not (place := re.fullmatch(r"([bf])(\d{1,15})\.(\d{1,9})\.(\w+)", read.cursor)):
            raise _bad_cursor()
        offset, skip = int(place[2]), int(place[3])
        if (place[1] == "b") != read.newest:
            raise _bad_cursor()
        if place[4] != log.landmark(offset):
            cause = "The transcript was rewritten, or the daemon restarted, since the last page."
            hint = "Read it again without the cursor."
            raise Refused("cursor_expired", cause, hint)

    items: list[Item] = []
    room, began, step = PAGE_BYTES, offset, -1 if read.newest else 1

    def page_until(taken: int) -> tuple[list[Item], str]:
        direction = "b" if read.newest else "f"
        return items[::step], f"{direction}{offset}.{taken}.{log.landmark(offset)}"

    for line in log.backward(offset) if read.newest else log.forward(offset):
        if abs(offset - began) > READ_BYTES:
            return page_until(0)
        for taken, item in list(enumerate(log.items(line)[::step]))[skip:]:
            if not _is_within(horizon, item) or (item.kind == "gap" and items[-1:] == [item]):
                continue
            if items and (len(items) == read.limit or room < item.size):
                return page_until(taken)
            items.append(item)
            room -= item.size
        offset, skip = line.start if read.newest else line.end, 0
    return items[::step], None


@remote.serves("history.read")
async def read_here(viewer: Viewer, params: PeerReadHistoryParams) -> Page:
    horizon, address = _horizon(viewer), Address.parse(params.session)
    known = await locate(viewer, address, params.home)
    if not viewer.sees(known):
        raise viewer.private_error(address)
    entry = await viewer.daemon.service(Catalog).find(known.key)
    if horizon is not None and not (entry and (entry.last_activity or 0) >= horizon):
        raise viewer.unknown(address)
    hint = f"History is read from the transcripts of: {', '.join(sorted(formats()))}."
    missing = Refused("no_history", f"Session {known.key} has no transcript.", hint)
    if not entry:
        raise missing

    def run() -> tuple[list[Item], str | None]:
        with transcript.opened(entry.file, entry.format) as log:
            return _page(log, params, horizon)

    try:
        items, cursor = await transcript.in_thread(run)
    except OSError:
        raise missing from None
    rows = await RowBuilder.of(viewer, known.key)
    return Page(session=rows.describe(known, entry), items=items, next_cursor=cursor)


@method("history.read", waits=True)
async def read(caller: Caller, params: ReadHistoryParams) -> Page:
    """A page of what a session's assistant said and which tools it used. Secrets are masked."""
    address = Address.parse(params.session)
    there = {"session": str(Address(address.name, address.project)), "home": caller.project_name}
    asked = PeerReadHistoryParams.model_validate(params.model_dump() | there)
    if not (host := remote.elsewhere(caller, address.host)):
        return await read_here(Viewer.of(caller), asked)
    page = await remote.ask(caller.daemon, host, "history.read", asked, Page)
    page.session.stamp(host)
    return page
