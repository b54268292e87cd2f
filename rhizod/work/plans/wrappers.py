"""Taking off what surrounds a plan: front matter, and the fence in which a model answers.

What is taken off becomes blank lines, so that line numbers stay those of the text.
"""

import re

from rhizod.base.rpc.errors import Invalid
from rhizod.work.plans.outline import Fence, Outline
from rhizod.work.plans.plan import Notes, listed

_KEY = re.compile(r"([A-Za-z_][\w-]{0,40}):(?: |$)")
_JSON = re.compile(r"""\s*+(?:\{(?![{%#])|\[\s*+(?:[{"]|\]\s*+$))""")
_TASK_HEADING = re.compile(r"^#{1,6} (?:task|phase|step) \d", re.I | re.M)
_FENCE_LINE = re.compile(r" {0,3}(?:```++|~~~++)[ \t]*+(?P<language>\S*+)")
_MARKDOWN = {"markdown", "md", "gfm"}
_ANY_TEXT = {"", "text", "txt", "plaintext"}


def is_json(text: str) -> bool:
    return _JSON.match(text) is not None


def without_front_matter(lines: list[str], notes: Notes) -> list[str]:
    """Blank out YAML front matter. Refuse a file whose tasks are described there."""
    start = next((n for n, line in enumerate(lines) if line.strip()), 0)
    rules = (n for n in range(start, len(lines)) if lines[n].rstrip() == "---")
    if (
        next(rules, None) != start
        or not (end := next(rules, 0))
        or not _KEY.match(lines[start + 1])
    ):
        return lines
    keys = {found[1]: n for n in range(start, end) if (found := _KEY.match(lines[n]))}
    if "todos" in keys and lines[keys["todos"] + 1].lstrip().startswith("- "):
        message = f"Line {keys['todos'] + 1}: Cursor's todos in front matter are not read."
        raise Invalid("bad_plan", message, "Write them below it instead, as '- [ ] What to do'.")
    if {"id", "title", "status"} <= keys.keys() and {"assignee", "created_date"} & keys.keys():
        message = f"Line {keys['id'] + 1}: this is one task of Backlog.md, which is not read."
        raise Invalid("bad_plan", message, "Run `rhizoctl task create ID --spec TEXT` instead.")
    notes.add(f"The front matter, up to line {end + 1}, is not read.")
    return [""] * (end + 1) + lines[end + 1 :]


def fenced_plan(outline: Outline, notes: Notes) -> list[str] | None:
    """If the plan is in a fenced block, return the text's lines with all others blank."""
    lines, fences = outline.lines, outline.fences
    if fences and (end := _end_of_cut_fence(outline)):
        start = fences[0].line
    else:
        plans = [] if outline.root.has_work else [f for f in fences if _is_plan(f, outline)]
        if not plans:
            return None
        if len(plans) > 1:
            where = listed(str(fence.line) for fence in plans)
            message = f"The fenced blocks on lines {where} could each be the plan."
            raise Invalid(
                "bad_plan", message, "Keep one of them, or take them out of their fences."
            )
        start = plans[0].line
        end = start + len(plans[0].content.removesuffix("\n").split("\n"))
    if any(map(str.strip, [*lines[: start - 1], *lines[end + 1 :]])):
        notes.add(f"Only the fenced block on lines {start} to {end + 1} is read.")
    return [""] * start + lines[start:end]


def _is_plan(fence: Fence, outline: Outline) -> bool:
    if is_json(fence.content):
        return '"title"' in fence.content and fence.language in {"json", "jsonl", *_ANY_TEXT}
    # In a document with headings, a block that is not marked as Markdown is an example.
    is_answer = fence.language in _ANY_TEXT and not outline.root.children
    return (is_answer or fence.language in _MARKDOWN) and _has_tasks(fence, outline)


def _has_tasks(fence: Fence, outline: Outline) -> bool:
    lines = range(fence.line, fence.line + fence.content.count("\n") + 2)
    return any(n in outline.unread_boxes for n in lines) or bool(
        _TASK_HEADING.search(fence.content)
    )


def _end_of_cut_fence(outline: Outline) -> int | None:
    """Return the index of the line that was meant to close the first fence, if another closed it.

    That happens when a plan with code blocks is wrapped in a fence that is no longer than theirs.
    """
    first, *others = outline.fences
    if (
        first.language not in _MARKDOWN
        or not others
        or any(each.language in _MARKDOWN for each in others)
    ):
        return None
    if any(node.line < first.line for node in outline.root.children):
        return None
    marks = [
        (n, found) for n, line in enumerate(outline.lines) if (found := _FENCE_LINE.match(line))
    ]
    if len(marks) < 4 or len(marks) % 2 or marks[-1][1]["language"]:
        return None
    # Between the first mark and the last, each block must close with a bare mark.
    is_nested = not any(found["language"] for _, found in marks[2:-1:2])
    return marks[-1][0] if is_nested else None
