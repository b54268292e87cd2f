"""Parsing a workflow's steps and dependencies into a graph."""

from collections.abc import Callable
from functools import cache
from graphlib import CycleError, TopologicalSorter

from rhizod.base.rpc.errors import Invalid, did_you_mean

Graph = dict[str, list[str]]
"""Each step, in the order of its definition, with the steps that must come before it."""

_FORM = 'Write the dependencies as "test:lint;deploy:test,build".'


def parse(steps: list[str], dependencies: str, normalise: Callable[[str], str]) -> Graph:
    """Build the graph, or raise `bad_graph` for a duplicate, an unknown step or a cycle."""
    graph: dict[str, dict[str, None]] = {}
    for step in map(normalise, steps):
        if step in graph:
            raise Invalid("bad_graph", f"Step '{step}' is listed twice.", "List each once.")
        if ":" in step:
            raise Invalid("bad_graph", f"Step '{step}' has a colon in its name.", "Use - or _.")
        graph[step] = {}

    @cache
    def known(text: str) -> str:
        if (step := normalise(text)) not in graph:
            hint = f"{did_you_mean(step, graph)}List every step in --steps."
            raise Invalid("bad_graph", f"Unknown dependency step '{step}'.", hint)
        return step

    for clause in filter(str.strip, dependencies.replace("\n", ";").split(";")):
        child, _, listed = clause.partition(":")
        parents = listed.split(",")
        if ":" in listed or not all(map(str.strip, [child, *parents])):
            raise Invalid("bad_graph", f"Malformed clause {clause.strip()[:80]!r}.", _FORM)
        graph[known(child)].update(dict.fromkeys(map(known, parents)))
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise Invalid("bad_graph", f"Cycle detected: {cycle}.", "Remove one of those.") from None
    return {step: list(needs) for step, needs in graph.items()}
