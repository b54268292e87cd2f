"""The results of the task board's methods and of spawning, in words."""

from rhizoctl.common.text import duration
from rhizod.app.mcp.prose import PAGE, Prose, listed, sentences, writes
from rhizod.work.dispatch import messages
from rhizod.work.plan_import.views import ImportedTask
from rhizod.work.tasks import board, completion
from rhizod.work.tasks.board import FoundTask
from rhizod.work.tasks.plan_pointer import spec_for_reader
from rhizod.work.tasks.views import Task

_AUTHORING = ("created", "edited", "reopened")


def _standing(task: Task) -> str:
    """Say where a task stands, to follow "is"."""
    if task.stage == "blocked":
        return f"blocked by {listed(task.blocked_by)}"
    stage = {"in_review": "in review", "working": "in progress"}.get(task.stage, task.stage)
    return f"{stage} ({task.owner})" if task.owner else stage


sentences(
    {
        "task.create": lambda r: f"Created task '{r.id}'. It is {_standing(r)}.",
        "task.edit": lambda r: f"Changed task '{r.id}'. It is {_standing(r)}.",
        "task.reopen": lambda r: f"Reopened task '{r.id}'. It is {_standing(r)}.",
        "task.cancel": lambda r: f"Cancelled task '{r.id}'.",
        "task.progress": lambda r: f"Noted. You still hold task '{r.id}'.",
        "task.yield": lambda r: f"You gave task '{r.id}' back. Leave your files as they are.",
        "task.wait": lambda r: f"Completed: {listed(r.completed)}.",
        "spawn.start": lambda r: f"Started '{r.agent}' ({r.harness}) in {r.worktree}.",
        "spawn.stop": lambda r: f"Stopped {listed([each.agent for each in r])}.",
    }
)


@writes("task.complete")
async def completed(prose: Prose, task: Task) -> None:
    gate = {"passed": "It passed the gate.", "skipped": "The gate was skipped."}.get(task.gate, "")
    unblocked = f"That unblocks {listed(task.unblocked)}." if task.unblocked else ""
    if task.stage == "completed":
        prose.state(f"Task '{task.id}' is completed.", gate, unblocked)
    for note in task.notes:
        prose.advise(note)


@writes("task.next", "task.claim")
async def claimed(prose: Prose, task: Task) -> None:
    call, project = prose.call, prose.reader.project
    found = await board.fetch(call.daemon, project, task.id, with_history=True)
    lands = completion.lands(call.daemon, project, call.folder_context.checkout)
    lease = f", for {duration(task.lease.ttl)}" if task.lease and not call.hooked else ""
    steps = messages.how_to_finish(found.task, lands, call.wording)
    prose.state(f"You hold task '{task.id}'{lease}.", steps)
    _what_it_asks(prose, found, task.spec[:PAGE])
    if len(task.spec) > PAGE:
        prose.advise(f"That is only its beginning. `rhizoctl task get {task.id}` has all of it.")
    for note in task.notes:
        prose.advise(note)


@writes("task.get")
async def one_task(prose: Prose, task: Task) -> None:
    found = await board.fetch(prose.call.daemon, prose.reader.project, task.id, with_history=True)
    prose.state(
        f"Task '{task.id}' is {_standing(task)}, with priority {task.priority}.",
        task.target and f"It is for {task.target}.",
        task.depends_on and f"It depends on {task.depends_on}.",
        "Its outcome is text." if task.no_commit else "",
        task.landing and f"Its landing is {task.landing}.",
        task.url and f"Its pull request is {task.url}",
        task.commit and f"Its commit is {task.commit[:12]}.",
    )
    prose.advise(task.stalled)
    _what_it_asks(prose, found, task.spec)
    if task.result:
        results = (each.agent for each in reversed(task.history) if each.kind == "result")
        prose.quote("Its result", task.result, next(results, task.owner))
    for each in task.dependencies:
        prose.quote(f"It builds on the completed task '{each.id}'", each.result, None)
    if task.progress:
        prose.quote("The last report on it", task.progress, next(reversed(task.holders), None))
    prose.state("Its history:")
    for entry in task.history:
        prose.quote(f"- {entry.kind}, by {prose.who(entry.agent)}", entry.text, entry.agent)


def _what_it_asks(prose: Prose, found: FoundTask, spec: str) -> None:
    """Quote a task's title and spec, under the name of whoever wrote them."""
    task, reader = found.task, prose.reader
    spec = spec_for_reader(task.id, spec, prose.call.wording)
    text = "\n".join(filter(None, [*messages.facts_of(task), spec]))
    authors = {task.creator, *(each.agent for each in found.history if each.kind in _AUTHORING)}
    is_known = len(found.history) == task.history_length and not task.issue
    if not text:
        return
    if task.person_on == reader.project.member.daemon:
        prose.quote("Your user wrote it", text, None, by_user=True)
    elif is_known and authors == {reader.name}:
        prose.quote("You wrote it", text, reader.name)
    else:
        editors = f", and changed by {listed(sorted(e))}" if (e := authors - {task.creator}) else ""
        prose.quote(f"It was written by {messages.author_of(task)}{editors}", text, None)


@writes("task.list")
async def tasks(prose: Prose, found: list[Task]) -> None:
    closed = ("completed", "cancelled")
    count = sum(task.stage not in closed for task in found)
    prose.state(f"Open tasks: {count}. Closed: {len(found) - count}.")
    for task in sorted(found, key=lambda task: task.stage in closed):
        text = "\n".join(filter(None, [task.title, task.progress]))
        target = f", for {task.target}" if task.target and task.stage not in closed else ""
        prose.quote(f"- '{task.id}' is {_standing(task)}{target}", text, None)


@writes("task.import")
async def imported(prose: Prose, found: list[ImportedTask]) -> None:
    is_trial = prose.params.get("dry_run")
    prose.state(f"Tasks in the plan: {len(found)}.", "Nothing was changed." if is_trial else "")
    for task in found:
        needs = f", after {task.depends_on}" if task.depends_on else ""
        heading = f"- '{task.id}' ({task.outcome}, {task.stage}{needs})"
        prose.quote(heading, task.title, prose.reader.name)


@writes("task.plan")
async def plan(prose: Prose, text: str) -> None:
    prose.quote("The plan that it came from", text, None)
