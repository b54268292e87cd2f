"""Keep reminders that agents are shown with their turns and mail. They wake nobody.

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

Id = Annotated[str, Argument(metavar="ID", help="The reminder's id, such as rem-1.")]
_SCOPES = "Who sees it: * for this project, @global for every project, or a tag."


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
    target: Annotated[str | None, Option(help="Show the reminder only to this agent.")] = None,
    by: Annotated[str | None, Option(help="The author, if not you.")] = None,
    once: Annotated[
        bool,
        Option("--once", help="Stop showing it to an agent once that agent has run `remind ack`."),
    ] = False,
) -> None:
    """Add a reminder.

    Example:
      rhizoctl remind add "main is frozen until 18:00" --priority HIGH --ttl 7200
    """
    rules = {"priority": priority, "cadence": cadence, "ttl": ttl, "scope": scope, "once": once}
    output.json(call("remind.add", rules, text=text_from(text, "TEXT"), target=target, agent=by))


@app.command("list")
def list_reminders(
    target: Annotated[
        str | None, Option("--for", help="List only the reminders that this agent is shown.")
    ] = None,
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
    agent: Annotated[str | None, Option(help="The agent to act for. The default is you.")] = None,
) -> None:
    """Hide a reminder from yourself for one --cadence, or for good if it has --once.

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
