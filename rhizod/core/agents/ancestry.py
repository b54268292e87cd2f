"""A process's ancestors. They identify a caller better than variables, which are inherited."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath

import psutil

from rhizod.core.agents.process import Process

HARNESS_PROGRAMS: dict[str, str] = {}
"""Harness names by program name. Each adapter registers its own."""
_INTERPRETERS = ("node", "bun", "python")


def lineage(pid: int) -> list[Process]:
    """Return a process and its ancestors, nearest first. Empty if the process has ended."""
    return list(iter_lineage(pid))


def iter_lineage(pid: int) -> Iterator[Process]:
    """Yield a process and its ancestors, nearest first, for a search that may stop early."""
    with suppress(psutil.Error):
        while pid > 0 and (process := Process.find(pid)):
            yield process
            pid = psutil.Process(pid).ppid()


def harness_running_as(process: Process) -> str | None:
    """Return the name of the harness that a process runs, judged by its command line."""
    names = []
    with suppress(psutil.Error):
        found = psutil.Process(process.pid)
        names.append(found.name())
        words = [PurePath(word).stem for word in found.cmdline() if not word.startswith("-")]
        names += words[:2] if words and words[0].startswith(_INTERPRETERS) else words[:1]
    return next(filter(None, (HARNESS_PROGRAMS.get(name.lower()) for name in names)), None)
