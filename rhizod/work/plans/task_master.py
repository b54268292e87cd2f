"""Reading task-master's `tasks.json`."""

from typing import Any

from pydantic import Field, StrictInt

from rhizoctl.common.priorities import DEFAULT_PRIORITY, LOWEST_PRIORITY
from rhizod.work.plans import graph
from rhizod.work.plans.json_records import Keyword, Record, Text, parsed, sections
from rhizod.work.plans.markers import priority_named
from rhizod.work.plans.plan import (
    MOST_DEPENDENCIES,
    MOST_SPEC_CHARACTERS,
    MOST_TASKS,
    Notes,
    PlannedTask,
    Status,
    check_size,
)
from rhizod.work.plans.titles import id_of, slug_of, title_of

_FINISHED: dict[str, Status] = {
    "done": "completed",
    "completed": "completed",
    "cancelled": "cancelled",
}


class _Item(Record):
    id: Text | StrictInt
    title: Text
    description: Text = ""
    details: Text = ""
    test_strategy: Text = Field("", alias="testStrategy")
    acceptance_criteria: Text | list[Text] = Field("", alias="acceptanceCriteria")
    status: Keyword = "pending"
    priority: Text | StrictInt = ""
    dependencies: list[Text | StrictInt] = []

    def spec(self, heading: str, remark: str = "") -> str:
        criteria = self.acceptance_criteria
        body = sections(
            ("", self.description),
            (f"{heading}# Details", self.details),
            (
                f"{heading}# Acceptance criteria",
                criteria if isinstance(criteria, str) else "\n".join(criteria),
            ),
            (f"{heading}# Test strategy", self.test_strategy),
        )
        return f"{heading} {title_of(self.title)}{remark}\n\n{body}".strip()

    @property
    def finished(self) -> Status | None:
        return _FINISHED.get(self.status)


class _Task(_Item):
    subtasks: list[_Item] = []


class _Tag(Record):
    tasks: list[_Task]


def tags_in(value: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the lists of tasks in `value` by tag, or nothing if it is not task-master's."""
    tags = {tag: each for tag, each in value.items() if isinstance(each, dict) and "tasks" in each}
    return tags or ({"master": value} if "tasks" in value else {})


def tasks_of(tags: dict[str, dict[str, Any]], notes: Notes, *, fine: bool) -> list[PlannedTask]:
    lists = [tag["tasks"] for tag in tags.values() if isinstance(tag["tasks"], list)]
    check_size(sum(map(len, lists)), MOST_TASKS, "tasks")
    main = "master" if "master" in tags else next(iter(tags))
    reader = _Reader(notes, fine)
    for name, value in tags.items():
        tasks = parsed(_Tag, value).tasks
        if tasks and name != main:
            notes.add("Every tag is imported. Ids begin with the tag in: {}.", title_of(name, 40))
        reader.read(tasks, "" if name == main else f"{slug_of(name)}.")
    return reader.tasks


class _Reader:
    """Collects the tasks of one tag after another."""

    def __init__(self, notes: Notes, fine: bool) -> None:
        self.notes, self.fine = notes, fine
        self.tasks: list[PlannedTask] = []
        self._characters = self._dependencies = 0
        self._meaning: dict[str, list[str]] = {}
        """For each id of the present tag, the ids of the planned tasks that stand for it."""

    def read(self, tasks: list[_Task], prefix: str) -> None:
        self._meaning, lines = {}, dict[str, int]()
        for task in tasks:
            own, subtasks = id_of(task.id), [_subtask_id(task, each.id) for each in task.subtasks]
            for name, item in zip([own, *subtasks], [task, *task.subtasks], strict=True):
                if name in lines and (self.fine or item is task):
                    raise graph.repeated_id(name, lines[name], item.line)
                lines[name] = item.line
                self._meaning[name] = [prefix + (name if self._is_split(task) else own)]
            if self._is_split(task):
                self._meaning[own] = [prefix + name for name in subtasks]
        for task in tasks:
            needs = self._needs(task, None)
            if self._is_split(task):
                around = task.spec("##", " (the task that this is part of)")
                for each in task.subtasks:
                    name, spec = (
                        prefix + _subtask_id(task, each.id),
                        f"{each.spec('#')}\n\n{around}",
                    )
                    self._add(name, each, task, spec, [*needs, *self._needs(each, task)])
            else:
                name = prefix + id_of(task.id)
                inner = [other for each in task.subtasks for other in self._needs(each, task)]
                needs += [other for other in inner if other != name]
                parts = [
                    each.spec("##", f" (subtask {each.id}, {each.status})")
                    for each in task.subtasks
                ]
                self._add(name, task, task, "\n\n".join([task.spec("#"), *parts]), needs)

    def _is_split(self, task: _Task) -> bool:
        """Whether its subtasks take its place. They cannot if they are finished and it is not."""
        is_left = not task.finished and all(each.finished for each in task.subtasks)
        return self.fine and bool(task.subtasks) and not is_left

    def _needs(self, item: _Item, parent: _Task | None) -> list[str]:
        needs = []
        for other in item.dependencies:
            names = [_subtask_id(parent, other)] if parent else []  # a sibling comes first
            name = next((each for each in [*names, id_of(other)] if each in self._meaning), None)
            if name is None:
                raise graph.unknown_dependency(str(other), item.line, self._meaning)
            needs += self._meaning[name]
            check_size(len(needs), MOST_DEPENDENCIES, "dependencies")
        return needs

    def _add(self, name: str, item: _Item, whole: _Task, spec: str, needs: list[str]) -> None:
        self._characters += len(spec)
        self._dependencies += len(needs)
        check_size(self._characters, MOST_SPEC_CHARACTERS, "characters in its tasks' specs")
        check_size(self._dependencies, MOST_DEPENDENCIES, "dependencies")
        status = item.finished or whole.finished or "open"
        priority = priority_named(str(item.priority or whole.priority or DEFAULT_PRIORITY))
        if priority is None:
            self.notes.add("An unknown priority counts as 2: {}.", name)
        if status == "open" and "deferred" in {item.status, whole.status}:
            self.notes.add("Deferred tasks are open, with the lowest priority: {}.", name)
            priority = LOWEST_PRIORITY
        elif status == "open" and item.status != "pending":
            self.notes.add("Tasks that are neither pending nor done count as open: {}.", name)
        task = PlannedTask(
            id=name,
            title=title_of(item.title) or name,
            spec=spec,
            depends_on=tuple(dict.fromkeys(needs)),
            priority=DEFAULT_PRIORITY if priority is None else priority,
            status=status,
            line=item.line,
        )
        self.tasks.append(task)


def _subtask_id(task: _Task, own: str | int) -> str:
    """Return a subtask's id in full, as `3.1`, which the file may give as just `1`."""
    name = id_of(own)
    return name if "." in name else f"{id_of(task.id)}.{name}"
