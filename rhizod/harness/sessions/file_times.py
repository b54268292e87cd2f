"""Finds when the files that locks may cover in a worktree last changed.

Everything here reads the disk, so call it in a thread.
"""

import os
from collections import deque
from contextlib import suppress
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path

from rhizod.base.repository import Repository
from rhizod.bus.primitives.lock_paths import PathResolver, Row, is_literal
from rhizod.harness.sessions.path_variants import NEVER_SEARCHED

MAX_ENTRIES = 5000
"""The most directory entries that one scan reads. A hook waits for the scan."""


class FileTimes:
    """The result of one scan: the time at which each file last changed, by path."""

    def __init__(self) -> None:
        self.changed_at: dict[str, float] = {}
        self._entries_left = MAX_ENTRIES

    @property
    def is_complete(self) -> bool:
        """False if the scan stopped early because there were too many directory entries."""
        return self._entries_left >= 0

    def add(self, namer: PathResolver, forms: list[Row]) -> None:
        """Scan the files in `namer`'s worktree that these lock patterns may cover.

        `forms` are the patterns as `paths.lua` stores them.
        """
        bases, root, wanted = namer.bases(), namer.locate(namer.root), set()
        for first, *parts in (form["parts"] for form in forms):
            if base := bases.get(first):
                top = namer.locate(Path(base, *takewhile(is_literal, parts)))
                if top.is_within(root) and not _is_other_worktree(top.repository, root.repository):
                    files = parts[-1] if parts and "." in parts[-1] else "*"
                    wanted.add((top.is_folder, top.path, files))
        for is_folder, path, files in sorted(wanted):  # single files first, which cost least
            if is_folder:
                self._walk(path, files.replace("[", "[[]").lower(), root.repository)
            else:
                self._stat(path)

    def _walk(self, top: str, files: str, ours: Repository | None) -> None:
        folders = deque([top])
        while folders and self.is_complete:
            folder = folders.popleft()
            with suppress(OSError):
                if folder != top and _is_other_worktree(Repository.at(folder), ours):
                    continue
                with os.scandir(folder) as entries:
                    for entry in takewhile(lambda _: self.is_complete, entries):
                        self._entries_left -= 1
                        if entry.is_dir(follow_symlinks=False):
                            folders += [entry.path] if entry.name not in NEVER_SEARCHED else []
                        elif fnmatch(entry.name.lower(), files):
                            self._stat(entry.path)

    def _stat(self, path: str) -> None:
        with suppress(OSError):  # ctime, because `cp -p` and `mv` preserve the modification time
            self.changed_at[path] = os.lstat(path).st_ctime


def _is_other_worktree(found: Repository | None, ours: Repository | None) -> bool:
    """Whether `found` is another worktree of our repository. It may be nested inside `ours`."""
    return bool(found and ours and found != ours and found.identity == ours.identity)


def git_moved_at(repository: Repository | None) -> float:
    """Return when git last put another commit's files in the worktree, as a checkout does.

    Returns 0 unless that is the last entry in the reflog.
    """
    if not repository:
        return 0
    with suppress(OSError, ValueError), (repository.git_dir / "logs/HEAD").open("rb") as reflog:
        status = os.fstat(reflog.fileno())
        reflog.seek(max(status.st_size - 4096, 0))
        entry, _, reason = reflog.read().rstrip().rpartition(b"\n")[2].partition(b"\t")
        old, new, *_ = entry.split()
        if reason.startswith(b"rebase") or (old != new and not reason.startswith(b"commit")):
            return status.st_mtime
    return 0
