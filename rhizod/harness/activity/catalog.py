"""A catalog of this host's transcripts, with each one's session, folder, title and times.

These are read from the start and the end of each file. The catalog is refreshed only on demand, and
is saved for the daemon's next run.
"""

import os
import re
import sqlite3
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import closing, suppress
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import trio

from rhizod.base import names
from rhizod.base.edits.install_site import InstallSite
from rhizod.base.repository import Repository
from rhizod.base.rpc.registry import Model
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.activity import transcript
from rhizod.harness.activity.items import cut, redact_and_cut
from rhizod.harness.activity.transcript import Line, Transcript, time_of
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.interface import HARNESSES
from rhizod.harness.sessions.session import Session, observes
from rhizod.harness.sessions.transcripts import Format, Stored, TranscriptLine

Wanted = Callable[[str, str, float], bool]
Warn = Callable[[str], Awaitable[None]]

CLOCK_SKEW = 5 * 60
"""Seconds by which a recorded time may lie ahead and still be believed."""
TITLE_WITHIN = 64 * 1024
"""A transcript repeats its title within this many bytes of its end."""
ALWAYS_READ = 4
"""Records always parsed at each end. Further in, a line is parsed only if it may hold a title."""
_TITLE = re.compile(rb'itle"|"session_info"')
GIVE_UP_AFTER = 8 * 1024 * 1024
LONGEST_LABEL = 200
SLOW_FROM = 500
"""The caller is warned of a wait once this many transcripts have had to be read."""

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS files_v1 (
        path PRIMARY KEY, version, key, folder, project, branch, title, started_at, active_at
    );
"""


class Entry(NamedTuple):
    """The summary of one transcript. Times are those that it records, or 0 if it records none."""

    path: bytes
    version: str
    key: str = ""
    """`harness:id`.

    Empty for a subagent's or unreadable file, which is skipped until it changes.
    """
    folder: str = ""
    project: str = ""
    branch: str = ""
    title: str = ""
    started_at: float = 0
    active_at: float = 0

    @property
    def file(self) -> Path:
        return Path(os.fsdecode(self.path))

    @property
    def format(self) -> Format:
        return formats()[self.key.partition(":")[0]]

    @property
    def last_activity(self) -> float | None:
        """`active_at`, or None if that is unknown or comes from a clock that ran ahead."""
        return self.active_at if 0 < self.active_at <= time.time() + CLOCK_SKEW else None


class TranscriptRoot(Model):
    """A folder in which a harness was seen to keep transcripts."""

    harness: str
    folder: str


class Catalog:
    def __init__(self, daemon: Daemon) -> None:
        self._path = Path(daemon.home.data, "transcripts.db")
        self._learnt = daemon.database.table("transcript_roots", TranscriptRoot)
        self._indexing = trio.Lock()
        self._by_path: dict[str, Entry] = {}
        self._newest_first: list[Entry] = []

    async def entries(
        self, warn: Warn | None, since: float = 0, also: Collection[str] = ()
    ) -> list[Entry]:
        """Return an entry for every session, newest first and then by key.

        The same list object is returned while nothing changes. Files last written before `since`
        may be left out, unless their keys are in `also`.
        """

        def is_wanted(harness: str, path: str, written_at: float) -> bool:
            return written_at >= since or bool(also and _key(harness, Path(path)) in also)

        async with self._indexing:
            await transcript.in_thread(self._refresh, self._roots(), is_wanted, warn)
            return self._newest_first

    async def find(self, word: str) -> Entry | None:
        """Return the entry of the session with this id, without waiting for a refresh."""
        part = word.lower().partition(":")[2] or word.lower()

        def run(roots: set[tuple[str, Path]]) -> Entry | None:
            found = (
                _summarise(harness, path, version)
                for harness, (path, version, _) in _stored(roots)
                if part in path.lower() and is_id(word, _key(harness, Path(path)))
            )
            return max((e for e in found if e.key), key=lambda e: e.active_at, default=None)

        return await transcript.in_thread(run, self._roots())

    def learn(self, harness: str, folder: Path) -> None:
        """Remember a transcript folder, which only the harness's own variables may name."""
        if (key := f"{harness} {folder}") not in self._learnt:
            self._learnt[key] = TranscriptRoot(harness=harness, folder=str(folder))

    def _roots(self) -> set[tuple[str, Path]]:
        site = InstallSite(Path.home(), os.environ)
        usual = ((name, folder_of(name, site)) for name in formats())
        learnt = ((root.harness, Path(root.folder)) for root in self._learnt.values())
        return {(name, folder) for name, folder in (*usual, *learnt) if folder}

    def _refresh(self, roots: set[tuple[str, Path]], is_wanted: Wanted, warn: Warn | None) -> None:
        known = self._by_path or self._load()
        current, read = dict[str, Entry](), list[Entry]()
        try:
            for harness, (path, version, written_at) in _stored(roots):
                if (entry := known.get(path)) and entry.version == version:
                    current[path] = entry
                elif is_wanted(harness, path, written_at):
                    trio.from_thread.check_cancelled()
                    current[path] = _summarise(harness, path, version)
                    read.append(current[path])
                    if len(read) == SLOW_FROM and warn:
                        trio.from_thread.run(warn, "Indexing transcripts. It is quick next time.")
        except trio.Cancelled:  # the next caller goes on from here
            self._keep(known | current, read, ())
            raise
        if read or len(current) != len(known) or not self._by_path:
            self._keep(current, read, known.keys() - current.keys())

    def _load(self) -> dict[str, Entry]:
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(self._path)) as db:
            rows = db.execute("SELECT * FROM files_v1")
            return {os.fsdecode(row[0]): Entry(*row) for row in rows}
        return {}

    def _keep(self, current: dict[str, Entry], read: list[Entry], gone: Collection[str]) -> None:
        by_key: dict[str, Entry] = {}  # a moved or copied session has several files
        for entry in sorted(current.values(), key=lambda each: (-each.active_at, each.key)):
            by_key.setdefault(entry.key, entry)
        self._by_path, self._newest_first = current, [e for e in by_key.values() if e.key]
        try:
            self._save(read, gone)
        except sqlite3.DatabaseError:  # the catalog can always be rebuilt from the transcripts
            remove_database(self._path)
            self._save(current.values(), ())

    def _save(self, entries: Iterable[Entry], gone: Iterable[str]) -> None:
        with closing(sqlite3.connect(self._path)) as db, db:
            db.executescript(_SCHEMA)
            db.executemany("REPLACE INTO files_v1 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", entries)
            db.executemany("DELETE FROM files_v1 WHERE path = ?", zip(map(os.fsencode, gone)))


def remove_database(path: Path) -> None:
    for file in path.parent.glob(f"{path.name}*"):
        file.unlink(missing_ok=True)


def folder_of(harness: str, site: InstallSite) -> Path | None:
    return formats()[harness].folder(site) or HARNESSES[harness].folder(site)


def formats() -> dict[str, Format]:
    return {name: each.transcripts for name, each in HARNESSES.items() if each.transcripts}


def is_id(word: str, key: str) -> bool:
    """Whether `word` is this session's id, with or without its `harness:`."""
    return word.lower() in (key.lower(), key.lower().partition(":")[2])


def _key(harness: str, file: Path) -> str:
    return cut(f"{harness}:{formats()[harness].session(file)}", LONGEST_LABEL)


def _stored(roots: set[tuple[str, Path]]) -> Iterator[tuple[str, Stored]]:
    for harness, folder in {(harness, os.path.realpath(folder)) for harness, folder in roots}:
        yield from zip(repeat(harness), formats()[harness].stored(folder))


def _summarise(harness: str, path: str, version: str) -> Entry:
    """Build a transcript's entry from the records at its start and its end."""
    file, blank = Path(path), Entry(os.fsencode(path), version)
    try:
        with transcript.opened(file, formats()[harness]) as log:
            head = _records(log, log.forward(), 0, lambda record: record.cwd)
            tail = _records(log, log.backward(log.size), TITLE_WITHIN, time_of)
    except OSError:
        return blank
    if not head or head[-1].subagent:
        return blank
    newest_first = [*tail, *reversed(head)]
    times = [moment.timestamp() for record in newest_first if (moment := time_of(record))]
    titles = [r.title for r in newest_first] + [r.automatic_title for r in newest_first]
    folder = cut(head[-1].cwd, 1024)
    repository = (
        Repository.around(Path(folder)) if folder[:1] == "/" and "\0" not in folder else None
    )
    return blank._replace(
        key=_key(harness, file),
        folder=str(repository.worktree) if repository else folder,
        project=names.slug(repository.name) if repository else "default",
        branch=_label(record.branch for record in newest_first),
        title=_label(titles),
        started_at=min(times, default=0),
        active_at=max(times, default=0),
    )


def _records(
    log: Transcript,
    lines: Iterator[Line],
    at_least: int,
    wanted: Callable[[TranscriptLine], object],
) -> list[TranscriptLine]:
    """Read records from one end, for `at_least` bytes and until a record is `wanted`."""
    records, read, found = list[TranscriptLine](), 0, False
    for line in lines:
        read += line.end - line.start
        is_worth_parsing = (
            not found or len(records) < ALWAYS_READ or _TITLE.search(line.data or b"")
        )
        if is_worth_parsing and (record := log.record(line)) and record != TranscriptLine():
            record.deeds, record.prompt = (), ""
            records.append(record)
            found = found or bool(wanted(record))
        if (found and read >= at_least) or read > GIVE_UP_AFTER:
            break
    return records


def _label(candidates: Iterable[str]) -> str:
    """Return the first non-empty candidate as one short line, with secrets masked."""
    return " ".join(redact_and_cut(next(filter(None, candidates), ""), LONGEST_LABEL).split())


@observes
def learn_folder(session: Session, event: Event) -> None:
    if event.kind in ("session_start", "turn_start") and (format := session.harness.transcripts):
        file = Path(session.transcript or session.details.get("transcript") or "/")
        if file.match(format.pattern):
            folder = file.parents[format.pattern.count("/")]
            session.daemon.service(Catalog).learn(session.kind, folder)
