"""Which of a Markdown plan's tasks wait for which.

Each section or box waits for the one before it, and the first for whatever its section waits for.
Neighbours that are marked `[P]`, or are different user stories, wait for the same things.
"""

from collections.abc import Hashable, Iterable, Mapping
from itertools import groupby

from rhizod.work.plans import graph
from rhizod.work.plans.outline import Node
from rhizod.work.plans.plan import MOST_DEPENDENCIES, Notes, Status, check_size
from rhizod.work.plans.references import StatedDependencies
from rhizod.work.plans.waves import stages_of

_CYCLE_HINT = (
    "Remove a dependency, or move what is needed above what needs it. A task also waits for those "
    "above it. Without --fine, a section waits for all that its boxes need."
)


class DependencyGraph:
    """The dependencies between `tasks`, which are nodes of one outline."""

    def __init__(
        self, tasks: Mapping[Node, Status], stated: StatedDependencies, notes: Notes
    ) -> None:
        self._tasks, self._notes = tasks, notes
        self._stated: dict[Node, dict[Node, None]] = {}
        self._complete = {self._task_of(node) for node in stated.complete if self._speaks(node)}
        self._implied: dict[Node, list[Node]] = {}
        self._last: dict[Node, list[Node]] = {}
        """For a section of several tasks, the parts that nothing else in it waits for."""
        self._work = 0
        graph.in_order(stated.needs)
        for node, targets in stated.needs.items():
            source = self._task_of(node)
            around = set(source.lineage())
            for target in map(self._task_of, targets):
                if target not in around and source not in target.lineage():
                    self._stated.setdefault(source, {})[target] = None

    def dependencies(self, root: Node, waves: dict[Node, int]) -> dict[Node, list[Node]]:
        """Return what each task waits for. Each task comes after those that it waits for."""
        self._link(root, [])
        if waves:
            self._follow_waves(waves)
        stated = {task: self._expand(self._stated.get(task, ())) for task in self._tasks}
        implied = {task: self._expand(self._implied[task]) for task in self._tasks}
        needs = {task: [*implied[task], *stated[task]] for task in self._tasks}
        # A finished task holds nothing back, so those after it wait for what it waited for.
        unfinished: dict[Node, list[Node]] = {}
        result = {}
        for task in graph.in_order(needs, _CYCLE_HINT):
            inherited = [each for other in implied[task] for each in unfinished.get(other, ())]
            self._spend(len(inherited))
            kept = [other for other in implied[task] if self._tasks[other] != "cancelled"]
            result[task] = list(dict.fromkeys([*kept, *stated[task]]))
            waits_for = list(dict.fromkeys([*inherited, *result[task]]))
            if self._tasks[task] == "open":
                result[task] = waits_for
            else:
                unfinished[task] = [each for each in waits_for if self._tasks[each] == "open"]
            result[task].sort(key=lambda node: node.start)
        return result

    def _task_of(self, node: Node) -> Node:
        """Return the task that `node` is in, or `node` itself if it is a section of tasks."""
        return next((each for each in node.lineage() if each in self._tasks), node)

    def _speaks(self, node: Node) -> bool:
        """Whether what `node` says is said of its whole task. One box of many cannot."""
        task = self._task_of(node)
        return node is task or node.kind != "box"

    def _link(self, node: Node, before: list[Node]) -> None:
        """Make `node` wait for `before`, and each of its parts for those that come earlier."""
        self._spend(len(before))
        if node in self._tasks:
            self._implied[node] = before
            return
        entry = [*before, *self._stated.get(node, ())]
        parts = node.parts
        siblings = set(parts)
        last: dict[Node, None] = {}
        previous: list[Node] = []
        lanes: dict[Hashable, Node] = {}
        for part in self._sorted(parts):
            lane = _lane(part)
            if lane is None or not lanes:
                previous, lanes = list(last), {}
            stated = [other for other in self._stated.get(part, ()) if other in siblings]
            if part in self._complete:
                waits_for = [] if stated else entry
            else:
                waits_for = [lanes[lane]] if lane in lanes else previous or entry
            self._link(part, waits_for)
            for other in (*waits_for, *stated):
                last.pop(other, None)
            last[part] = None
            if lane is not None:
                lanes[lane] = part
        self._last[node] = list(last)

    def _sorted(self, parts: list[Node]) -> list[Node]:
        needs = {part: self._stated.get(part, {}) for part in parts}
        for part, others in needs.items():
            if any(other in needs and other.start > part.start for other in others):
                sentence = "What depends on something below it was moved after that: {}."
                self._notes.add(sentence, f"line {part.line}")
        return graph.in_order(needs, _CYCLE_HINT)

    def _follow_waves(self, waves: dict[Node, int]) -> None:
        stages = stages_of(list(self._tasks), waves, self._notes)
        before: list[Node] = []
        for _, group in groupby(stages, stages.__getitem__):
            stage = list(group)
            self._implied.update(dict.fromkeys(stage, before))
            before = stage

    def _expand(self, nodes: Iterable[Node]) -> list[Node]:
        """Return the tasks that stand for `nodes`: for a section of tasks, its last ones."""
        tasks, stack = [], list(nodes)
        while stack:
            node = stack.pop()
            if node in self._tasks:
                tasks.append(node)
            else:
                stack += self._last[node]
        self._spend(len(tasks))
        return tasks

    def _spend(self, count: int) -> None:
        """Stop early on a graph that is far too dense. The exact limit is checked at the end."""
        self._work += count
        check_size(self._work // 3, MOST_DEPENDENCIES, "dependencies")


def _lane(node: Node) -> Hashable | None:
    """Return a value that differs between neighbours that may overlap, or None if it may not."""
    if node.caption.is_parallel:
        return node
    if node.kind == "box" or node.word is None:
        return None
    if node.word == "phase" and node.caption.story:
        return node.caption.story
    boxes = [each for each in node.walk() if each.kind == "box" and each.word == "t"]
    stories = {box.caption.story for box in boxes}
    return (stories.pop() or None) if len(stories) == 1 else None
