"""Keep a board of named tasks with dependencies.

Example:
  rhizoctl task create api "Build the API" --depends-on schema
"""

from typing import Annotated, Any

import typer

from rhizoctl import gate, leasing, output
from rhizoctl.arguments import SkipGate, csv, text_from
from rhizoctl.invocation import call
from rhizoctl.leasing import Keep, Lease, RunId, Token

app = typer.Typer()
Worker = Annotated[str | None, typer.Option(help="The name to act under.")]
Text = Annotated[str | None, typer.Argument()]
COLUMNS = ("id", "state", "owner", "depends_on", "title", "progress")
DETAILS = (*COLUMNS, "target", "deliverable", "strand_path", "gate", "spec")


@app.command()
def create(
    task_id: str,
    text: Annotated[str | None, typer.Argument(metavar="[TITLE]")] = None,
    title: Annotated[str | None, typer.Option(help="One line that says what it is.")] = None,
    spec: Annotated[str | None, typer.Option(help="The text, @FILE, or - for stdin.")] = None,
    deliverable: Annotated[str | None, typer.Option(help="What is to come of it.")] = None,
    depends_on: Annotated[str | None, typer.Option(help="Ids, with commas between.")] = None,
    target: Annotated[str | None, typer.Option(help="Whom it is meant for.")] = None,
) -> None:
    """Add a task. It is blocked until those that it depends on are completed.

    Example:
      rhizoctl task create api "Build the API" --spec @api.md --depends-on schema
    """
    task = call(
        "task.create",
        id=task_id,
        title=title or text,
        spec=spec and text_from(spec, "--spec"),
        deliverable=deliverable,
        depends_on=csv(depends_on),
        target=target,
    )
    output.result(task, f"CREATED task '{task_id}' (state: {task['state']})")


@app.command(cls=leasing.Command)
def claim(
    task_id: str,
    worker: Worker = None,
    lease: Lease = None,
    keep: Keep = False,
    strand: Annotated[str | None, typer.Option(help="Note where the work is done.")] = None,
    run_id: RunId = None,
) -> None:
    """Lease a task, for 300 seconds by default. A worker holds one at a time.

    Example:
      rhizoctl task claim api --lease 1800
    """
    params = {"agent": worker, "lease": lease, "keep": keep, "run_id": run_id}
    task = call("task.claim", params, id=task_id, strand_path=strand)
    terms = f"for worker '{task['owner']}' (lease: {task['lease']['lease_sec']}s)"
    output.result(task, f"CLAIMED task '{task_id}' {terms}")


@app.command(cls=leasing.Command)
def progress(
    task_id: str,
    text: Text = None,
    note: Annotated[str | None, typer.Option("--progress", help="In place of TEXT.")] = None,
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
    task_id: str, worker: Worker = None, skip_gate: SkipGate = False, token: Token = None
) -> None:
    """Complete a task, after the folder's gate has passed.

    Example:
      rhizoctl task complete api
    """
    params = {"id": task_id, "agent": worker, "skip_gate": skip_gate, "token": token}
    task = gate.call_through(call, "task.complete", params)
    freed = task["unblocked"]
    note = f" (unblocked {len(freed)}: {', '.join(freed)})" if freed else ""
    output.result(task, f"COMPLETED task '{task_id}'{note}")


@app.command("yield")
@app.command("abandon", hidden=True)
def give_back(
    task_id: str,
    reason: Annotated[str | None, typer.Option(help="For the next worker.")] = None,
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
def get(task_id: str) -> None:
    """Show one task.

    Example:
      rhizoctl task get api --json
    """
    _show(call("task.get", id=task_id))


@app.command("list")
def board(
    state: Annotated[
        str | None, typer.Option(help="queued, blocked, in_progress, orphaned or completed.")
    ] = None,
) -> None:
    """List the tasks.

    Example:
      rhizoctl task list --state queued
    """
    tasks = call("task.list", state=state and state.upper().replace("-", "_"))
    rows = [[task[column] for column in COLUMNS] for task in tasks]
    output.result(tasks, output.table([c.upper() for c in COLUMNS], rows, "No tasks found."))


@app.command()
def current(worker: Text = None) -> None:
    """Show the task that you, or another worker, hold.

    Example:
      rhizoctl task current
    """
    if task := call("task.current", agent=worker):
        _show(task)
    else:
        output.result({}, "No task is held.")


def _show(task: dict[str, Any]) -> None:
    output.result(task, "\n".join(f"{name}: {task[name]}" for name in DETAILS if task[name]))
