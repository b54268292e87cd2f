"""Reading a plan in any of the formats, which is told from its content."""

import re

from rhizod.base.rpc.errors import Invalid
from rhizod.work.plans import beads, graph, task_master, wrappers
from rhizod.work.plans.json_records import LINE, values_in
from rhizod.work.plans.plan import MOST_TASKS, Format, Notes, Plan, check_size

_FORMATS = (
    "Give a Markdown checklist, task-master's JSON, beads' JSON lines or gh's list of issues."
)
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]{0,32}m")
"""As in a plan that was captured from a terminal."""
_OF_ISSUES = {"number", "url", "body", "state", "author", "createdAt"}


def read_plan(text: str, *, fine: bool = False) -> Plan:
    """Return the plan that `text` holds, or raise `Invalid` with the line that is wrong.

    With `fine`, each outermost box or subtask is a task. It can take seconds, so use a thread.
    """
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = _COLOUR_CODE.sub("", text)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        message = f"Line {line} has a NUL character, so this is not a text in UTF-8."
        raise Invalid("bad_plan", message, "Save the plan as UTF-8.")
    return _read(text.encode(errors="replace").decode(), Notes(), fine, may_be_fenced=True)


def _read(text: str, notes: Notes, fine: bool, *, may_be_fenced: bool) -> Plan:
    if wrappers.is_json(text):
        return _from_json(text, notes, fine)
    from rhizod.work.plans import _blocks, _markdown

    found = Notes(notes)
    lines = wrappers.without_front_matter(text.split("\n"), found)
    outline = _blocks.outline_of(lines, found, fine=fine)
    if may_be_fenced and (inner := wrappers.fenced_plan(outline, notes)):
        return _read("\n".join(inner), notes, fine, may_be_fenced=False)
    return _markdown.plan_of(outline, found, fine=fine)


def _from_json(text: str, notes: Notes, fine: bool) -> Plan:
    values = values_in(text)
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    check_size(len(items), MOST_TASKS, "tasks")
    if not items:
        raise Invalid("bad_plan", "The list is empty, so there are no tasks.", _FORMATS)
    records = [item for item in items if isinstance(item, dict)]
    line = records[0][LINE] if records else 1
    if len(records) < len(items):
        message = f"Line {line}: the JSON from here on has an item that is not an object."
        raise Invalid("bad_plan", message, _FORMATS)
    keys = {key for record in records for key in record}
    is_array = isinstance(values[0], list)
    name: Format
    if len(items) == 1 and not is_array and (tags := task_master.tags_in(items[0])):
        name, tasks = "task-master", task_master.tasks_of(tags, notes, fine=fine)
    elif is_array and keys & {"details", "testStrategy", "subtasks"}:
        tags = {"master": {"tasks": items, LINE: line}}
        name, tasks = "task-master", task_master.tasks_of(tags, notes, fine=fine)
    elif "issue_type" not in keys and (keys & _OF_ISSUES or ("title" in keys and "id" not in keys)):
        from rhizod.work.plans import _issues

        name, tasks = "issues", _issues.tasks_of(items, notes)
    elif {"id", "title"} <= keys:
        name, tasks = "beads", beads.tasks_of(items, notes, is_whole=not is_array)
    else:
        raise Invalid("bad_plan", f"Line {line}: this JSON is not a plan.", _FORMATS)
    if not tasks:
        raise Invalid(
            "bad_plan", " ".join(["The plan has no tasks.", *notes.sentences()]), _FORMATS
        )
    return Plan(format=name, title="", tasks=graph.checked(tasks), notes=notes.sentences())
