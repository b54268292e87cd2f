"""An index of the transcripts on this host: where each is, and what its two ends say.

It is brought up to date when it is asked, and lives on disk, so it costs an idle daemon nothing.
"""

import os
import sqlite3
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import trio

from rhizod import names
from rhizod.activity import transcript
from rhizod.activity.items import cut, harmless
from rhizod.activity.transcript import Line, Transcript, time_of
from rhizod.daemon.runtime import Daemon
from rhizod.edits.site import Site
from rhizod.harnesses.events import Event
from rhizod.harnesses.interface import HARNESSES
from rhizod.harnesses.session import Session, observes
from rhizod.harnesses.transcripts import Format, Record
from rhizod.repository import Repository
from rhizod.rpc.registry import Model

T = TypeVar("T")
Warn = Callable[[str], Awaitable[None]]

CLOCK_SKEW = 5 * 60
"""Seconds by which a recorded time may lie ahead and still be believed."""
TITLE_WITHIN = 64 * 1024
"""Bytes from its end within which a transcript repeats its title."""
GIVE_UP_AFTER = 8 * 1024 * 1024
LONGEST_LABEL = 200
SLOW_FROM = 500

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA cache_size = -512;
    CREATE TABLE IF NOT EXISTS files_v1 (
        path PRIMARY KEY, version, key, folder, project, branch, title, started_at, active_at
    );
    CREATE INDEX IF NOT EXISTS newest_v1 ON files_v1 (active_at DESC, key);
"""


class Entry(NamedTuple):
    """Times are those that the transcript records, and 0 if it records none."""

    path: bytes
    version: str
    key: str = ""
    """`harness:id`. Empty for a file that is no session's own, which is then not read again."""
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
        """A clock that ran ahead must not keep a session recent."""
        return self.active_at if 0 < self.active_at <= time.time() + CLOCK_SKEW else None


class Root(Model):
    harness: str
    folder: str


class Catalog:
    def __init__(self, daemon: Daemon) -> None:
        self._path = Path(daemon.home.data, "transcripts.db")
        self._learnt = daemon.database.table("transcript_roots", Root)
        self._indexing = trio.Lock()

    async def look(self, use: Callable[[Iterator[Entry]], T], warn: Warn | None) -> T:
        """Call `use`, in a thread, with every session's entry: newest first, then by key."""
        async with self._indexing:
            await transcript.in_thread(self._refresh, self._roots(), warn)

        def run() -> T:
            with closing(sqlite3.connect(self._path)) as db:
                return use(_newest_first(db))

        return await transcript.in_thread(run)

    async def find(self, word: str) -> Entry | None:
        """The session with this id. It does not wait for the index."""

        def run(roots: set[tuple[str, Path]]) -> Entry | None:
            found = (_summarise(*each) for each in _files(roots) if is_id(word, _key(*each[:2])))
            return max((e for e in found if e.key), key=lambda e: e.active_at, default=None)

        return await transcript.in_thread(run, self._roots())

    def learn(self, harness: str, file: Path) -> None:
        """Remember a harness's folder, which may be one that only its own variables name."""
        pattern = formats()[harness].pattern
        if file.match(pattern):
            folder = str(file.parents[pattern.count("/")])
            if (key := f"{harness} {folder}") not in self._learnt:
                self._learnt[key] = Root(harness=harness, folder=folder)

    def _roots(self) -> set[tuple[str, Path]]:
        site = Site(Path.home(), os.environ)
        usual = ((name, HARNESSES[name].folder(site)) for name in formats())
        learnt = ((root.harness, Path(root.folder)) for root in self._learnt.values())
        return {(name, folder) for name, folder in (*usual, *learnt) if folder}

    def _refresh(self, roots: set[tuple[str, Path]], warn: Warn | None) -> None:
        try:
            self._index(roots, warn)
        except sqlite3.DatabaseError:  # it holds nothing that cannot be read again
            for file in self._path.parent.glob(f"{self._path.name}*"):
                file.unlink()
            self._index(roots, warn)

    def _index(self, roots: set[tuple[str, Path]], warn: Warn | None) -> None:
        with closing(sqlite3.connect(self._path, isolation_level=None)) as db:
            db.executescript(_SCHEMA)
            unseen = dict(db.execute("SELECT path, version FROM files_v1"))
            read = 0
            for harness, file, version in _files(roots):
                trio.from_thread.check_cancelled()
                if unseen.pop(os.fsencode(file), None) != version:
                    entry = _summarise(harness, file, version)
                    db.execute("REPLACE INTO files_v1 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", entry)
                    if (read := read + 1) == SLOW_FROM and warn:
                        trio.from_thread.run(warn, "Indexing transcripts. It is quick next time.")
            db.executemany("DELETE FROM files_v1 WHERE path = ?", zip(unseen))


def formats() -> dict[str, Format]:
    return {name: each.transcripts for name, each in HARNESSES.items() if each.transcripts}


def is_id(word: str, key: str) -> bool:
    """Whether `word` is this session's id, with or without its `harness:`."""
    return word.lower() in (key.lower(), key.lower().partition(":")[2])


def _key(harness: str, file: Path) -> str:
    return cut(f"{harness}:{formats()[harness].session(file)}", LONGEST_LABEL)


def _newest_first(db: sqlite3.Connection) -> Iterator[Entry]:
    seen = {""}  # a session that was moved or copied has several files
    for row in db.execute("SELECT * FROM files_v1 ORDER BY active_at DESC, key"):
        if (entry := Entry(*row)).key not in seen:
            seen.add(entry.key)
            yield entry


def _files(roots: set[tuple[str, Path]]) -> Iterator[tuple[str, Path, str]]:
    for harness, folder in {(harness, folder.resolve()) for harness, folder in roots}:
        for file in folder.glob(formats()[harness].pattern):
            with suppress(OSError):
                status = file.lstat()
                yield harness, file, f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"


def _summarise(harness: str, file: Path, version: str) -> Entry:
    blank = Entry(os.fsencode(file), version)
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
    log: Transcript, lines: Iterator[Line], at_least: int, wanted: Callable[[Record], object]
) -> list[Record]:
    """Records from one end: for `at_least` bytes, and until one is `wanted`."""
    records, read, found = [], 0, False
    for line in lines:
        read += line.end - line.start
        if (record := log.record(line)) and record != Record():
            record.deeds = ()
            records.append(record)
            found = found or bool(wanted(record))
        if (found and read >= at_least) or read > GIVE_UP_AFTER:
            break
    return records


def _label(candidates: Iterable[str]) -> str:
    return " ".join(harmless(next(filter(None, candidates), ""), LONGEST_LABEL).split())


@observes
def learn_folder(session: Session, event: Event) -> None:
    if event.kind in ("session_start", "turn_start") and session.harness.transcripts:
        session.daemon.part(Catalog).learn(session.kind, Path(session.transcript or "/"))
