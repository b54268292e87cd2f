"""The length of the longest chain of open tasks that waits behind each task."""

from collections import Counter, defaultdict
from collections.abc import Iterator

LONGEST_COUNTED = 100
"""Longer chains count as this long, so that a task added to one changes only so many others."""


class ChainLengths:
    """Keeps the lengths up to date as dependencies come and go. A task that none needs has 0."""

    def __init__(self) -> None:
        self._lengths: dict[str, int] = {}
        self._dependencies: dict[str, set[str]] = {}
        self._dependants: dict[str, Counter[int]] = defaultdict(Counter)
        """For each task, how many of its dependants have each length."""
        self._outdated: dict[str, None] = {}

    def __getitem__(self, task_id: str) -> int:
        return self._lengths.get(task_id, 0)

    def link(self, task_id: str, dependencies: set[str]) -> None:
        """Replace what a task depends on. No length changes until `recount`."""
        before, length = self._dependencies.pop(task_id, set()), self[task_id]
        if dependencies:
            self._dependencies[task_id] = dependencies
        for need in before - dependencies:
            self._tally(need, length, -1)
        for need in dependencies - before:
            self._tally(need, length, 1)

    def recount(self) -> Iterator[str]:
        """Bring the lengths up to date, and yield the id of each task whose length changes."""
        while self._outdated:
            # Latest first: dependants are linked after their dependencies, so each is seen once.
            task_id, _ = self._outdated.popitem()
            old, behind = self[task_id], self._dependants.get(task_id, ())
            if (new := min(max(behind, default=-1) + 1, LONGEST_COUNTED)) == old:
                continue
            self._lengths[task_id] = new
            if not new:
                del self._lengths[task_id]
            for need in self._dependencies.get(task_id, ()):
                self._tally(need, new, 1)
                self._tally(need, old, -1)
            yield task_id

    def _tally(self, need: str, length: int, change: int) -> None:
        counts = self._dependants[need]
        counts[length] += change
        if not counts[length]:
            del counts[length]
        if not counts:
            del self._dependants[need]
        self._outdated[need] = None
