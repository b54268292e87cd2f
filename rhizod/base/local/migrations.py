"""The versions of `local.db`, and the steps from each to the next.

A new kind of row, or a new field with a default, needs no step. For any other change, append a
function to `STEPS`, and never edit one that has been released.

Rhizo 0.1.0 does not read the version, and an installation of it may still start a daemon on this
file. So the kinds that it knows must stay readable to it: give a new shape a new kind.
"""

import json
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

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


STEPS: tuple[Step, ...] = (_create_rows, _record_worktrees)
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
