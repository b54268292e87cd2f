"""Choosing which sections or boxes of a Markdown plan become tasks, and giving them ids."""

from collections import Counter
from collections.abc import Iterator
from itertools import count

from rhizod.work.plans import graph
from rhizod.work.plans.outline import Node
from rhizod.work.plans.plan import MOST_TASKS, Notes, check_size
from rhizod.work.plans.titles import slug_of

_OF_ONE_TASK = {"task", "t", "us", "story", "user-story"}


def tasks_in(root: Node, title: Node | None, notes: Notes, *, fine: bool) -> list[Node]:
    """Return the nodes that become tasks, in the order of the text."""
    if fine:
        return _outermost(root)
    tasks = _sections(root, title)
    numbered = [task for task in tasks if _is_numbered_list(task)]
    if len(numbered) == 1 and not numbered[0].word:
        at = tasks.index(numbered[0])
        tasks[at : at + 1] = _outermost(numbered[0])
    elif len(tasks) == 1 and (boxes := len(_outermost(tasks[0]))) > 1:
        notes.add(f"The plan's {boxes:,} boxes make one task. With --fine, each is a task.")
    return tasks


def _outermost(node: Node) -> list[Node]:
    if node.kind == "box" or not node.parts:
        return [node]
    return [task for part in node.parts for task in _outermost(part)]


def _sections(node: Node, title: Node | None) -> list[Node]:
    parts = node.parts
    sections = [part for part in parts if part.kind in {"heading", "bold"}]
    if not sections or not (node.parent is None or node is title or _holds_tasks(node, sections)):
        return [node]
    if loose := parts[: parts.index(sections[0])]:
        # The boxes above its first section get a section of their own.
        own = Node("heading", node.start, sections[0].start, node.caption, has_work=True)
        own.parent, own.prose, node.prose = node, node.prose, []
        node.children = [own, *(each for each in node.children if each.start >= own.end)]
        for box in loose:
            own.adopt(box)
    return [task for part in node.parts for task in _sections(part, title)]


def _holds_tasks(node: Node, sections: list[Node]) -> bool:
    """Whether the sections in `node` are tasks, and not the parts of one task."""
    if node.status or node.word in _OF_ONE_TASK:
        return any(each.word == "task" for each in sections)
    if node.word and any(each.kind == "box" and each.word == "t" for each in node.walk()):
        return False  # a phase of spec-kit
    inner = [each for section in sections for each in section.walk() if each.kind != "box"]
    labels = {each.word for each in inner if each.has_work and not each.caption.is_aspect} - {None}
    if node.word:
        return bool(labels - {"step"})
    if labels or node.caption.is_aspect:
        return not all(each.caption.is_aspect for each in sections)
    return any(each.kind == "heading" and not each.caption.is_aspect for each in sections)


def _is_numbered_list(node: Node) -> bool:
    """Whether most of a section's boxes have whole numbers for ids, as in Kiro's plans."""
    labels = [box.caption.label for box in _outermost(node) if box.kind == "box"]
    numbers = [label.number for label in labels if label and not label.word]
    numbered = sum(each.removesuffix(".0").isdigit() for each in numbers)
    return 2 * numbered > len(labels)


def give_ids(root: Node, tasks: list[Node]) -> None:
    """Set the id of each task, and of each other node that has a label."""
    check_size(len(tasks), MOST_TASKS, "tasks")
    _check_labels(root)
    for node in root.walk():
        if node.caption.label and node.has_work:
            node.id = node.caption.label.id
    repeats = Counter(task.id for task in tasks)
    for task in tasks:
        label = task.caption.label
        if label is None or (repeats[task.id] > 1 and not label.is_certain):
            task.id = slug_of(task.caption.title)
        elif repeats[task.id] > 1 or label.word == "step":
            task.id = _prefix(task) + label.id
    taken = {task.id for task in tasks}
    suffixes: dict[str, Iterator[int]] = {}
    for task in sorted(tasks, key=lambda task: task.caption.label is None):
        name = task.id
        if name in suffixes:
            task.id = next(each for n in suffixes[name] if (each := f"{name}-{n}") not in taken)
        else:
            suffixes[name] = count(2)


def _prefix(task: Node) -> str:
    """Return the id of the section in which a task's number counts, with a dot."""
    for section in list(task.lineage())[1:]:
        if section.caption.label:
            return f"{section.caption.label.id}."
        if section.parent and section.parent.parent and not section.caption.is_aspect:
            return f"{slug_of(section.caption.title)}."
    return ""


def _check_labels(root: Node) -> None:
    """Refuse an id that is used twice. Numbers may start again in each section, and codes not."""
    seen: dict[tuple[Node | None, str, str], Node] = {}
    for node in root.walk():
        label = node.caption.label
        if label and label.is_certain and node.has_work:
            scope = None if label.word == "t" else node.parent
            first = seen.setdefault((scope, node.kind, label.id), node)
            if first.start != node.start:
                raise graph.repeated_id(label.id, first.line, node.line)
