"""Comparing a plan with the board, to find the steps of its import. There is no I/O here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import count
from typing import Literal

from rhizod.base.git import listed
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.work.plan_import import identity
from rhizod.work.plan_import.identity import TRACKERS, StoredPlan
from rhizod.work.plan_import.steps import TEXT, ImportStep, may_follow_plan
from rhizod.work.plans.plan import Plan, PlannedTask
from rhizod.work.tasks.plan_pointer import pointer_to_plan
from rhizod.work.tasks.records import PlanItem, StoredTask

Outcome = Literal["created", "updated", "unchanged", "kept", "withdrawn"]
"""`kept` is a task whose item has changed, but too late: it has begun, or was edited by hand."""


@dataclass
class Difference:
    steps: list[ImportStep] = field(default_factory=list)
    """Dependencies come before their dependants."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """By task id, for every step."""
    notes: list[str] = field(default_factory=list)

    def add(self, step: ImportStep, outcome: Outcome) -> None:
        self.steps.append(step)
        self.outcomes[step.id] = outcome


@dataclass(frozen=True)
class Comparison:
    plan: Plan
    stored: StoredPlan
    """As it will be stored."""
    before: StoredPlan | None
    board: Mapping[str, StoredTask]
    removed: Sequence[StoredTask]
    """The plan's tasks that were closed so long ago that they have left the board."""
    is_whole_file: bool = False
    """It was not piped in, so whatever it lacks was taken out of it."""

    def difference(self) -> Difference:
        """Raises if the plan cannot go on this board."""
        own = [e for e in self.board.values() if e.origin and e.origin.plan == self.stored.id]
        own.sort(key=lambda task: task.created_at)
        self._require_same_granularity(own)
        closed = [task for task in self.removed if task.id not in self.board]
        earlier = identity.earlier_tasks(
            self.stored, self.plan.tasks, [*closed, *own], self.is_whole_file
        )
        ids = dict(self._task_ids(earlier, {task.id for task in (*closed, *own)}))
        # Nothing waits for what its plan has cancelled, or for what is no longer on the board.
        cancelled = {item.id for item in self.plan.tasks if item.status == "cancelled"}
        void = cancelled | {
            item_id for item_id, task in earlier.items() if task.id not in self.board
        }

        found, own_ids = Difference(), {task.id for task in own}
        unlisted = {e.origin.id: e.id for e in own if e.origin and e.phase != "cancelled"}
        for item in self.plan.tasks:
            needs = tuple(ids[each] for each in item.depends_on if each not in void)
            needs += tuple(unlisted[each] for each in item.depends_on_unlisted if each in unlisted)
            step, task = self._step(item, ids[item.id], needs), earlier.get(item.id)
            if task:  # what it waits for outside the plan was added by hand
                step.depends_on += tuple(e for e in task.depends_on if e not in own_ids)
            found.add(step, _outcome(step, task))
        self._withdraw([task for task in own if task.id not in found.outcomes], found)
        self._require_no_cycle(found)
        open_items = (item for item in self.plan.tasks if item.status == "open")
        if freed := [ids[e.id] for e in open_items if not cancelled.isdisjoint(e.depends_on)]:
            found.notes.append(
                f"Their dependencies that are cancelled are left out: {listed(freed)}."
            )
        if kept := [task_id for task_id, outcome in found.outcomes.items() if outcome == "kept"]:
            found.notes.append(
                f"Left as they are, since they have begun, are closed or were edited by hand: "
                f"{listed(kept)}. Change one with `rhizoctl task edit` or `task reopen --note`."
            )
        return found

    def _require_same_issue(self, item: PlannedTask, task: StoredTask) -> None:
        """Without a URL, only their text tells two repositories' issues of one number apart."""
        assert task.origin
        is_same_text = item.title == task.origin.title or (
            identity.body_digest(item) == task.origin.digests["body"]
        )
        is_same_file = self.is_whole_file and task.origin.source == self.stored.source
        if item.issue.startswith("#") and not (is_same_text or is_same_file):
            message = (
                f"Line {item.line}: task '{task.id}' has another title and text than this issue."
            )
            hint = "If it is of another repository, give --prefix NAME. If not, list it with `url`."
            raise Refused("task_exists", message, hint)

    def _require_same_granularity(self, own: Sequence[StoredTask]) -> None:
        if self._changes_granularity and (begun := [task.id for task in own if task.has_begun]):
            how = "without" if self.stored.is_fine else "with"
            message = f"This plan was imported {how} --fine, and work has begun on {listed(begun)}."
            raise Refused("plan_in_use", message, f"Import it {how} --fine again.")

    @property
    def _changes_granularity(self) -> bool:
        is_other = self.before and self.before.is_fine != self.stored.is_fine
        return bool(is_other) and self.stored.format not in TRACKERS

    def _task_ids(
        self, earlier: Mapping[str, StoredTask], own_ids: set[str]
    ) -> Iterator[tuple[str, str]]:
        """Yield each item's id with that of its task. A task keeps its id when items move."""
        taken = own_ids | {self.stored.task_id(item.id) for item in self.plan.tasks}
        for item in self.plan.tasks:
            task_id = self.stored.task_id(item.id)
            if item.id in earlier:
                self._require_same_issue(item, earlier[item.id])
                task_id = earlier[item.id].id
            elif task_id in own_ids:
                others = (f"{task_id}-{number}" for number in count(2))
                task_id = next(e for e in others if e not in taken and e not in self.board)
                taken.add(task_id)
            elif other := self.board.get(task_id):
                whose = (
                    f"from {other.origin.source or 'another plan'}" if other.origin else "already"
                )
                raise Refused(
                    "task_exists",
                    f"Line {item.line}: the board has a task '{task_id}' {whose}.",
                    "Give this plan's tasks other ids with --prefix NAME. Nothing was imported.",
                )
            yield item.id, task_id

    def _step(self, item: PlannedTask, task_id: str, needs: tuple[str, ...]) -> ImportStep:
        spec = f"{item.spec}{self._pointer_to_plan(task_id)}"
        parts = {"title": item.title, "spec": spec, "depends_on": needs, "priority": item.priority}
        digests = {part: identity.digest(value) for part, value in parts.items()}
        digests |= {"body": identity.body_digest(item), "status": item.status}
        origin = PlanItem(
            plan=self.stored.id,
            source=self.stored.source,
            id=item.id,
            title=item.title,
            digests=digests,
        )
        return ImportStep(
            id=task_id,
            origin=origin,
            status=item.status,
            spec=spec,
            depends_on=needs,
            priority=item.priority,
            issue=item.issue,
        )

    def _pointer_to_plan(self, task_id: str) -> str:
        is_from_issue = self.stored.format == "issues"
        return "" if is_from_issue else pointer_to_plan(task_id, self.stored.source)

    def _withdraw(self, missing: Sequence[StoredTask], found: Difference) -> None:
        """Cancel the tasks whose items are gone, if the plan is sure to be whole."""
        is_file = self.is_whole_file and self.stored.format not in TRACKERS
        left = []
        for task in (task for task in missing if task.is_open):
            assert task.origin
            is_untouched = not (task.has_begun or task.origin.was_edited_by_hand)
            was_reopened = task.origin.digests["status"] != "open"
            if is_untouched and not was_reopened and (is_file or self._changes_granularity):
                digests = task.origin.digests | {"status": "cancelled"}
                origin = task.origin.model_copy(update={"digests": digests})
                found.add(ImportStep(id=task.id, origin=origin, status="cancelled"), "withdrawn")
            else:
                left.append(task.id)
        if left:
            found.notes.append(
                f"Imported earlier and still open, but not in this plan now: {listed(left)}. "
                "`rhizoctl task cancel ID` closes one."
            )

    def _require_no_cycle(self, found: Difference) -> None:
        """The plan has no cycle, but dependencies that were added by hand may close one."""
        updated = {key for key, outcome in found.outcomes.items() if outcome != "unchanged"}
        if not self.before or not updated:
            return
        graph = {task.id: task.depends_on for task in self.board.values() if task.is_open}
        for step in (step for step in found.steps if step.id in updated):
            task = self.board.get(step.id)
            if not task or (may_follow_plan(task) and "depends_on" in step.changed_parts(task)):
                graph[step.id] = step.depends_on
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            message = (
                f"With the board's tasks, this plan makes a cycle: {listed(error.args[1][1:])}."
            )
            hint = "Remove one of those dependencies, with `rhizoctl task edit ID --depends-on`."
            raise Invalid("bad_graph", message, hint) from None


def _outcome(step: ImportStep, task: StoredTask | None) -> Outcome:
    if not task:
        return "created"
    assert task.origin
    changed, is_wanted = step.changed_parts(task), step.status == "open"
    if not may_follow_plan(task) and not task.is_open:
        return "kept" if is_wanted and changed & {"title", "body"} else "unchanged"
    if not may_follow_plan(task):
        return "kept" if changed - {"spec"} else "unchanged"
    if task.origin.was_edited_by_hand and changed & TEXT and is_wanted:
        return "kept"
    return "updated" if "status" in changed or (changed and task.is_open) else "unchanged"
