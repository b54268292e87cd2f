"""Writing a planned change to disk: atomically, and with a backup of the old text."""

import stat
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from rhizoctl.common.files import write_atomically
from rhizod.base.edits.plan import Change, read

BACKUPS_KEPT = 10
"""How many recent backups of a file are kept. Its very first backup is kept as well."""


class Backups:
    """Copies of edited files, in a separate folder where neither harnesses nor git see them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def save(self, file: Path, text: str) -> Path:
        copy = self._folder_of(file) / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
        write_atomically(copy, text)
        for old in sorted(copy.parent.iterdir())[1:-BACKUPS_KEPT]:
            old.unlink()
        return copy

    def texts(self, file: Path) -> Iterator[str]:
        """Yield the text of each backup of `file`, oldest first."""
        return (read(copy) or "" for copy in sorted(self._folder_of(file).glob("[0-9]*")))

    def _folder_of(self, file: Path) -> Path:
        return self.folder / f"{file.name.lstrip('.')}-{zlib.crc32(bytes(file.resolve())):08x}"


def write(change: Change, backups: Backups) -> Path | None:
    """Apply a change, and return the backup's path if the file existed.

    Raises `OSError`, or `ValueError` if the file has changed since it was planned.
    """
    file = change.file
    backup = None if change.before is None else backups.save(file, change.before)
    if read(file) != change.before:
        raise ValueError("another program has just changed it")
    if change.after is None:
        file.unlink()
        return backup
    for folder in missing_folders(file):
        folder.mkdir()
        folder.chmod(0o755)  # the daemon's umask is meant for its own files
    mode = stat.S_IMODE(file.stat().st_mode) if backup else _new_mode(change)
    write_atomically(file, change.after, mode=mode)
    return backup


def missing_folders(file: Path) -> list[Path]:
    """Return the folders that writing `file` would create, outermost first."""
    return [folder for folder in reversed(file.resolve().parents) if not folder.exists()]


def _new_mode(change: Change) -> int:
    if change.executable:
        return 0o755
    may_gain_secrets = change.file.suffix in (".json", ".jsonc", ".toml", ".yaml", ".yml")
    return 0o600 if may_gain_secrets else 0o644
