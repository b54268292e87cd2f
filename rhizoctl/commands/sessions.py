from typing import Annotated

import typer

from rhizoctl import output
from rhizoctl.activity import cells
from rhizoctl.invocation import call, say


def main(
    here: Annotated[bool, typer.Option("--here", help="Only those of this project.")] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show how each status is known.")] = False,
) -> None:
    """List live and recent harness sessions, here and on paired hosts.

    Example:
      rhizoctl sessions --here
    """
    listing = call("activity.sessions", here=here, debug=debug)
    rows = [cells(row) for row in listing["sessions"]]
    headings = list(rows[0]) if rows else []
    table = output.table(headings, [[*row.values()] for row in rows], "No sessions found.")
    output.result(listing, table)
    if omitted := listing["recent_sessions"]["omitted"]:
        say(f"{omitted} more were active lately. `rhizoctl history search` lists them all.")
    for host in listing["unanswered"]:
        say(f"The sessions of {host} are missing: it did not answer. See `rhizoctl peers list`.")
