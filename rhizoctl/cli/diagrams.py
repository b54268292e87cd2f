"""Drawing a workflow: as text in the style of `git log --graph`, or as Mermaid source."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any

from rhizoctl.cli.colour import Span, tone_of
from rhizoctl.cli.tables import width_of, wrap
from rhizoctl.common.text import one_line

Graph = Mapping[str, Sequence[str]]
"""Maps each step to the steps that it waits for."""

NODE = "*"
MARKS = {"completed": "✓", "claimed": "●", "ready": "○", "pending": "◌", "failed": "✗"}
MAX_LANES = 20
"""A graph with more lanes is unreadable, so its steps are only listed."""

# Junction characters, by whether the line goes on to the left, to the right, and downwards.
_JOINS = {
    (False, True, True): "├",
    (True, True, True): "┼",
    (True, False, True): "┤",
    (False, True, False): "╰",
    (True, True, False): "┴",
    (True, False, False): "╯",
}
_FILLS = {
    "completed": "#c8e6c9",
    "claimed": "#b3e5fc",
    "ready": "#fff9c4",
    "pending": "#eeeeee",
    "failed": "#ffcdd2",
}


def in_order(graph: Graph) -> Iterator[str]:
    """Yield the steps in topological order, keeping the order of definition where possible."""
    rank, sorter = {step: n for n, step in enumerate(graph)}, TopologicalSorter(graph)
    ready: list[tuple[int, str]] = []
    sorter.prepare()
    while sorter.is_active():
        for step in sorter.get_ready():
            heapq.heappush(ready, (rank[step], step))
        _, step = heapq.heappop(ready)
        sorter.done(step)
        yield step


def margins(graph: Graph) -> Iterator[tuple[str, str, str]]:
    """Yield each step's name, the graph's row with its node, and the row to repeat below it.

    A step keeps its lane (column) for as long as others wait for it. A `│` that crosses a
    horizontal line is not a junction.
    """
    waiters = Counter(need for needs in graph.values() for need in needs)
    lanes: dict[int, str] = {}
    for step in in_order(graph):
        waiters.subtract(needs := set(graph[step]))
        joined = {lane for lane, owner in lanes.items() if owner in needs}
        ending = {lane for lane in joined if not waiters[lanes[lane]]}
        own = min(ending or set(range(len(lanes) + 1)) - lanes.keys())
        left, right = min(joined | {own}), max(joined | {own})
        row = ""
        for lane in range(max([own, *lanes]) + 1):
            if lane == own:
                row += NODE
            elif lane in joined:
                row += _JOINS[lane > left, lane < right, lane not in ending]
            else:
                row += "│" if lane in lanes else "─" if left < lane < right else " "
            row += "─" if left <= lane < right else " "
        lanes = {lane: owner for lane, owner in (lanes | {own: step}).items() if waiters[owner]}
        below = " ".join("│" if lane in lanes else " " for lane in range(len(row) // 2))
        yield step, row.rstrip(), below.rstrip()


def draw(flow: Mapping[str, Any], room: int | None = None) -> list[list[Span]]:
    """Draw a result of `workflow.status` as lines, with notes wrapped to `room` cells."""
    steps = flow["steps"]
    rows = list(margins({name: step["deps"] for name, step in steps.items()}))
    if max(len(row) for _, row, _ in rows) > 2 * MAX_LANES:
        rows = [(name, NODE, "") for name, _, _ in rows]
    margin, widest = max(len(row) for _, row, _ in rows) + 2, max(map(width_of, steps))
    done = sum(step["status"] == "completed" for step in steps.values())
    state = (flow["status"], tone_of(flow["status"]))
    lines: list[list[Span]] = [
        [(flow["flow_id"], "bold"), ": ", state, f", {done} of {len(steps)} steps completed"],
        [],
    ]
    for name, row, below in rows:
        step = steps[name]
        tone, (before, after) = tone_of(step["status"]), row.ljust(margin).split(NODE)
        label = name + " " * (widest - width_of(name) + 2)
        state = (step["status"] + (f" by {step['holder']}" if step["holder"] else ""), tone)
        lines.append([before, (MARKS[step["status"]], tone), after, label, state])
        note = one_line(_note(step, steps))
        for piece in wrap(note, max(room - margin, 16) if room else len(note) * 2):
            lines.append([below.ljust(margin), (piece, "dim")] if piece else [below])
    return lines[:-1] if lines[-1] == [""] else lines


def _note(step: Mapping[str, Any], steps: Mapping[str, Any]) -> str:
    if step["status"] == "pending":
        return (
            f"waits for {', '.join(n for n in step['deps'] if steps[n]['status'] != 'completed')}"
        )
    text: str = step["error"] or step["output"]
    return text if len(text) <= 200 else f"{text[:200]}…"


def mermaid(flow: Mapping[str, Any]) -> str:
    steps = flow["steps"]
    # A step's name cannot be its id: `end`, for one, is a keyword.
    ids = {name: f"s{number}" for number, name in enumerate(steps)}
    nodes = (
        f'{ids[name]}["{_entities(name)}<br>{step["status"]}"]:::{step["status"]}'
        for name, step in steps.items()
    )
    edges = (f"{ids[need]} --> {ids[name]}" for name in steps for need in steps[name]["deps"])
    styles = (f"classDef {state} fill:{fill},color:#000" for state, fill in _FILLS.items())
    return "\n    ".join(["flowchart TD", *nodes, *edges, *styles])


def _entities(text: str) -> str:
    """Escape the characters that Mermaid would interpret in a label."""
    return re.sub(r"[^\w.-]|\b_|_\b", lambda found: f"#{ord(found[0])};", text)
