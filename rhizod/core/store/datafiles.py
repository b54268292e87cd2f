"""The private server's append-only files: which versions read them, and repairing a damaged end."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import trio

from rhizod.base import children
from rhizod.core.store import server_programs

CHECK_TIMEOUT = 300
_PARTS = "appendonlydir"
_COPIES = "damaged"


def oldest_compatible_version(folder: Path) -> tuple[int, int]:
    """Return the oldest server version that can read the files in `folder`.

    Redis 6.2 does not know multi-part files, and would start with no data.
    """
    return (7, 0) if (folder / _PARTS).exists() else server_programs.OLDEST


def has_snapshot(folder: Path) -> bool:
    """Whether the files begin with a snapshot, whose format Redis and Valkey no longer share."""
    return any(folder.glob(f"{_PARTS}/*.base.rdb"))


def damaged_copies(folder: Path) -> list[Path]:
    """Return the copies of damaged files that `cut_damaged_end` has kept, oldest first."""
    return sorted((folder / _COPIES).glob("*"))


async def cut_damaged_end(folder: Path, server: Path) -> str | None:
    """Truncate the newest file at its first damaged byte. Return a notice, or None if not cut.

    What remains is the state at some earlier moment. That would not hold for any other file.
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
