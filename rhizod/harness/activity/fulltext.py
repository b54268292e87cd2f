"""An FTS5 index of the text that `history` may show.

The index only tells a search where to begin reading. So a search gives the same results without it,
and the file may be deleted at any time. A child process updates the index after a search has found
it out of date.
"""

import json
import logging
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from rhizod.base import children
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.activity.catalog import Catalog, Entry
from rhizod.harness.activity.visibility import Privacy, on_withdrawal

log = logging.getLogger(__name__)

CHUNK_BITS = 24
"""A row id in the table `said` is the file's id, followed by this many bits of row number."""
MAX_TRIGRAMS = 16
FILL_TIMEOUT = 6 * 3600


def fold(text: str) -> str:
    """Normalise case and whitespace, so that texts can be compared."""
    return " ".join(text.replace("\0", " ").split()).lower()  # at a NUL, SQLite stops reading


def rows_of(file_id: int) -> tuple[int, int]:
    """Return the first and last row ids that a file's chunks can have."""
    return file_id << CHUNK_BITS, ((file_id + 1) << CHUNK_BITS) - 1


class IndexLookup:
    """Finds where in each transcript one text may be. With no database, it may be anywhere."""

    def __init__(self, text: str, db: sqlite3.Connection | None = None) -> None:
        self._text, self._db = text, db
        self._files: dict[bytes, tuple[int, str]] = {}
        self._likely: set[int] | None = None
        if db:
            rows = db.execute("SELECT path, id, version FROM files")
            self._files = {path: (file_id, version) for path, file_id, version in rows}
        if db and (query := _all_trigrams_of(text)):
            rows = db.execute(
                f"SELECT DISTINCT rowid >> {CHUNK_BITS} FROM said WHERE said MATCH ?", (query,)
            )
            self._likely = {file_id for (file_id,) in rows}

    def first_in(self, entry: Entry) -> int | None:
        """Return the offset from which to search a transcript, or None if it lacks the text."""
        file_id, version = self._files.get(entry.path, (0, None))
        if not self._db or version != entry.version:
            return 0
        if self._likely is not None and file_id not in self._likely:
            return None
        query = "SELECT start FROM said WHERE rowid BETWEEN ? AND ? AND instr(text, ?) LIMIT 1"
        with suppress(sqlite3.DatabaseError):
            row = self._db.execute(query, (*rows_of(file_id), self._text)).fetchone()
            return row[0] if row else None
        return 0

    def is_behind(self, entries: list[Entry]) -> bool:
        """Whether the index is out of date with these entries."""
        held = self._files
        return len(held) != len(entries) or any(
            each.path not in held or held[each.path][1] != each.version for each in entries
        )


def _all_trigrams_of(text: str) -> str:
    trigrams = list(dict.fromkeys(text[at : at + 3] for at in range(len(text) - 2)))
    quoted = (each.replace('"', '""') for each in trigrams[-MAX_TRIGRAMS:])
    return " ".join(f'"{each}"' for each in quoted)


class FullTextIndex:
    """The daemon's handle on the index: opens it for searches, and starts its updates."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self.path = Path(daemon.home.data, "history.db")
        self._is_filling = self._is_due = False

    @contextmanager
    def looking_for(self, text: str) -> Iterator[IndexLookup]:
        """Open the index to look up `text`. Reads the disk, so call it in a thread."""
        try:
            db = sqlite3.connect(f"{self.path.as_uri()}?mode=rw", uri=True)
        except sqlite3.DatabaseError:
            yield IndexLookup(text)
            return
        with closing(db):
            try:
                db.execute("BEGIN")  # one snapshot, even while the indexer writes
                lookup = IndexLookup(text, db)
            except sqlite3.DatabaseError:  # the indexer will rebuild a damaged file
                lookup = IndexLookup(text)
            yield lookup

    def shown(self, entries: list[Entry]) -> list[Entry]:
        """Return the entries that are not of private sessions."""
        hidden = set(self._daemon.service(Privacy).sessions)
        return [each for each in entries if each.key not in hidden] if hidden else entries

    def fill(self) -> None:
        """Bring the index up to date in the background."""
        self._is_due = True
        if not self._is_filling:
            self._is_filling = True
            self._daemon.spawn(self._fill)

    async def _fill(self) -> None:
        try:
            while self._is_due:
                self._is_due = False
                entries = self.shown(await self._daemon.service(Catalog).entries(None))
                wanted = [(each.key, os.fsdecode(each.path), each.version) for each in entries]
                ran = await children.run(
                    [sys.executable, "-P", "-m", "rhizod.harness.activity._indexer", self.path],
                    env=children.own_environment(),
                    stdin=json.dumps(wanted).encode(),
                    timeout=FILL_TIMEOUT,
                    umask=0o077,
                )
                if not ran.ok:
                    log.warning("history is searched without its index: %s", ran.output[-300:])
        finally:
            self._is_filling = False


@on_withdrawal
def forget_hidden(daemon: Daemon, key: str) -> None:
    """Remove a session's text from the index when the session turns private."""
    if (index := daemon.service(FullTextIndex)).path.exists():
        index.fill()
