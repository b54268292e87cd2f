"""The order that Kiro's `waves` give: JSON in a fenced block, which lists tasks wave by wave."""

import json
import math
from collections import Counter
from collections.abc import Hashable

from pydantic import BaseModel, ValidationError

from rhizod.base.rpc.errors import Invalid
from rhizod.work.plans import graph
from rhizod.work.plans.outline import Node, Outline
from rhizod.work.plans.plan import Notes

Span = tuple[float, float]


class _Wave(BaseModel):
    tasks: list[str | int]


class _Waves(BaseModel):
    waves: list[_Wave]


def waves_in(outline: Outline) -> dict[Node, int]:
    """Return the wave of each box that the plan's waves name."""
    for fence in outline.fences:
        content = fence.content
        if not "".join(content[:200].split()).startswith('{"waves"') or '"tasks"' not in content:
            continue
        try:
            # A number such as 1.10 must keep its spelling.
            waves = _Waves.model_validate(json.loads(content, parse_float=str)).waves
        except (ValueError, ValidationError, RecursionError):
            message = f"Line {fence.line}: the waves cannot be read."
            hint = 'Write them as JSON, such as {"waves": [{"tasks": ["1.1", "2"]}]}.'
            raise Invalid("bad_plan", message, hint) from None
        labelled = [node for node in outline.root.walk() if node.has_work and node.caption.label]
        known = {}
        for node in sorted(labelled, key=lambda node: node.kind == "box"):  # a box wins
            if label := node.caption.label:
                known[label.number] = known[label.id] = node
        result = {}
        for number, wave in enumerate(waves):
            for task in wave.tasks:
                name = str(task).lower().strip(" .*").replace(" ", "-")
                if name not in known:
                    raise graph.unknown_dependency(name, fence.line, known)
                result[known[name]] = number
        return result
    return {}


def stages_of(tasks: list[Node], waves: dict[Node, int], notes: Notes) -> dict[Node, Hashable]:
    """Return `tasks` in the order to run. Neighbours with equal values may run side by side."""
    spans: dict[Node, Span] = {}
    latest: float = -1
    for task in tasks:
        own = [waves[node] for node in (*task.walk(), *task.lineage()) if node in waves]
        # What the waves leave out, such as a checkpoint, follows all that is above it.
        spans[task] = (min(own), max(own)) if own else (latest + 0.5, latest + 0.5)
        latest = max([latest, *own])
    # Tasks whose waves overlap form a cluster, which keeps the order of the file.
    clusters, cluster, reach = {}, 0, -math.inf
    for task in sorted(tasks, key=spans.__getitem__):
        first, last = spans[task]
        cluster += first > reach
        clusters[task], reach = cluster, max(reach, last)
    sizes = Counter(clusters.values())
    stages: dict[Node, Hashable] = {}
    for task in sorted(tasks, key=clusters.__getitem__):
        first, last = spans[task]
        stages[task] = first if first == last and first == int(first) else task
        if first != last and sizes[clusters[task]] > 1:
            notes.add("Tasks that span several waves keep the order of the file: {}.", task.id)
    return stages
