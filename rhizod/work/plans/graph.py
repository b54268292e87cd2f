"""Checking a plan's dependencies, and sorting by them."""

import heapq
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Protocol, TypeVar

from rhizod.base.rpc.errors import Invalid, did_you_mean
from rhizod.work.plans.plan import MOST_DEPENDENCIES, MOST_TASKS, PlannedTask, check_size
from rhizod.work.plans.titles import quoted

LONGEST_CYCLE_SHOWN = 8


class PlanElement(Hashable, Protocol):
    """Something that a message can name, and point to in the plan."""

    @property
    def id(self) -> str: ...

    @property
    def line(self) -> int: ...


T = TypeVar("T", bound=PlanElement)


def checked(tasks: Sequence[PlannedTask]) -> list[PlannedTask]:
    """Return `tasks` with each after its dependencies, or raise if they are not a valid graph."""
    check_size(len(tasks), MOST_TASKS, "tasks")
    check_size(sum(len(task.depends_on) for task in tasks), MOST_DEPENDENCIES, "dependencies")
    known: dict[str, int] = {}
    for index, task in enumerate(tasks):
        if known.setdefault(task.id, index) != index:
            raise repeated_id(task.id, tasks[known[task.id]].line, task.line)
    for task in tasks:
        for name in task.depends_on:
            if name not in known:
                raise unknown_dependency(name, task.line, known)
    needs = [[known[name] for name in task.depends_on] for task in tasks]
    return _sorted(tasks, needs, "Remove one of these dependencies.")


def in_order(
    needs: Mapping[T, Iterable[T]], hint: str = "Remove one of these dependencies."
) -> list[T]:
    """Return the keys of `needs`, each moved to after those keys that it needs.

    Raises `Invalid` with `hint` if there is a cycle.
    """
    place = {item: index for index, item in enumerate(needs)}
    edges = [[place[other] for other in needs[item] if other in place] for item in needs]
    return _sorted(list(needs), edges, hint)


def _sorted(items: Sequence[T], needs: list[list[int]], hint: str) -> list[T]:
    missing = [len(each) for each in needs]
    dependants: list[list[int]] = [[] for _ in items]
    for index, each in enumerate(needs):
        for other in each:
            dependants[other].append(index)
    ready = [index for index, count in enumerate(missing) if not count]
    result = []
    while ready:
        index = heapq.heappop(ready)
        result.append(items[index])
        for other in dependants[index]:
            missing[other] -= 1
            if not missing[other]:
                heapq.heappush(ready, other)
    if len(result) == len(items):
        return result
    # Each item that is left needs another that is left, so following them must come round.
    index = next(index for index, count in enumerate(missing) if count)
    path: dict[int, int] = {}
    while index not in path:
        path[index] = len(path)
        index = next(other for other in needs[index] if missing[other])
    cycle = [items[each] for each in list(path)[path[index] :]]
    steps = [f"{item.id} (line {item.line})" for item in cycle[:LONGEST_CYCLE_SHOWN]]
    if len(cycle) > len(steps):
        steps.append(f"{len(cycle) - len(steps):,} more")
    shown = " -> ".join([*steps, cycle[0].id])
    raise Invalid("bad_graph", f"Line {cycle[0].line}: dependencies form a cycle: {shown}.", hint)


def repeated_id(name: str, first_line: int, line: int) -> Invalid:
    message = f"Line {line}: the id {quoted(name)} is already used on line {first_line}."
    return Invalid("bad_plan", message, "Give one of them another id.")


def unknown_dependency(name: str, line: int, known: Iterable[str]) -> Invalid:
    message = f"Line {line}: the dependency {quoted(name)} is not in the plan."
    hint = f"{did_you_mean(name.lower(), known)}Name a task of this plan, or remove the dependency."
    return Invalid("bad_graph", message, hint)
