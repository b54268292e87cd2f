"""Reading a Markdown plan: a checklist, or a file of spec-kit, Kiro, OpenSpec or Superpowers."""

import re

from rhizoctl.common.priorities import DEFAULT_PRIORITY
from rhizod.base.rpc.errors import Invalid
from rhizod.work.plans import graph, selection
from rhizod.work.plans.dependencies import DependencyGraph
from rhizod.work.plans.markers import Caption, priority_in
from rhizod.work.plans.outline import Node, Outline
from rhizod.work.plans.plan import Notes, Plan, PlannedTask, Status, listed
from rhizod.work.plans.references import stated_in
from rhizod.work.plans.specs import Specs
from rhizod.work.plans.titles import quoted
from rhizod.work.plans.waves import waves_in

_PRIORITY_LINE = re.compile(r"[\s*_+-]{0,40}(priority)[*_ ]{0,3}:[*_ ]{0,4}(\w{1,8})", re.I)
_NOT_READ = "in code, a comment, a quote or a table"


def plan_of(outline: Outline, notes: Notes, *, fine: bool) -> Plan:
    root = outline.root
    if not root.has_work:
        raise _no_tasks(outline)
    for line in sorted(outline.unread_boxes):
        notes.add(f"Boxes {_NOT_READ} are not tasks: {{}}.", f"line {line}")
    title = _title_section(outline)
    root.caption = Caption(title=title.caption.title if title else _first_box(root).caption.title)
    nodes = selection.tasks_in(root, title, notes, fine=fine)
    if len(nodes) == 1 and nodes[0].kind != "box" and nodes[0].caption.is_aspect:
        nodes = [title or root]  # the boxes are the criteria of what the document describes
    selection.give_ids(root, nodes)
    statuses = {node: _status(node, notes) for node in nodes}
    ordering = DependencyGraph(statuses, stated_in(root, notes), notes)
    specs, priorities = Specs(outline), _priorities(root)
    tasks = [
        PlannedTask(
            id=node.id,
            title=node.caption.title or node.id,
            spec=specs.of(node),
            depends_on=tuple(other.id for other in needs),
            priority=priorities[node],
            status=statuses[node],
            line=node.line,
        )
        for node, needs in ordering.dependencies(root, waves_in(outline)).items()
    ]
    _note_left_out(root, statuses, notes)
    name = title.caption.title if title else ""
    return Plan(format="markdown", title=name, tasks=graph.checked(tasks), notes=notes.sentences())


def _no_tasks(outline: Outline) -> Invalid:
    hint = "Write each task as '- [ ] What to do', or under a heading such as '## Task 1: Title'."
    message = "The text has no tasks."
    if outline.unread_boxes:
        lines = listed(f"line {line}" for line in sorted(outline.unread_boxes))
        message += f" Boxes {_NOT_READ} do not count: {lines}."
    return Invalid("bad_plan", message, hint)


def _title_section(outline: Outline) -> Node | None:
    """Return the section whose heading is the title of the document, if there is one."""
    first, *others = outline.root.children
    if first.kind != "heading" or first.status or any(each.has_work for each in others):
        return None
    return None if first.word and outline.lines[first.start].startswith("##") else first


def _first_box(root: Node) -> Node:
    return next(node for node in root.walk() if node.status)


def _status(task: Node, notes: Notes) -> Status:
    """A task is open while any box in it is. An optional box under a ticked one does not count."""
    if task.status == "cancelled" or (task.kind != "box" and task.caption.is_struck_out):
        notes.add("What is struck out counts as cancelled: {}.", task.id)
        return "cancelled"
    boxes = [node for node in task.walk() if node.status]
    for box in boxes:
        above = {each.status for each in box.lineage()} if box.status == "open" else {"cancelled"}
        if "cancelled" not in above and not (box.is_optional and "completed" in above):
            if task.status == "completed":
                notes.add("Ticked boxes with open ones in them count as not done: {}.", task.id)
            return "open"
    return "completed" if any(box.status == "completed" for box in boxes) else "cancelled"


def _priorities(root: Node) -> dict[Node, int]:
    """Return each node's priority: its own, or else that of the section around it."""
    result: dict[Node, int] = {}
    for node in root.walk():
        fields = (found for _, text in node.prose if (found := _PRIORITY_LINE.match(text)))
        stated = [node.caption.priority, *(priority_in(f"{f[1]}: {f[2]}") for f in fields)]
        inherited = result[node.parent] if node.parent else DEFAULT_PRIORITY
        result[node] = next((each for each in stated if each is not None), inherited)
    return result


def _note_left_out(node: Node, tasks: dict[Node, Status], notes: Notes) -> None:
    """Note the text under `node` that is in no task's spec."""
    if node in tasks:
        return
    sentence = "Text without boxes is in no task: {}."
    if not node.has_work:
        notes.add(sentence, quoted(node.caption.title))
        return
    if not any(task.kind == "box" for task in node.walk() if task in tasks):
        for line, text in node.prose:
            is_heading = line == node.line and node.parent
            if not is_heading and any(map(str.isalnum, text)):
                notes.add(sentence, f"line {line}")
                break
    for child in node.children:
        _note_left_out(child, tasks, notes)
