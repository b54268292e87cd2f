"""Reads OpenCode's sessions, which are rows in SQLite, as if each were a file `DATABASE/ID`."""

import json
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from rhizod.base.edits.install_site import InstallSite
from rhizod.harness.sessions.obstacles import LATEST_TIME
from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.transcripts import (
    TURN_ENDED,
    TURN_INTERRUPTED,
    AssistantAction,
    Format,
    Stored,
    TranscriptLine,
)

Line = tuple[int, dict[str, Any]]
"""A line's time in milliseconds, and the fields of its `TranscriptLine`."""


class Transcripts(Format):
    pattern = "opencode*.db"

    def folder(self, site: InstallSite) -> Path:
        return site.folder("XDG_DATA_HOME", ".local/share") / "opencode"

    def stored(self, folder: str) -> Iterator[Stored]:
        for file in Path(folder).glob(self.pattern):
            with suppress(sqlite3.Error), _connect(file) as db:
                changed = dict[str, int]()
                for table in reversed(_session_tables(db)):
                    query = f"SELECT id, time_updated FROM {table} WHERE parent_id IS NULL"
                    changed.update(db.execute(query))
                yield from ((f"{file}/{key}", str(at), at / 1000) for key, at in changed.items())

    def open(self, path: Path) -> BinaryIO:
        """Export the session to a temporary JSON Lines file."""
        file = tempfile.TemporaryFile()  # noqa: SIM115 - it is the caller's to close
        try:
            with _connect(path.parent) as db:
                for at, fields in _lines(db, path.name):
                    file.write(json.dumps({"at": at} | fields).encode() + b"\n")
        except sqlite3.Error as error:
            file.close()
            raise OSError(0, str(error)) from None
        file.flush()
        return file

    def read(self, line: Payload) -> TranscriptLine:
        seconds = min(line.number("at") / 1000, LATEST_TIME)
        return TranscriptLine(
            timestamp=datetime.fromtimestamp(seconds, UTC).isoformat(),
            deeds=list(map(tuple, line.get("deeds", ()))),
            prompt=line.text("prompt"),
            cwd=line.text("cwd"),
            automatic_title=line.text("title"),
        )


def _connect(file: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True))


def _session_tables(db: sqlite3.Connection) -> list[str]:
    """Return the session tables, OpenCode 2's first. It may have kept OpenCode 1's table."""
    query = "SELECT name FROM sqlite_master WHERE name IN ('session', 'session_v2')"
    return sorted((name for (name,) in db.execute(query)), reverse=True)


def _lines(db: sqlite3.Connection, session: str) -> Iterator[Line]:
    for table in _session_tables(db):
        query = f"SELECT directory, title, time_created FROM {table} WHERE id = ?"
        for cwd, title, created in db.execute(query, (session,)).fetchall():
            yield created, {"cwd": cwd}
            yield from (_messages if table == "session_v2" else _parts)(db, session)
            yield 0, {"title": title}  # last, because the title changes and readers keep an offset
            return
    raise sqlite3.DataError("The session is gone")


def _messages(db: sqlite3.Connection, session: str) -> Iterator[Line]:
    """Yield the lines of an OpenCode 2 session."""
    query = "SELECT type, time_created, data FROM session_message WHERE session_id = ? ORDER BY seq"
    for kind, at, data in db.execute(query, (session,)):
        message = Payload.parse(str(data))
        if kind == "user":
            yield at, {"prompt": message.text("text")}
        elif kind == "assistant":
            yield at, {"deeds": [d for part in message.parts("content") for d in _deeds(part)]}
        elif kind == "idle":
            is_whole = message.text("outcome") == "succeeded"
            yield at, {"deeds": [TURN_ENDED if is_whole else TURN_INTERRUPTED]}


def _parts(db: sqlite3.Connection, session: str) -> Iterator[Line]:
    """Yield the lines of an OpenCode 1 session."""
    # Summaries are skipped, because they repeat the user's words.
    query = """
        SELECT json_extract(message.data, '$.role'), part.time_created, part.data
        FROM part JOIN message ON message.id = part.message_id
        WHERE part.session_id = ? AND json_extract(message.data, '$.summary') IS NOT 1
        ORDER BY message.time_created, message.id, part.id
    """
    for role, at, data in db.execute(query, (session,)):
        part = Payload.parse(str(data))
        if role == "assistant" and (deeds := _deeds(part)):
            yield at, {"deeds": deeds}
        elif role == "user" and part.text("type") == "text" and not part.get("synthetic"):
            yield at, {"prompt": part.text("text")}


def _deeds(part: Payload) -> list[AssistantAction]:
    match part.text("type"):
        case "text":
            return [("text", part.text("text"))]
        case "tool":
            return [("tool", part.text("name") or part.text("tool"))]
        case "step-finish" if part.text("reason") == "stop":
            return [TURN_ENDED]
    return []
