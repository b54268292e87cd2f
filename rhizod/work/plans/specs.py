"""Cutting each task's spec from a Markdown plan."""

from itertools import pairwise
from textwrap import dedent

from rhizod.work.plans.outline import Node, Outline
from rhizod.work.plans.plan import MOST_SPEC_CHARACTERS, check_size

LONGEST_CONTEXT = 4000
"""The most text of one section that is repeated in the spec of each of its boxes."""


class Specs:
    """The specs of one plan. A section's is its text. A box's also has the text around it."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._contexts: dict[Node, str] = {}
        self._ends: dict[Node, int] = {}
        self._size = 0

    def of(self, task: Node) -> str:
        if task.kind == "box":
            sections = reversed(list(task.lineage())[1:])
            pieces = [self._context(section) for section in sections]
            pieces.append(dedent(self._outline.text(task.start, self._ends.get(task, task.end))))
        else:
            pieces = [self._outline.text(task.start, task.end)]
        spec = "\n\n".join(filter(None, pieces))
        self._size += len(spec)
        check_size(self._size, MOST_SPEC_CHARACTERS, "characters in its tasks' specs")
        return spec

    def _context(self, section: Node) -> str:
        """Return a section's heading and prose, and give each of its boxes the text after it."""
        if section not in self._contexts:
            text, children = self._outline.text, section.children
            pieces = [text(section.start, children[0].start)]
            ends = [*(after.start for _, after in pairwise(children)), section.end]
            gaps = {
                child: end
                for child, end in zip(children, ends, strict=True)
                if text(child.end, end).strip()
            }
            # Text between boxes explains the box above it. Text after one list is about them all.
            is_shared = len(children) > 1 and list(gaps) == section.parts[-1:]
            for child, end in gaps.items():
                if is_shared or child.kind != "box":
                    pieces.append(text(child.end, end))
                else:
                    self._ends[child] = end
            if section.caption.label:
                pieces += [text(each.start, each.end) for each in children if not each.has_work]
            context = "\n\n".join(filter(None, pieces))
            if len(context) > LONGEST_CONTEXT:
                context = f"{context[:LONGEST_CONTEXT]}\n\n(The rest is in the plan.)"
            self._contexts[section] = context
        return self._contexts[section]
