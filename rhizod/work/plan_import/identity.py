"""Recognising a plan that was imported before, and the tasks that were made from its items.

People renumber, retitle, reorder and move their plans, so neither an id nor a path is enough.
There is no I/O here.
"""

import hashlib
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from difflib import SequenceMatcher

from rhizod.base.rpc.registry import Model
from rhizod.work.plan_import.steps import may_follow_plan
from rhizod.work.plans.plan import Plan, PlannedTask
from rhizod.work.tasks.records import PlanItem, StoredTask

TRACKERS = ("beads", "issues")
"""The formats whose ids never change, and of which a file may hold any selection."""
MOST_COMPARISONS = 10_000
_TICK = re.compile(r"\[[xX]\]")


class StoredPlan(Model):
    """What is known of an imported plan, apart from its text and its tasks."""

    id: str
    format: str
    source: str
    """Its file. Empty if it came from stdin."""
    title: str
    prefix: str
    is_fine: bool
    text_digest: str

    def task_id(self, item_id: str) -> str:
        return f"{self.prefix}{item_id}"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


def body_digest(item: PlannedTask) -> str:
    """A digest of an item's text that stays the same when it is retitled, or a box is ticked."""
    body = item.spec.partition("\n")[2].strip() or item.spec
    return digest(_TICK.sub("[ ]", body))


def earlier_plan(
    new: StoredPlan, plan: Plan, known: Sequence[StoredPlan], tasks: Mapping[str, StoredTask]
) -> StoredPlan | None:
    """The plan among `known` of which `new` is another version, if any."""
    alike = {e.id: e for e in known if (e.format, e.prefix) == (new.format, new.prefix)}
    for old in alike.values():
        is_same_file = new.source and (old.source, old.title) == (new.source, new.title)
        if is_same_file or old.text_digest == new.text_digest or new.format in TRACKERS:
            return old
    items: dict[str, list[PlanItem]] = defaultdict(list)
    for task in tasks.values():
        if task.origin and task.origin.plan in alike and task.phase != "cancelled":
            items[task.origin.plan].append(task.origin)
    versions = (alike[key] for key in items if _is_version(new, plan, alike[key], items[key]))
    return next(versions, None)


def _is_version(new: StoredPlan, plan: Plan, old: StoredPlan, items: Sequence[PlanItem]) -> bool:
    """Whether a plan is an earlier one that was moved, retitled or piped in."""
    contents = {(item.title, body_digest(item)) for item in plan.tasks}
    same = sum((each.title, _body(each)) in contents for each in items)
    fewer, more = sorted([len(items), len(plan.tasks)])
    if 2 * same > more:
        return True
    # Templates give many plans one outline, so that counts only where there is no file's name.
    if (old.source and new.source) or old.title != new.title:
        return False
    if not new.source and 2 * same >= fewer:  # a pipe may carry only a part
        return True
    titles = {item.title for item in plan.tasks}
    has_same_outline = 2 * sum(each.title in titles for each in items) > more
    return has_same_outline and bool(same or new.title or more == 1)


def earlier_tasks(
    stored: StoredPlan, items: Sequence[PlannedTask], tasks: Sequence[StoredTask], is_file: bool
) -> dict[str, StoredTask]:
    """For the id of each item that was imported before, the one of `tasks` that was made of it."""
    pairs = _Pairs(items, tasks)
    if stored.format in TRACKERS:
        pairs.join(lambda item: (item.id, item.issue), lambda old, task: (old.id, task.issue))
        pairs.join(lambda item: item.id, lambda old, _: old.id, _lacks_url)
        return pairs.found
    pairs.join(lambda e: (e.title, body_digest(e)), lambda old, _: (old.title, _body(old)))
    pairs.join(lambda item: (item.id, item.title), lambda old, _: (old.id, old.title))
    pairs.join(lambda item: item.title, lambda old, _: old.title)
    if not stored.is_fine:  # where all the boxes of a section have its prose as their body
        pairs.join(body_digest, lambda old, _: _body(old))
    if is_file or 2 * len(pairs.found) >= max(len(items), len(tasks)):
        pairs.join(lambda item: item.id, lambda old, _: old.id, _may_be_rewritten)
    pairs.join_similar_titles()
    return pairs.found


def _body(old: PlanItem) -> str:
    return old.digests.get("body", "")


def _lacks_url(item: PlannedTask, task: StoredTask) -> bool:
    return item.issue.startswith("#") or task.issue.startswith("#")


def _risks_being_skipped(item: PlannedTask, task: StoredTask) -> bool:
    """Whether the item would go undone if it were wrongly taken for the task."""
    return item.status == "open" and not (may_follow_plan(task) and task.phase != "completed")


def _may_be_rewritten(item: PlannedTask, task: StoredTask) -> bool:
    return not _risks_being_skipped(item, task) or _similarity(item, task) >= 0.6


def _similarity(item: PlannedTask, task: StoredTask) -> float:
    assert task.origin
    return SequenceMatcher(None, item.title.lower(), task.origin.title.lower()).ratio()


class _Pairs:
    """Pairs items with tasks, by one likeness after another."""

    def __init__(self, items: Sequence[PlannedTask], tasks: Sequence[StoredTask]) -> None:
        self.found: dict[str, StoredTask] = {}
        self._items = {item.id: item for item in items}
        self._tasks = {task.id: task for task in tasks}

    def join(
        self,
        key_of_item: Callable[[PlannedTask], Hashable],
        key_of_task: Callable[[PlanItem, StoredTask], Hashable],
        is_allowed: Callable[[PlannedTask, StoredTask], bool] = lambda item, task: True,
    ) -> None:
        """Pair what is left by equal keys, in order."""
        by_key: dict[Hashable, deque[StoredTask]] = defaultdict(deque)
        for task in self._tasks.values():
            assert task.origin
            by_key[key_of_task(task.origin, task)].append(task)
        for item in list(self._items.values()) if by_key else ():
            if (tasks := by_key.get(key_of_item(item))) and is_allowed(item, tasks[0]):
                self._pair(item, tasks.popleft())

    def join_similar_titles(self) -> None:
        if len(self._items) * len(self._tasks) > MOST_COMPARISONS:
            return
        scored = [
            (score, item.id, task.id)
            for item in self._items.values()
            for task in self._tasks.values()
            if (score := _similarity(item, task))
            >= (0.9 if _risks_being_skipped(item, task) else 0.7)
        ]
        for _, item_id, task_id in sorted(scored, reverse=True):
            if item_id in self._items and task_id in self._tasks:
                self._pair(self._items[item_id], self._tasks[task_id])

    def _pair(self, item: PlannedTask, task: StoredTask) -> None:
        self.found[item.id] = task
        del self._items[item.id], self._tasks[task.id]
