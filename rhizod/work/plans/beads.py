"""Reading the issues of beads: `issues.jsonl`, or the output of `bd export` or `bd list --json`."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import AliasChoices, Field, StrictInt

from rhizoctl.common.priorities import DEFAULT_PRIORITY, LOWEST_PRIORITY
from rhizod.work.plans import graph
from rhizod.work.plans.json_records import LINE, Keyword, Record, Text, parsed, sections
from rhizod.work.plans.markers import priority_named
from rhizod.work.plans.plan import (
    MOST_DEPENDENCIES,
    UNLISTED,
    Notes,
    PlannedTask,
    check_size,
)
from rhizod.work.plans.titles import id_of, title_of

_BLOCKING = {"blocks", "conditional-blocks", "waits-for"}


class _Link(Record):
    target: Text | StrictInt = Field(validation_alias=AliasChoices("depends_on_id", "id"))
    type: Keyword = Field("blocks", validation_alias=AliasChoices("type", "dependency_type"))


class _Bead(Record):
    id: Text | StrictInt
    title: Text = ""
    description: Text = ""
    design: Text = ""
    acceptance_criteria: Text = ""
    notes: Text = ""
    status: Keyword = "open"
    priority: Text | StrictInt = DEFAULT_PRIORITY
    dependencies: list[_Link] = []
    comments: Any = None
    is_template: bool = False


@dataclass(eq=False)
class _Issue:
    """A bead, with its links to the others."""

    id: str
    line: int
    bead: _Bead
    blockers: list["_Issue"] = field(default_factory=list)
    parents: list["_Issue"] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)
    children: list["_Issue"] = field(default_factory=list)


def tasks_of(values: list[Any], notes: Notes, *, is_whole: bool) -> list[PlannedTask]:
    """Return a task for each issue. Unless `is_whole`, the list may lack some that others name."""
    issues: dict[str, _Issue] = {}
    left_out = set()
    for value in values:
        if isinstance(value, dict) and value.get("_type", "issue") != "issue":
            notes.add("Records that are not issues are left out: {}.", f"line {value[LINE]}")
            continue
        bead = parsed(_Bead, value)
        name = id_of(bead.id)
        if bead.status in {"tombstone", "pinned"} or bead.is_template:
            notes.add("Deleted issues, pinned ones and templates are left out: {}.", name)
            left_out.add(name)
        elif name in issues:
            raise graph.repeated_id(name, issues[name].line, bead.line)
        else:
            issues[name] = _Issue(name, bead.line, bead)
    for issue in issues.values():
        for link in issue.bead.dependencies:
            name = id_of(link.target)
            if link.type not in {*_BLOCKING, "parent-child"}:
                notes.add("Links that block nothing are left out: {}.", title_of(link.type, 40))
            elif name in issues:
                _connect(issue, issues[name], link.type, notes)
            elif (
                is_whole
                and name not in left_out
                and issue.bead.status != "closed"
                and not str(link.target).startswith("external:")
            ):
                raise graph.unknown_dependency(str(link.target), issue.line, issues)
            else:
                notes.add(UNLISTED, name)
                issue.unlisted += [name] if link.type in _BLOCKING else []
    needs = _dependencies(list(issues.values()), notes)
    return [_task(issue, needs[issue], notes) for issue in issues.values()]


def _connect(issue: _Issue, target: _Issue, kind: str, notes: Notes) -> None:
    if kind == "parent-child":
        issue.parents.append(target)
        target.children.append(issue)
    else:
        issue.blockers.append(target)
    if kind == "conditional-blocks":
        notes.add("These run after their blocker, whether or not it failed: {}.", issue.id)


def _dependencies(issues: list[_Issue], notes: Notes) -> dict[_Issue, list[_Issue]]:
    """A parent waits for its children, and a child for whatever blocks its parent."""
    top_down = graph.in_order({issue: issue.parents for issue in issues})
    # Each issue's place in a walk of the tree. Its descendants have the places up to `size` on.
    size = dict.fromkeys(issues, 1)
    for issue in reversed(top_down):
        for parent in issue.parents[:1]:
            size[parent] += size[issue]
    place: dict[_Issue, int] = {}
    free: dict[_Issue | None, int] = {None: 0}
    for issue in top_down:
        above = issue.parents[0] if issue.parents else None
        place[issue], free[issue] = free[above], free[above] + 1
        free[above] += size[issue]

    def is_under(issue: _Issue, other: _Issue) -> bool:
        return 0 < place[issue] - place[other] < size[other]

    passed_down: dict[_Issue, list[_Issue]] = {}
    needs, count = {}, 0
    for issue in top_down:
        own = [other for other in issue.blockers if not is_under(issue, other)]
        if len(own) < len(issue.blockers):
            notes.add("A parent waits for its children, so these do not wait for it: {}.", issue.id)
        inherited = [other for parent in issue.parents for other in passed_down[parent]]
        blockers = list(dict.fromkeys([*own, *inherited]))
        passed_down[issue] = [other for other in blockers if not is_under(other, issue)]
        needs[issue] = list(dict.fromkeys([*blockers, *issue.children]))
        count += len(inherited)
        check_size(count, MOST_DEPENDENCIES, "dependencies")
    return needs


def _task(issue: _Issue, needs: list[_Issue], notes: Notes) -> PlannedTask:
    bead = issue.bead
    title = title_of(bead.title) or issue.id
    priority = priority_named(str(bead.priority))
    if priority is None:
        notes.add("An unknown priority counts as 2: {}.", issue.id)
    if bead.status == "deferred":
        notes.add("Deferred tasks are open, with the lowest priority: {}.", issue.id)
        priority = LOWEST_PRIORITY
    elif bead.status not in {"open", "closed"}:
        notes.add("Issues that are neither open nor closed count as open: {}.", issue.id)
    if bead.comments:
        notes.add("Comments are left out: {}.", issue.id)
    spec = sections(
        ("", f"# {title}"),
        ("", bead.description),
        ("## Design", bead.design),
        ("## Acceptance criteria", bead.acceptance_criteria),
        ("## Notes", bead.notes),
    )
    return PlannedTask(
        id=issue.id,
        title=title,
        spec=spec,
        depends_on=tuple(other.id for other in needs),
        depends_on_unlisted=tuple(issue.unlisted),
        priority=DEFAULT_PRIORITY if priority is None else priority,
        status="completed" if bead.status == "closed" else "open",
        line=issue.line,
    )
