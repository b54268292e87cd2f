"""Marks: numbers that processes inherit, and that say on whose behalf a process runs.

A process that detaches loses its parent, group and session, but keeps its mark. On Linux the mark
is the soft limit on file locks. The kernel has not enforced that limit since 2.4.25, and it
outlasts `env -i` and servers that overwrite their environment with a title, as Redis does.
Elsewhere the mark is a variable.
"""

import os
import resource
from collections.abc import Callable
from functools import partial

from rhizoctl.common import platforms

VARIABLE = "RHIZO_PROCESS_MARK"
DAEMON = "000000000000"
"""The mark of the daemon and its servers, which serve everyone whoever started them."""
_LIMITS = range(1 << 48, 1 << 49)
"""The limits that stand for marks. Nobody sets one so high for another reason."""


def new() -> str:
    return os.urandom(6).hex()


def limit_setter(mark: str) -> Callable[[], None] | None:
    """Return a function that marks the process that calls it, or None if only `VARIABLE` can.

    That function runs no Python code, so it is safe between `fork` and `exec`.
    """
    if (limit := _usable_limit()) is None:
        return None
    return partial(resource.setrlimit, limit, (_LIMITS[int(mark, 16)], resource.RLIM_INFINITY))


def take(mark: str) -> None:
    """Mark this process, and all that it starts from now on."""
    os.environ[VARIABLE] = mark
    if set_limit := limit_setter(mark):
        set_limit()


def of(pid: int) -> str | None:
    """Return a process's mark, or None if it has none, has ended or is another user's."""
    if (limit := _usable_limit()) is not None:
        value = platforms.current.soft_limit_of(pid, limit)
        return f"{_LIMITS.index(value):012x}" if value is not None and value in _LIMITS else None
    import psutil  # slow to import, and a window's launcher does not need it

    try:
        return psutil.Process(pid).environ().get(VARIABLE)
    except (psutil.Error, OSError):
        return None


def _usable_limit() -> int | None:
    """Return the resource limit that can hold a mark here, or None if there is none."""
    limit = platforms.current.unenforced_limit
    is_usable = limit is not None and resource.getrlimit(limit)[1] == resource.RLIM_INFINITY
    return limit if is_usable else None
