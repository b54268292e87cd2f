"""Keep a board of named tasks with dependencies.

A task is a piece of work that an agent is woken for, and that can end in a landed commit. For many
similar jobs that scripts take in order, use `queue`. For the fixed steps of a script, use
`workflow`.

Example:
  rhizoctl task create api "Build the API" --depends-on schema
"""

import os
from typing import Annotated, Any

import typer

from rhizoctl.cli import history, invocation, lease_options, output, plan_graph, task_table
from rhizoctl.cli.arguments import Result, SkipGate, csv, file_text, text_from
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call
from rhizoctl.cli.lease_options import Keep, Lease, RunId, Token, WaitInLine
from rhizoctl.commands._command_classes import WaitCommand
from rhizoctl.common.errors import usage

app = typer.Typer()
Worker = Annotated[str | None, Option(help="The name to act under.")]
Text = Annotated[str | None, Argument()]
PLAN = ("id", "stage", "owner", "depends_on", "title", "progress", "state", "target", "priority")
PLACES = ("strand_path", "holders", "worktree", "branch", "landing", "url", "commit")
DETAILS = (*PLAN, "no_commit", "plan", "issue", "deliverable", *PLACES, "gate", "stalled", "note")

Title = Annotated[str | None, Option(help="One line that says what the task is.")]
Spec = Annotated[str | None, Option(help="What to do, in full: the text, @FILE, or - for stdin.")]
Deliverable = Annotated[str | None, Option(help="What the task should produce.")]
DependsOn = Annotated[
    str | None, Option(help="The tasks to complete first, as ids with commas between.")
]
Priority = Annotated[
    int | None, Option(min=0, max=4, help="From 0, the most urgent, to 4. It is 2 by default.")
]
NO_COMMIT = "The task produces text, such as a plan, and no commit. No gate runs."
Target = Annotated[
    str | None, Option(help="Give the task to this NAME or @TAG, instead of to any spawned agent.")
]


@app.command()
def create(
    task_id: str,
    text: Annotated[str | None, Argument(metavar="[TITLE]")] = None,
    title: Title = None,
    spec: Spec = None,
    deliverable: Deliverable = None,
    depends_on: DependsOn = None,
    target: Target = None,
    priority: Priority = None,
    no_commit: Annotated[bool, Option("--no-commit", help=NO_COMMIT)] = False,
) -> None:
    """Add a task. An idle agent gets it once the tasks that it depends on are completed.

    Example:
      rhizoctl task create api "Build the API" --spec @api.md --depends-on schema
    """
    if " " in task_id.strip():
        example = 'rhizoctl task create api "Build the API"'
        raise usage("A task's id is one word, and comes before its title.", f"As in: {example}")
    task = call(
        "task.create",
        id=task_id,
        title=title or text,
        spec=spec and text_from(spec, "--spec"),
        deliverable=deliverable,
        depends_on=csv(depends_on),
        target=target,
        priority=priority,
        no_commit=no_commit,
    )
    output.result(task, f"CREATED task '{task_id}' (state: {task['state']})")


@app.command("import")
def import_plan(
    file: Annotated[str, Argument(metavar="FILE|-")],
    dry_run: Annotated[bool, Option("--dry-run", help="Show the tasks, and make none.")] = False,
    fine: Annotated[
        bool,
        Option("--fine", help="Make a task of each top-level checkbox, instead of each section."),
    ] = False,
    prefix: Annotated[str | None, Option(help="Begin every task's id with this.")] = None,
) -> None:
    """Create tasks from a plan. Either all of them are created, or none is.

    If you import the plan again, the tasks that have not begun are updated.

    It reads Markdown checklists (plain, spec-kit, Kiro, OpenSpec), task-master's JSON, beads' JSON
    lines and `gh issue list --json`. It never changes the file.

    Example:
      rhizoctl task import specs/tasks.md --dry-run
      rhizoctl task get plan --result | rhizoctl task import -
    """
    options = {"dry_run": dry_run, "fine": fine, "prefix": prefix}
    path = file if os.path.isfile(file) and not file.startswith("/dev/") else None  # noqa: PTH113
    tasks = call("task.import", options, text=file_text(file, "The plan"), path=path)
    if invocation.wants_json():
        output.json(tasks)
    else:
        output.line(plan_graph.of(tasks, is_dry_run=dry_run))


@app.command(cls=WaitCommand)
def claim(
    task_id: str,
    worker: Worker = None,
    lease: Lease = None,
    keep: Keep = False,
    strand: Annotated[
        str | None, Option(help="Record where the work is being done, such as a folder.")
    ] = None,
    run_id: RunId = None,
) -> None:
    """Lease a task, for 300 seconds by default. A worker holds one at a time.

    Example:
      rhizoctl task claim api --lease 1800
    """
    params = {"agent": worker, "lease": lease, "keep": keep, "run_id": run_id}
    task = call("task.claim", params, id=task_id, strand_path=strand)
    _report(task, _claimed(task, task_id))


@app.command("next", cls=WaitCommand)
def claim_next(
    worker: Worker = None,
    lease: Lease = None,
    keep: Keep = False,
    wait: WaitInLine = None,
    run_id: RunId = None,
) -> None:
    """Claim the most urgent ready task whose target is you, or that has no target.

    The exit code is 1 if there is no such task.

    Example:
      rhizoctl task next --wait --keep --json
    """
    params = {"agent": worker, "lease": lease, "keep": keep, "run_id": run_id}
    task = call("task.next", params | lease_options.waiting(wait or invocation.timeout()))
    _report(task, f"{_claimed(task, task['id'])}\n{_details(task)}")


@app.command(cls=WaitCommand)
def progress(
    task_id: str,
    text: Text = None,
    note: Annotated[str | None, Option("--progress", help="Another way to give TEXT.")] = None,
    renew: Lease = None,
    worker: Worker = None,
    token: Token = None,
) -> None:
    """Say how your task is going, which also renews its lease.

    Example:
      rhizoctl task progress api "Routes done, tests next"
    """
    params = {"progress": note or text, "lease": renew, "agent": worker, "token": token}
    output.result(
        call("task.progress", params, id=task_id), f"UPDATED progress on task '{task_id}'"
    )


@app.command()
def complete(
    task_id: str,
    result: Result = None,
    worker: Worker = None,
    skip_gate: SkipGate = False,
    token: Token = None,
) -> None:
    """Complete a task, after the folder's gate has passed.

    A task that was created with --no-commit has no gate. If you give no --result for such a task,
    it is completed when the agent's turn ends, and the agent's last message becomes its result.

    Example:
      rhizoctl task complete api
      rhizoctl task complete survey --result @findings.md
    """
    params = {"id": task_id, "agent": worker, "skip_gate": skip_gate, "token": token}
    task = call("task.complete", params, result=result and text_from(result, "--result"))
    if task["stage"] != "completed":
        return output.result(task, f"COMPLETING task '{task_id}'. {' '.join(task['notes'])}")
    freed = task["unblocked"]
    note = f" (unblocked {len(freed)}: {', '.join(freed)})" if freed else ""
    return _report(task, f"COMPLETED task '{task_id}'{note}")


@app.command("yield")
@app.command("abandon", hidden=True)
def give_back(
    task_id: str,
    reason: Annotated[
        str | None, Option(help="Why you give the task back. The next worker sees this.")
    ] = None,
    worker: Worker = None,
    token: Token = None,
) -> None:
    """Give your task back.

    Example:
      rhizoctl task yield api --reason "Needs the schema's owner"
    """
    task = call("task.yield", id=task_id, reason=reason, agent=worker, token=token)
    output.result(task, f"YIELDED task '{task_id}'")


@app.command()
def edit(
    task_id: str,
    title: Title = None,
    spec: Spec = None,
    deliverable: Deliverable = None,
    depends_on: DependsOn = None,
    target: Target = None,
    priority: Priority = None,
    no_commit: Annotated[bool | None, Option("--no-commit/--commit", help=NO_COMMIT)] = None,
) -> None:
    """Change an open task. An empty value clears its field.

    Example:
      rhizoctl task edit api --spec @api.md --target @backend
    """
    task = call(
        "task.edit",
        id=task_id,
        title=title,
        spec=spec and text_from(spec, "--spec"),
        deliverable=deliverable,
        depends_on=None if depends_on is None else csv(depends_on) or [],
        target=target,
        priority=priority,
        no_commit=no_commit,
    )
    output.result(task, f"EDITED task '{task_id}' (state: {task['state']})")


@app.command()
def cancel(task_id: str) -> None:
    """Cancel a task. Its worker is told to stop, and the tasks that depend on it stay blocked.

    Example:
      rhizoctl task cancel api
    """
    output.result(call("task.cancel", id=task_id), f"CANCELLED task '{task_id}'")


@app.command()
def reopen(
    task_id: str,
    note: Annotated[
        str | None, Option(help="What the agent that takes the task next should do or know.")
    ] = None,
) -> None:
    """Give a stalled, cancelled or completed task a fresh start.

    Example:
      rhizoctl task reopen api --note "Use the v2 endpoint"
    """
    task = call("task.reopen", id=task_id, note=note)
    output.result(task, f"REOPENED task '{task_id}' (state: {task['state']})")


@app.command()
def wait(ids: Annotated[list[str] | None, Argument(metavar="[ID...]")] = None) -> None:
    """Wait until these tasks, or all, are completed. Exit with 1 if one is cancelled.

    If one of the tasks is stuck and needs help, the command says so on stderr.

    Example:
      rhizoctl task wait --timeout 2h && git push
    """
    waited = call("task.wait", ids=ids, timeout=invocation.timeout())
    output.result(waited, f"COMPLETED {', '.join(ids or ['all tasks'])}")


@app.command()
def get(
    task_id: str,
    result: Annotated[bool, Option("--result", help="Print only its result.")] = False,
    plan: Annotated[
        bool, Option("--plan", help="Print the whole plan that the task was imported from.")
    ] = False,
) -> None:
    """Show one task, with its history, its result and its spec.

    With --result, the exit code is 1 unless the task is completed and has a result.

    Example:
      rhizoctl task get api --json
      rhizoctl task get survey --result
    """
    if result and plan:
        raise usage("--result and --plan each print one text.", "Give one of them.")
    if result or plan:
        part = "result" if result else "plan"
        text = call(f"task.{part}", id=task_id)
        output.json_or_raw({"id": task_id, part: text}, text, wants_raw=True)
    else:
        _show(call("task.get", id=task_id))


@app.command("list")
def board(
    state: Annotated[
        str | None,
        Option(help="queued, blocked, in_progress, orphaned, completed or cancelled."),
    ] = None,
    stage: Annotated[
        str | None,
        Option(
            help="blocked, ready, offered, working, in_review, landing, stalled, completed or "
            "cancelled."
        ),
    ] = None,
) -> None:
    """List the tasks, without their specs.

    Example:
      rhizoctl task list --stage stalled
    """
    tasks = call(
        "task.list",
        state=state and state.upper().replace("-", "_"),
        stage=stage and stage.lower().replace("-", "_"),
    )
    output.result(tasks, task_table.of(tasks))


@app.command()
def current(worker: Text = None) -> None:
    """Show the task that you, or another worker, hold.

    Example:
      rhizoctl task current
    """
    if worker and "@" in worker.lstrip("@"):  # nobody here can act under another host's name
        held = call("task.list", state="IN_PROGRESS")
        name = worker.lstrip("@").lower()
        own = (each["id"] for each in held if each["lease"] and each["owner"] == name)
        task = call("task.get", id=found) if (found := next(own, None)) else None
    else:
        task = call("task.current", agent=worker)
    if task:
        _show(task)
    else:
        output.result({}, "No task is held.")


def _show(task: dict[str, Any]) -> None:
    output.result(task, _details(task))


def _details(task: dict[str, Any]) -> str:
    fields = task | {"holders": ", ".join(task["holders"]), "no_commit": task["no_commit"] or ""}
    lines = [f"{name}: {fields[name]}" for name in DETAILS if fields[name] not in ("", None)]
    if task["history"]:
        lines += ["history:", *map(history.line, task["history"])]
    for each in task["dependencies"]:
        if each["commit"] or each["result"]:
            lines.append(f"from {each['id']}: {each['commit'][:12]}".rstrip())
            lines += _indented(each["result"])
    if task["result"]:
        lines += ["result:", *_indented(task["result"])]
    if task["spec"]:  # last, since it may be long and say anything
        lines.append(f"spec: {task['spec']}")
    return "\n".join(lines)


def _indented(text: str) -> list[str]:
    """Another's text, set in so that none of its lines can pass for a field."""
    return [f"  {line}" for line in text.splitlines()]


def _claimed(task: dict[str, Any], task_id: str) -> str:
    terms = f"for worker '{task['owner']}' (lease: {task['lease']['lease_sec']}s)"
    return f"CLAIMED task '{task_id}' {terms}"


def _report(task: dict[str, Any], text: str) -> None:
    output.result(task, text)
    for note in task["notes"]:
        invocation.say(note)
