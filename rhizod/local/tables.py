"""Small tables that outlive the daemon, held in memory and written through to SQLite."""

import sqlite3
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel

from rhizod.rpc.errors import Refused

Row = TypeVar("Row", bound=BaseModel)


class Database:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, isolation_level=None)
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")  # spares each write its file locks
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._db.execute(
            "CREATE TABLE IF NOT EXISTS rows_v1 (kind, key, value, PRIMARY KEY (kind, key))"
            " WITHOUT ROWID"
        )

    def table(self, kind: str, model: type[Row]) -> "Table[Row]":
        """Open a table. Each kind has one owner, which opens it once."""
        return Table(self._db, kind, model)


class Table(MutableMapping[str, Row], Generic[Row]):
    def __init__(self, db: sqlite3.Connection, kind: str, model: type[Row]) -> None:
        self._db = db
        self._kind = kind
        stored = db.execute("SELECT key, value FROM rows_v1 WHERE kind = ?", (kind,))
        self._rows: dict[str, Row] = {key: model.model_validate_json(row) for key, row in stored}

    def __getitem__(self, key: str) -> Row:
        return self._rows[key]

    def __setitem__(self, key: str, row: Row) -> None:
        values = (self._kind, key, row.model_dump_json())
        self._write("INSERT OR REPLACE INTO rows_v1 VALUES (?, ?, ?)", values)
        self._rows[key] = row

    def __delitem__(self, key: str) -> None:
        self._write("DELETE FROM rows_v1 WHERE kind = ? AND key = ?", (self._kind, key))
        del self._rows[key]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._rows))  # a copy, so that a loop may delete or await

    def __len__(self) -> int:
        return len(self._rows)

    def _write(self, statement: str, values: tuple[str, ...]) -> None:
        try:
            self._db.execute(statement, values)
        except sqlite3.OperationalError as error:
            hint = "Free space on the disk that holds Rhizo's data folder."
            raise Refused("store_full", f"Cannot save local state: {error}.", hint) from None
