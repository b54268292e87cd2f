"""The child process that updates the full-text index of `fulltext.py`.

Run as `_indexer DATABASE`, with a JSON list of `[key, path, version]` on stdin. Afterwards the
index holds exactly those transcripts.
"""

import importlib
import json
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from rhizod.harness.activity import transcript
from rhizod.harness.activity.catalog import formats, remove_database
from rhizod.harness.activity.fulltext import fold, rows_of
from rhizod.harness.activity.transcript import Transcript
from rhizod.harness.sessions.transcripts import Format

CHUNK = 2000
"""Characters in a row. The smaller the rows, the fewer hold all of a text's trigrams by chance."""
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, path UNIQUE, version, size, landmark);
    CREATE VIRTUAL TABLE IF NOT EXISTS said USING fts5(
        text, start UNINDEXED, tokenize = 'trigram case_sensitive 1', detail = none, columnsize = 0
    );
"""


def update(database: Path, wanted: list[tuple[str, str, str]]) -> None:
    with closing(sqlite3.connect(database)) as db:
        db.executescript(_SCHEMA)
        held = {os.fsdecode(path): v for path, v in db.execute("SELECT path, version FROM files")}
        if unwanted := held.keys() - {path for _, path, _ in wanted}:
            with db:
                for path in unwanted:
                    _remove(db, path)
                # Otherwise the removed text's trigrams stay in the file.
                db.execute("INSERT INTO said (said) VALUES ('optimize')")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        for number, (key, path, version) in enumerate(wanted):
            if held.get(path) != version:
                _add(db, _format_of(key), path, version)
            if number % 100 == 0:
                db.commit()
        db.commit()


def _format_of(key: str) -> Format:
    importlib.import_module(f"rhizod.harness.adapters.{(name := key.partition(':')[0])}")
    return formats()[name]


def _remove(db: sqlite3.Connection, path: str) -> None:
    query = "DELETE FROM files WHERE path = ? RETURNING id"
    for (file_id,) in db.execute(query, (os.fsencode(path),)).fetchall():
        db.execute("DELETE FROM said WHERE rowid BETWEEN ? AND ?", rows_of(file_id))


def _add(db: sqlite3.Connection, format: Format, path: str, version: str) -> None:
    """Index one transcript: only its new lines, if the file was merely appended to."""
    query = "SELECT id, size, landmark FROM files WHERE path = ?"
    file_id, size, landmark = db.execute(query, (os.fsencode(path),)).fetchone() or (None, 0, "")
    with suppress(OSError), transcript.opened(Path(path), format) as log:
        # The file was rewritten, not appended to.
        if not (log.size > size and log.landmark(size, b"") == landmark):
            _remove(db, path)
            size = 0
        row = (file_id, os.fsencode(path), None, 0, "")
        file_id = db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", row).lastrowid
        first, last = rows_of(file_id or 0)
        query = "SELECT count(*) FROM said WHERE rowid BETWEEN ? AND ?"
        first += db.execute(query, (first, last)).fetchone()[0]
        rows = ((rowid, *chunk) for rowid, chunk in enumerate(_chunks(log, size), first))
        db.executemany("INSERT INTO said (rowid, start, text) VALUES (?, ?, ?)", rows)
        done = (version, log.size, log.landmark(log.size, b""), file_id)
        db.execute("UPDATE files SET version = ?, size = ?, landmark = ? WHERE id = ?", done)


def _chunks(log: Transcript, start: int) -> Iterator[tuple[int, str]]:
    """Yield the assistant's text from the offset `start` on, in chunks, each with its offset."""
    text = ""
    for line in log.forward(start):
        start = start if text else line.start
        text += "".join(f"{fold(item.text)}\n" for item in log.items(line) if item.kind == "text")
        if text and (len(text) >= CHUNK or line.end >= log.size):
            yield start, text
            text = ""


if __name__ == "__main__":
    os.nice(10)
    file, transcripts = Path(sys.argv[1]), json.load(sys.stdin)
    try:
        update(file, transcripts)
    except sqlite3.DatabaseError:
        remove_database(file)
        update(file, transcripts)
