import sqlite3
from contextlib import closing

import pytest

from rhizod.base.local.migrations import STEPS, migrate
from rhizod.base.rpc.errors import Refused


@pytest.fixture
def released(tmp_path):
    """A file as 0.1.0 leaves it, with one row."""
    path = tmp_path / "local.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("CREATE TABLE rows_v1 (kind, key, value, PRIMARY KEY (kind, key)) WITHOUT ROWID")
        db.execute("INSERT INTO rows_v1 VALUES ('notes', 'a', 'x')")
        yield db, path


def state(db):
    (version,) = db.execute("PRAGMA user_version").fetchone()
    return version, [value for (value,) in db.execute("SELECT value FROM rows_v1")]


def append(text):
    return lambda db: db.execute("UPDATE rows_v1 SET value = value || ?", (text,))


def test_each_step_runs_once_and_in_order(released):
    db, path = released
    migrate(db, path)
    assert state(db) == (len(STEPS), ["x"])
    for _ in range(2):
        migrate(db, path, [*STEPS, append("1"), append("2")])
        assert state(db) == (len(STEPS) + 2, ["x12"])


def test_a_step_that_fails_changes_nothing(released):
    db, path = released
    with pytest.raises(sqlite3.OperationalError):
        migrate(db, path, [*STEPS, append("1"), lambda db: db.execute("DROP TABLE missing")])
    assert state(db) == (0, ["x"])


def test_a_file_from_a_newer_build_is_refused_and_left_alone(released):
    db, path = released
    migrate(db, path, [*STEPS, append("1")])
    with pytest.raises(Refused, match="newer Rhizo"):
        migrate(db, path)
    assert state(db) == (len(STEPS) + 1, ["x1"])
