"""The config and checkout that a caller's folder gives it, read in a thread and cached."""

import errno
import os
import time
from dataclasses import dataclass, replace
from functools import lru_cache

from rhizod.base import disk
from rhizod.core.agents.checkout import Checkout
from rhizod.core.config.cascade import Cascade, Config
from rhizod.core.config.files import LOCAL_NAME, WORKSPACE_NAMES
from rhizod.core.config.trust import Trust

COARSEST_TIMESTAMP = 2_000_000_000
"""Nanoseconds. A file changed more recently could change again and keep its timestamp."""

Stamp = tuple[int, int, int] | None


@dataclass(frozen=True)
class FolderContext:
    """The config and checkout of one folder."""

    config: Config
    checkout: Checkout | None = None
    unread: disk.Unreadable | None = None
    """Why the folder could not be read. Only a caller that names its project may carry on."""

    @classmethod
    async def read(cls, cascade: Cascade, trust: Trust, cwd_errno: int | None) -> "FolderContext":
        """Read the context of `cascade.cwd`. `cwd_errno` is why the client gave no folder."""

        def read() -> FolderContext:
            assert cascade.cwd
            os.scandir(cascade.cwd).close()
            return _cache_for(
                trust, trust.revision, repr((cascade.cwd, cascade.env, cascade.flags))
            ).read(cascade, trust)

        try:
            if cascade.cwd:
                found = await disk.read(cascade.cwd, read)
                return cls(found.config, found.checkout and await found.checkout.with_branch())
            if cwd_errno and cwd_errno in errno.errorcode:
                error = OSError(cwd_errno, os.strerror(cwd_errno))
                raise disk.unreadable("The current folder", error)
        except disk.Unreadable as error:
            if not (cascade.flags.get("project") or cascade.env.get("RHIZO_PROJECT")):
                raise
            return replace(cls.without_folder(cascade, trust), unread=error)
        return cls.without_folder(cascade, trust)

    @classmethod
    def without_folder(cls, cascade: Cascade, trust: Trust) -> "FolderContext":
        return cls(replace(cascade, cwd=None).resolve(trust))


class _CachedContext:
    """One folder's context, reused while its source files are unchanged. Use it in a thread."""

    def __init__(self) -> None:
        self._last: tuple[list[str], list[Stamp], FolderContext | None] = ([], [], None)

    def read(self, cascade: Cascade, trust: Trust) -> FolderContext:
        assert cascade.cwd
        paths, before, found = self._last
        stamps = list(map(_stamp, paths))
        if found and stamps == before:
            return found
        settled = time.time_ns() - COARSEST_TIMESTAMP
        checkout = Checkout.around(cascade.cwd)
        found = FolderContext(cascade.resolve(trust), checkout)
        sources = _sources(cascade, found)
        is_sure = sources == paths and all(each[0] < settled for each in stamps if each)
        self._last = (sources, stamps, found if is_sure else None)
        return found


@lru_cache(maxsize=256)
def _cache_for(*key: object) -> _CachedContext:
    return _CachedContext()


def _sources(cascade: Cascade, found: FolderContext) -> list[str]:
    """Return the files that were read, and those whose creation would change the result."""
    assert cascade.cwd
    paths = [*found.config.files, *cascade.candidates().values()]
    for folder in (cascade.cwd, *cascade.cwd.parents):
        paths += (folder / name for name in (".git", "HEAD", LOCAL_NAME, *WORKSPACE_NAMES))
        if found.checkout and folder == found.checkout.repository.worktree:
            break
    if found.checkout:
        repository = found.checkout.repository
        paths += (repository.git_dir / "HEAD", repository.common_dir / "config")
    return list(map(str, paths))


def _stamp(path: str) -> Stamp:
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return found.st_ctime_ns, found.st_ino, found.st_size
