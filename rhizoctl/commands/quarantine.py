"""Deal with records that failed verification.

Example:
  rhizoctl quarantine list
"""

from typing import Annotated

import typer

from rhizoctl.cli import output
from rhizoctl.cli.declarations import Argument
from rhizoctl.cli.invocation import call

app = typer.Typer()
Number = Annotated[
    int | None,
    Argument(min=1, help="A record's number, from `quarantine list`. The default is every record."),
]
COLUMNS = ("number", "agent", "id", "reason", "at", "bytes")


@app.command("list")
def held() -> None:
    """List the quarantined records. Their text is never shown.

    Example:
      rhizoctl quarantine list --json
    """
    records = call("quarantine.list")
    rows = [[record[column] or "" for column in COLUMNS] for record in records]
    headings = [column.upper() for column in COLUMNS]
    output.result(records, output.table(headings, rows, "Nothing is in quarantine."))


@app.command()
def retry(number: Number = None) -> None:
    """Verify quarantined records again, and put those that pass back in their inboxes.

    The exit code is 1 if any record still fails.

    Example:
      rhizoctl quarantine retry 17
    """
    retried = call("quarantine.retry", number=number)
    returned, failing = len(retried["returned"]), len(retried["still_held"])
    output.verdict(retried, f"Returned {returned}; {failing} still in quarantine.")
    raise SystemExit(1 if failing else 0)


@app.command()
def purge(number: Number = None) -> None:
    """Destroy quarantined records.

    Example:
      rhizoctl quarantine purge
    """
    purged = call("quarantine.purge", number=number)
    output.result({"purged": purged}, f"Purged {purged}.")
