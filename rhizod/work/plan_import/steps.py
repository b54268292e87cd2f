"""What an import does to one task. There is no I/O here."""

from typing import Literal

from rhizod.base.rpc.registry import Model
from rhizod.work.tasks import events
from rhizod.work.tasks.records import PlanItem, StoredTask

TEXT = {"title", "spec"}


class Importer(Model):
    """Who imports a plan."""

    name: str
    is_session: bool
    person_on: str | None
    """Id of the daemon, if the importer is its person."""
    daemon: str


class ImportStep(Model):
    """What a plan now says of one task."""

    id: str
    origin: PlanItem
    status: Literal["open", "completed", "cancelled"]
    spec: str = ""
    depends_on: tuple[str, ...] = ()
    priority: int = 0
    issue: str = ""

    def changed_parts(self, task: StoredTask) -> set[str]:
        """The parts that differ from what the plan said when the task last followed it."""
        assert task.origin
        return {part for part, _ in self.origin.digests.items() - task.origin.digests.items()}


def may_follow_plan(task: StoredTask) -> bool:
    """Whether an import may still change what a task asks for."""
    return not task.has_begun and (task.is_open or task.was_done_before)


def events_for(
    step: ImportStep, task: StoredTask, by: Importer, round_number: int
) -> list[events.Event]:
    """The events that bring a task up to date with its plan. The task may be new.

    Only what has changed in the plan is changed in the task, so edits by hand stay.
    """
    origin, person_on = step.origin, None if step.issue else by.person_on
    if task.phase == "new":
        created = events.Created(
            by=by.name,
            title=origin.title,
            depends_on=step.depends_on,
            round=round_number,
            by_session=by.is_session,
            person_on=person_on,
            priority=step.priority,
            origin=origin,
            issue=step.issue,
        )
        return [created, events.Imported(by.name, origin, step.status)]
    if not (task.origin and task.origin.plan == origin.plan):
        return []
    changed, is_edited = step.changed_parts(task), task.origin.was_edited_by_hand
    if not (may_follow_plan(task) and (task.is_open or "status" in changed)):
        # It stays as it is, but must be recognised after the item's next change too.
        digests = task.origin.digests | {"body": origin.digests["body"]}
        seen = {"id": origin.id, "title": origin.title, "digests": digests}
        return [events.Imported(by.name, task.origin.model_copy(update=seen), "open")]
    news: list[events.Event] = []
    if not task.is_open:
        news.append(events.Reopened(by.name, round=round_number, daemon=by.daemon))
    if is_edited:
        changed -= TEXT
        digests = origin.digests | {part: task.origin.digests[part] for part in TEXT}
        origin = origin.model_copy(update={"digests": digests, "was_edited_by_hand": True})
    values = {"title": origin.title, "depends_on": step.depends_on, "priority": step.priority}
    fields = {part: value for part, value in values.items() if part in changed}
    if fields or "spec" in changed:
        news.append(events.Edited(by.name, fields, "spec" in changed, person_on=person_on))
    # A task that somebody has reopened is not closed again by a tick that was there all along.
    return [*news, events.Imported(by.name, origin, step.status if "status" in changed else "open")]


def writes_spec(news: list[events.Event]) -> bool:
    return any(
        isinstance(each, events.Created) or (isinstance(each, events.Edited) and each.changes_spec)
        for each in news
    )
