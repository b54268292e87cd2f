"""Inspect queues, and deal with dead letters (tasks that ran out of attempts).

A queue holds many similar jobs. `enqueue` adds a job, and `claim` takes one. A queue wakes no
agent, so use `task` to hand work to agents. For steps that depend on each other, use `workflow`.

Example:
  rhizoctl queue list
"""

from typing import Annotated, Any

import typer

from rhizoctl.cli import output
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call
from rhizoctl.common.text import duration

app = typer.Typer()
Ids = Annotated[list[str] | None, Argument(help="The tasks' ids. The default is all of them.")]
COLUMNS = ("queue", "depth", "claimed", "dead")


@app.command("list")
def queues() -> None:
    """List the queues that hold anything.

    Example:
      rhizoctl queue list
    """
    found = call("queue.list")
    rows = [[queue[column] for column in COLUMNS] for queue in found]
    output.result(found, output.table([c.upper() for c in COLUMNS], rows, "All queues are empty."))


@app.command()
def show(
    queue: str,
    count: Annotated[int, Option(help="How many to show of each kind.")] = 20,
) -> None:
    """Show a queue's waiting tasks, claimed tasks and dead letters, without taking any.

    Example:
      rhizoctl queue show batch_pipeline
    """
    found = call("queue.show", queue=queue, count=count)
    rows = [
        *(_row(task, "waiting") for task in found["waiting"]),
        *(_row(task, _claim(task["lease"])) for task in found["working"]),
        *(_row(task, "dead") for task in found["dead_letters"]),
    ]
    table = output.table(("ID", "STATE", "ATTEMPTS", "AGE", "FROM", "SUBJECT"), rows)
    summary = "{queue}: {depth} waiting, {claimed} claimed, {dead} dead".format_map(found)
    output.result(found, f"{summary}\n{table}".strip())


def _row(task: dict[str, Any], state: str) -> list[object]:
    return [task["id"], state, task["attempt"], task["age_human"], task["from"], task["subject"]]


def _claim(lease: dict[str, Any]) -> str:
    return f"claimed by {lease['holder']} ({duration(lease['ttl'])} left)"


@app.command()
def retry(queue: str, ids: Ids = None) -> None:
    """Queue dead letters again, with fresh attempts.

    Example:
      rhizoctl queue retry batch_pipeline
    """
    count = call("queue.retry", queue=queue, ids=ids)
    output.result({"retried": count}, f"Retried {count}.")


@app.command()
def purge(
    queue: str,
    ids: Ids = None,
    dead: Annotated[
        bool, Option("--dead", help="Delete the queue's dead letters instead.")
    ] = False,
) -> None:
    """Delete a queue's waiting tasks. Claimed tasks stay with their workers.

    Example:
      rhizoctl queue purge batch_pipeline --dead
    """
    count = call("queue.purge", queue=f"dlq:{queue}" if dead else queue, ids=ids)
    output.result({"purged": count}, f"Purged {count}.")
