"""Small tables that outlive the daemon, held in memory and written through to SQLite."""

import shlex
import sqlite3
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from rhizod.base.local.migrations import migrate
from rhizod.base.rpc.errors import Refused

Row = TypeVar("Row", bound=BaseModel)


class Database:
    """The SQLite file `local.db`, which is checked and migrated when it is opened."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._db = sqlite3.connect(path, isolation_level=None)
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")  # spares each write its file locks
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")
            if self._db.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise _damaged(path, "it fails SQLite's check")
            migrate(self._db, path)
        except sqlite3.DatabaseError as error:
            raise _explained(path, error) from None

    @property
    def files(self) -> tuple[Path, Path]:
        """The database and its write-ahead log."""
        return self._path, Path(f"{self._path}-wal")

    def table(self, kind: str, model: type[Row]) -> "Table[Row]":
        """Open a table. Each kind has one owner, which opens it once."""
        try:
            return Table(self._db, self._path, kind, model)
        except (sqlite3.DatabaseError, ValidationError):
            raise _damaged(self._path, f"its {kind} cannot be read") from None


class Table(MutableMapping[str, Row], Generic[Row]):
    """A persistent dict of models.

    Reads come from memory, and each write goes to SQLite at once.
    """

    def __init__(self, db: sqlite3.Connection, path: Path, kind: str, model: type[Row]) -> None:
        self._db = db
        self._path = path
        self._kind = kind
        stored = db.execute("SELECT key, value FROM rows_v1 WHERE kind = ?", (kind,))
        self._rows: dict[str, Row] = {key: model.model_validate_json(row) for key, row in stored}
        self.get = self._rows.get  # type: ignore[method-assign]  # faster than `Mapping.get`

    def __getitem__(self, key: str) -> Row:
        return self._rows[key]

    def __contains__(self, key: object) -> bool:
        return key in self._rows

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
        except sqlite3.DatabaseError as error:
            raise _explained(self._path, error) from None


def _explained(path: Path, error: sqlite3.DatabaseError) -> Refused:
    """Turn a SQLite error into an error for the user, with a next step."""
    if isinstance(error, sqlite3.OperationalError):
        hint = "Free space on that disk, and check the file's permissions."
        return Refused("store_full", f"Cannot save local state in {path}: {error}.", hint)
    return _damaged(path, str(error))


def _damaged(path: Path, cause: str) -> Refused:
    """Build the error for a damaged database.

    The file is never replaced automatically: a new one would not know which sessions are private.
    """
    aside = shlex.join(["mv", str(path), f"{path}.damaged"])
    return Refused(
        "state_damaged",
        f"{path} is damaged: {cause}. It held this host's pairings, trusted settings, private "
        "sessions, names of open sessions, lease renewals and the record of what `setup` "
        "installed. Mail and other work are in Redis, and safe.",
        f"Restore it from a backup, or run `{aside}` and `rhizoctl daemon restart`, and set those "
        "up again.",
    )
