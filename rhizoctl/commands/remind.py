"""Standing advice for agents. It comes with their turns and mail, and wakes nobody.

Example:
  rhizoctl remind add "Run the linter before you push" --cadence 1800
"""

from typing import Annotated

import typer

from rhizoctl.cli import output, times
from rhizoctl.cli.arguments import text_from
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call
from rhizoctl.common.text import duration

app = typer.Typer()

Id = Annotated[str, Argument(metavar="ID", help="Such as rem-1.")]
_SCOPES = "* for this project, @global for all, or a tag."


@app.command()
def add(
    text: Annotated[str, Argument(help="The text, @FILE to read a file, or - for stdin.")],
    priority: Annotated[str, Option(help="CRITICAL, HIGH, NORMAL or LOW.")] = "NORMAL",
    cadence: Annotated[
        int, Option(parser=times.whole_seconds, help="Seconds between showings.")
    ] = 900,
    ttl: Annotated[
        int,
        Option(parser=times.whole_seconds, help="Seconds it lasts; 0 is until dismissed."),
    ] = 0,
    scope: Annotated[str, Option(help=_SCOPES)] = "*",
    target: Annotated[str | None, Option(help="Only this agent.")] = None,
    by: Annotated[str | None, Option(help="The author, if not you.")] = None,
    once: Annotated[bool, Option("--once", help="An agent's ack ends it for them.")] = False,
) -> None:
    """Add a reminder.

    Example:
      rhizoctl remind add "main is frozen until 18:00" --priority HIGH --ttl 7200
    """
    rules = {"priority": priority, "cadence": cadence, "ttl": ttl, "scope": scope, "once": once}
    output.json(call("remind.add", rules, text=text_from(text, "TEXT"), target=target, agent=by))


@app.command("list")
def list_reminders(
    target: Annotated[str | None, Option("--for", help="Those for this agent.")] = None,
    scope: Annotated[str | None, Option(help=_SCOPES)] = None,
) -> None:
    """Show the reminders, most pressing first.

    Example:
      rhizoctl remind list --for worker-1
    """
    listed = call("remind.list", target=target, scope=scope)
    rows = [
        [
            each["id"],
            each["priority"],
            each["target"] or each["scope"],
            duration(each["cadence_sec"]),
            each["ack_count"],
            each["text"],
        ]
        for each in listed["reminders"]
    ]
    headings = ["ID", "PRIORITY", "FOR", "EVERY", "ACKS", "TEXT"]
    output.result(listed, output.table(headings, rows, "There are no reminders."))


@app.command()
def ack(
    reminder_id: Id,
    agent: Annotated[str | None, Option(help="The agent, if not your own.")] = None,
) -> None:
    """Put a reminder off for one cadence or, if it was added with --once, for good.

    Example:
      rhizoctl remind ack rem-1
    """
    output.json(call("remind.ack", id=reminder_id, agent=agent))


@app.command()
def dismiss(reminder_id: Id) -> None:
    """End a reminder for everyone.

    Example:
      rhizoctl remind dismiss rem-1
    """
    output.json(call("remind.dismiss", id=reminder_id))
