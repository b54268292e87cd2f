"""The versions of `local.db`, and the steps from each to the next.

A new kind of row, or a new field with a default, needs no step. For any other change, append a
function to `STEPS`, and never edit one that has been released.

Code outside a migration reads only the current shapes. Data in Redis is migrated by its owner:
see `work.tasks.migration` for the task board, and `datafiles.has_snapshot` for the private server's
files. `tests/upgrade` opens what each release stored.
"""

import json
import os
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rhizoctl.common.home import Home
from rhizod.base.repository import Repository
from rhizod.base.rpc.errors import Refused

Step = Callable[[sqlite3.Connection], None]


def _create_rows(db: sqlite3.Connection) -> None:
    """Version 0 is an empty file, or one from Rhizo 0.1.0, which has this table already."""
    db.execute(
        "CREATE TABLE IF NOT EXISTS rows_v1 (kind, key, value, PRIMARY KEY (kind, key))"
        " WITHOUT ROWID"
    )


def _record_worktrees(db: sqlite3.Connection) -> None:
    """Version 1 knew agents' worktrees only from the agents. Each gets a record, and a slot."""
    spawned = db.execute("SELECT value FROM rows_v1 WHERE kind = 'spawned'").fetchall()
    rows = (json.loads(value) for (value,) in spawned)
    folders = sorted({Path(each["folder"]) for each in rows if each.get("has_own_worktree")})
    for slot, folder in enumerate(folders, 1):
        # They were made in CHECKOUT/.rhizo/worktrees.
        if main := Repository.around(folder.parents[2]):
            own = Repository.around(folder)
            is_there = own and own.worktree == folder
            git_dir = (
                own.git_dir if own and is_there else main.common_dir / "worktrees" / folder.name
            )
            record = {
                "id": f"{slot:012x}",
                "repository": str(main.common_dir),
                "folder": str(folder),
                "owner": "agent",
                "slot": slot,
                "git_dir": str(git_dir),
            }
            values = (record["id"], json.dumps(record))
            db.execute("INSERT INTO rows_v1 VALUES ('worktrees', ?, ?)", values)


def _link_tasks(db: sqlite3.Connection) -> None:
    """Up to version 2, tasks did not know their landings, and an assignment held one question."""
    for key, landing in _rows(db, "landings"):
        if landing.get("task") and landing["state"] in ("queued", "in_review"):
            _put(db, "landings", key, landing | {"reported": False})
    for key, assignment in _rows(db, "stints"):
        if question := assignment.pop("asked", None):
            agent = f"{assignment['project_key']} {assignment['agent']}"
            _put(db, "questions", agent, {"questions": [question]})
            _put(db, "stints", key, assignment | {"questions_since": question["at"]})


def _anchor_consents(db: sqlite3.Connection) -> None:
    """Rhizo 0.1.0 stored a consent under one file's path. Store it under the repository's."""
    for key, consent in _rows(db, "trust"):
        if not key.endswith(f" {consent['digest']}"):
            anchor, file = key, Path(key)
            if repository := Repository.around(file.parent):
                anchor = f"{repository.common_dir}//{file.relative_to(repository.worktree)}"
            db.execute("DELETE FROM rows_v1 WHERE kind = 'trust' AND key = ?", (key,))
            _put(db, "trust", f"{anchor} {consent['digest']}", consent)


def _list_session_processes(db: sqlite3.Connection) -> None:
    """Rhizo 0.1.0 knew one process for a session, its `owner`. Make that the only member."""
    for key, session in _rows(db, "harness_sessions"):
        if (owner := session.pop("owner", None)) and not session.get("members"):
            session["members"] = [{"process": owner}]
        _put(db, "harness_sessions", key, session)


def _mark_secret_files(db: sqlite3.Connection) -> None:
    """Rhizo 0.1.0 did not record which secret files had sealed data. Mark those of its projects."""
    for _, project in _rows(db, "projects"):
        file = Path(project["settings"].get("secret_file") or Path(Home().config, "secret"))
        if os.path.lexists(file):  # else the project was given its secret as a setting
            _put(db, "secret_files", str(file), {})


def _record_batches(db: sqlite3.Connection) -> None:
    """Up to version 6 a landing was checked alone, and `passed` was true or false."""
    for key, landing in _rows(db, "landings"):
        batch = {
            "landings": [key],
            "base": landing.get("base"),
            "head": landing.get("merged"),
            "settings": landing.pop("checked_with", ""),
        }
        _put(db, "landings", key, landing | {"passed": batch if landing.get("passed") else None})


def _rows(db: sqlite3.Connection, kind: str) -> list[tuple[str, dict[str, Any]]]:
    found = db.execute("SELECT key, value FROM rows_v1 WHERE kind = ?", (kind,))
    return [(key, json.loads(value)) for key, value in found]


def _put(db: sqlite3.Connection, kind: str, key: str, row: dict[str, Any]) -> None:
    db.execute("INSERT OR REPLACE INTO rows_v1 VALUES (?, ?, ?)", (kind, key, json.dumps(row)))


STEPS: tuple[Step, ...] = (
    _create_rows,
    _record_worktrees,
    _link_tasks,
    _anchor_consents,
    _list_session_processes,
    _mark_secret_files,
    _record_batches,
)
"""A file's version is the number of these that it has been through."""


def migrate(db: sqlite3.Connection, path: Path, steps: Sequence[Step] = STEPS) -> None:
    """Bring a file up to date. After a crash or an error, it is as it was before."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > len(steps):
        raise Refused(
            "state_too_new",
            f"{path} was written by a newer Rhizo: it has version {version}, "
            f"and this one reads up to {len(steps)}.",
            "Upgrade this installation, or run `rhizoctl daemon start` from the newer one.",
        )
    if version < len(steps):
        with db:
            db.execute("BEGIN")
            for step in steps[version:]:
                step(db)
            db.execute(f"PRAGMA user_version = {len(steps)}")
