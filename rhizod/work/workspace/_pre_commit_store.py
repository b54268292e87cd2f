"""Adds the hook repositories that the person has installed to the store in PRE_COMMIT_HOME.

    python _pre_commit_store.py PERSONS_STORE CONFIG

The person's store cannot be used as it is, since pre-commit saves unstaged changes there. This runs
in the sandbox, because the agent can put anything in its own store.
"""

import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path


def main() -> None:
    theirs, config = map(Path, sys.argv[1:])
    store, text = Path(os.environ["PRE_COMMIT_HOME"]), config.read_text(errors="replace")
    store.mkdir(exist_ok=True)
    is_new = not (store / "db.db").exists()
    with (
        closing(sqlite3.connect(f"{(theirs / 'db.db').as_uri()}?mode=ro", uri=True)) as source,
        closing(sqlite3.connect(store / "db.db")) as own,
        own,
    ):
        if is_new:
            source.backup(own)
            own.execute("DELETE FROM repos")
        known = _clones(own)
        for (repo, ref), clone in _clones(source).items():
            if ref in text or repo.partition(":")[0] == "local":
                chosen = _choose(clone, known.get((repo, ref)), store)
                own.execute("REPLACE INTO repos VALUES (?, ?, ?)", (repo, ref, str(chosen)))


def _clones(database: sqlite3.Connection) -> dict[tuple[str, str], Path]:
    rows = database.execute("SELECT repo, ref, path FROM repos")
    return {(repo, ref): Path(path) for repo, ref, path in rows if Path(path).is_dir()}


def _choose(theirs: Path, own: Path | None, store: Path) -> Path:
    """Return a clone with an installed environment, or else a copy in which one can be made."""
    for clone in filter(None, (own, theirs)):
        if any(clone.glob("*/.install_state_v*")):
            return clone
    if own and own.is_relative_to(store):
        return own
    copy = Path(tempfile.mkdtemp(prefix="repo", dir=store))
    shutil.copytree(theirs, copy, symlinks=True, dirs_exist_ok=True)
    return copy


if __name__ == "__main__":
    main()
