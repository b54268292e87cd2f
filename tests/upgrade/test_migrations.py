import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from rhizod.base.local.migrations import STEPS, migrate
from rhizod.base.rpc.errors import Refused
from rhizod.core.config.trust import anchor_of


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


def migrated(released, kind, rows):
    """Store rows of one kind, migrate, and return all rows by kind and key."""
    db, path = released
    db.execute("DELETE FROM rows_v1")
    for key, row in rows.items():
        db.execute("INSERT INTO rows_v1 VALUES (?, ?, ?)", (kind, key, json.dumps(row)))
    migrate(db, path)
    return {(kind, key): json.loads(row) for kind, key, row in db.execute("SELECT * FROM rows_v1")}


def test_consents_to_single_files_move_to_their_anchors(released, tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path / "shop"], env={}, check=True)
    files = [tmp_path / "shop/sub folder/.rhizo.toml", tmp_path / "gone/.rhizo.toml"]
    consent, anchored = {"digest": "abc"}, "/src/.git//.rhizo.toml abc"
    rows = migrated(released, "trust", dict.fromkeys([*map(str, files), anchored], consent))
    keys = [*(f"{anchor_of(file)} abc" for file in files), anchored]
    assert ".git//" in keys[0]
    assert rows == {("trust", key): consent for key in keys}


def test_a_sessions_owner_becomes_a_member_unless_it_has_members(released):
    owner, members = {"pid": 1, "started": 2}, [{"process": {"pid": 3, "started": 4}}]
    stored = {
        "a": {"owner": owner},
        "b": {"owner": owner, "members": members},
        "c": {"owner": None},
    }
    rows = migrated(released, "harness_sessions", stored)
    assert list(rows.values()) == [{"members": [{"process": owner}]}, {"members": members}, {}]


def test_only_secret_files_that_exist_are_marked(released, tmp_path):
    (used := tmp_path / "used").touch()
    files = (used, tmp_path / "never-made")
    stored = {file.name: {"settings": {"secret_file": str(file)}} for file in files}
    rows = migrated(released, "projects", stored)
    assert [key for kind, key in rows if kind == "secret_files"] == [str(used)]


def test_a_workers_open_question_is_kept(released):
    question = {"to": "lead", "at": 5}
    stored = {"key": {"project_key": "p", "agent": "ann", "asked": question}}
    rows = migrated(released, "stints", stored)
    assert rows["questions", "p ann"] == {"questions": [question]}
    assert rows["stints", "key"]["questions_since"] == 5


def test_a_landing_that_had_passed_becomes_a_batch_of_one(released):
    checked = {"state": "queued", "base": "a", "merged": "b"}
    rows = migrated(
        released, "landings", {"x": checked | {"passed": True}, "y": checked | {"passed": False}}
    )
    assert rows["landings", "x"]["passed"] == {
        "landings": ["x"],
        "base": "a",
        "head": "b",
        "settings": "",
    }
    assert rows["landings", "y"]["passed"] is None
