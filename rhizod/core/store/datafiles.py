"""The private server's append-only files: who can read them, and mending a damaged end."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import trio

from rhizod.base import children
from rhizod.core.store import server_programs

CHECK_TIMEOUT = 300
_PARTS = "appendonlydir"
_COPIES = "damaged"


def oldest_reader(folder: Path) -> tuple[int, int]:
    """Redis 6.2 does not know files in parts, and would start with no data."""
    return (7, 0) if (folder / _PARTS).exists() else server_programs.OLDEST


def has_snapshot(folder: Path) -> bool:
    """Whether they begin with a snapshot, whose format Redis and Valkey no longer share."""
    return any(folder.glob(f"{_PARTS}/*.base.rdb"))


def damaged_copies(folder: Path) -> list[Path]:
    """What `cut_damaged_end` has kept, oldest first."""
    return sorted((folder / _COPIES).glob("*"))


async def cut_damaged_end(folder: Path, server: Path) -> str | None:
    """Cut the newest file at its first damaged byte, if it has one, and say what was done.

    What remains is the state as it was at some moment. That would not hold for any other file.
    """
    parts = sorted(folder.glob(f"{_PARTS}/*.incr.aof"), key=lambda f: (len(f.name), f.name))
    file = parts[-1] if parts else folder / "appendonly.aof"
    checker = server.with_name(server.name.replace("-server", "-check-aof"))
    if not (file.exists() and checker.exists()) or await _check(checker, file):
        return None
    size, copy = file.stat().st_size, folder / _COPIES / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
    copy.parent.mkdir(exist_ok=True)
    await trio.to_thread.run_sync(shutil.copyfile, file, copy)
    await _check(checker, "--fix", file)
    if not (lost := size - file.stat().st_size):
        copy.unlink()
        return None
    return (
        f"{file} was damaged, as after a power cut. Its last {lost} of {size} bytes were cut off, "
        f"and any changes in them are lost. The whole file is kept as {copy}."
    )


async def _check(*command: str | Path) -> bool:
    ran = await children.run(
        command, env=server_programs.environment(), timeout=CHECK_TIMEOUT, stdin=b"y\n", tail=1
    )
    return ran.ok
