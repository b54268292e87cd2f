"""Reading the output of `gh issue list --json`."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import AliasChoices, Field, StrictInt

from rhizoctl.common.priorities import DEFAULT_PRIORITY
from rhizod.base._visible_text import visible_text
from rhizod.base.rpc.errors import Invalid
from rhizod.work.plans.json_records import Keyword, Record, Text, parsed, sections
from rhizod.work.plans.markers import priority_named
from rhizod.work.plans.plan import (
    MOST_LINES,
    UNLISTED,
    Notes,
    PlannedTask,
    Status,
    check_size,
)
from rhizod.work.plans.titles import title_of, words_of

FIELDS = "number,title,body,url,state,stateReason,labels"
LONGEST_BODY = 262_144

_URL = re.compile(r"https?://[\w.:-]{1,200}/[\w./-]{1,300}/(?P<number>\d{1,10})", re.A)
_CODE = re.compile(r"```(?>(?:[^`]++|`(?!``))*)(?:```)?|`[^`\n]*+`?")
_PHRASE = re.compile(r"(?<!not )(?<!longer )\b(?:depends[ -](?:up)?on|blocked[ -]by)\b", re.I)
_REFERENCE = re.compile(
    r"(?>(?:[\s,:&*_+-]|\band\b|\bissues?\b|\[[ xX]\]){0,20})"
    r"(?P<name>(?:[\w.-]{1,100}/[\w.-]{1,100})?#\d{1,10}\b|https?://[^\s,()]{1,300}/issues/\d{1,10})"
    r"(?: \([^()\n]{0,200}\))?"
)
_REST_OF_ITEM = re.compile(r"[^\n]{0,300}(?=\n {0,8}[-*+] )")


class _Label(Record):
    name: Text


class _Linked(Record):
    number: StrictInt
    url: Text = ""


class _Links(Record):
    nodes: list[_Linked] = []


class _Issue(Record):
    number: StrictInt | None = Field(None, ge=0, lt=10**10)
    title: Text | None = None
    body: Text = ""
    url: Text = Field("", validation_alias=AliasChoices("html_url", "url"))
    state: Keyword = ""
    closed: bool = False
    reason: Keyword = Field("", validation_alias=AliasChoices("stateReason", "state_reason"))
    labels: list[_Label | Text] = []
    blocked_by: list[_Linked] | _Links = Field([], alias="blockedBy")
    comments: Any = None
    parent: Any = None
    pull_request: Any = None


def tasks_of(values: list[Any], notes: Notes) -> list[PlannedTask]:
    issues = []
    for value in values:
        issue = parsed(_Issue, value)
        number = _number(issue)
        if issue.pull_request:
            notes.add("Pull requests are left out: {}.", f"#{number}")
            continue
        if "body" not in value:
            notes.add(f"The list has no bodies. To get them, use --json {FIELDS}.")
        if max(len(issue.body), len(issue.title or "")) > LONGEST_BODY:
            message = f"Line {issue.line}: #{number} has more than {LONGEST_BODY:,} characters."
            raise Invalid("too_large", message, "Shorten it, or leave it out of the list.")
        issues.append((number, issue))
    check_size(sum(issue.body.count("\n") for _, issue in issues), MOST_LINES, "lines")
    issues.sort(key=lambda pair: pair[0])
    ids = {name: f"issue-{number}" for number, issue in issues for name in _names(number, issue)}
    return [_task(number, issue, ids, notes) for number, issue in issues]


def _number(issue: _Issue) -> int:
    url = _URL.fullmatch(issue.url)
    number = int(url["number"]) if url and issue.number is None else issue.number
    if number is None or issue.title is None:
        message = f"Line {issue.line}: the issue has no {'number' if number is None else 'title'}."
        raise Invalid("bad_plan", message, f"Use: gh issue list --json {FIELDS}")
    return number


def _names(number: int, issue: _Issue) -> list[str]:
    """Return the ways in which another issue may refer to this one."""
    repository = "/".join(issue.url.split("/")[-4:-2])
    return [f"#{number}", issue.url.lower(), f"{repository}#{number}".lower()]


def _task(number: int, issue: _Issue, ids: dict[str, str], notes: Notes) -> PlannedTask:
    name, written = f"issue-{number}", issue.title or ""
    title, body = visible_text(written, is_title=True), visible_text(issue.body)
    if (title + body).split() != (written + issue.body).split():
        notes.add("Hidden text and HTML were removed from: {}.", f"#{number}")
    if issue.comments:
        notes.add("Comments are left out: {}.", f"#{number}")
    if issue.parent:
        notes.add("A parent does not wait for its sub-issues: {}.", f"#{number}")
    links = issue.blocked_by if isinstance(issue.blocked_by, list) else issue.blocked_by.nodes
    named = [(link.url if issue.url else "") or f"#{link.number}" for link in links]
    needs, unlisted = dict[str, None](), dict[str, None]()
    for other in [*named, *_references(f"{title}\n\n{body}")]:
        if other.lower() in ids:
            needs[ids[other.lower()]] = None
            continue
        notes.add(UNLISTED, f"{title_of(other, 80)} (named by #{number})")
        digits = other.replace("#", "/").rpartition("/")[2]
        same_repository = _names(number, issue)
        if other.lower().removesuffix(digits) + str(number) in same_repository:
            unlisted[f"issue-{digits}"] = None
    title = title_of(title) or f"Issue {number}"
    return PlannedTask(
        id=name,
        title=title,
        spec=sections(("", f"# {title}"), ("", body)),
        depends_on=tuple(needs),
        depends_on_unlisted=tuple(unlisted),
        priority=min(_priorities(issue), default=DEFAULT_PRIORITY),
        status=_status(issue),
        line=issue.line,
        issue=issue.url if _URL.fullmatch(issue.url) else f"#{number}",
    )


def _references(text: str) -> Iterator[str]:
    """Yield the issues that `text` says it depends on."""
    prose = _CODE.sub("code", text)
    for phrase in _PHRASE.finditer(prose):
        position = phrase.end()
        while found := _REFERENCE.match(prose, position):
            yield found["name"]
            is_item = "\n" in found[0]
            rest = _REST_OF_ITEM.match(prose, found.end()) if is_item else None
            position = (rest or found).end()


def _priorities(issue: _Issue) -> Iterator[int]:
    """Yield the priority of each label such as `P1`, `priority: high` or `urgent`."""
    for label in issue.labels:
        words = words_of(label if isinstance(label, str) else label.name)
        is_named = bool({"priority", "prio", "p"} & set(words))
        for word in words:
            is_plain = words in (["critical"], ["urgent"], ["blocker"]) or word.startswith("p")
            if (is_named or is_plain) and (priority := priority_named(word)) is not None:
                yield priority


def _status(issue: _Issue) -> Status:
    if not issue.closed and issue.state not in {"closed", "merged"}:
        return "open"
    return "cancelled" if issue.reason in {"not-planned", "duplicate"} else "completed"
