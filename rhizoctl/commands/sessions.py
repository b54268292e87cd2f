from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call, say
from rhizoctl.common.activity_text import cells


def main(
    here: Annotated[bool, Option("--here", help="Only those of this project.")] = False,
    debug: Annotated[
        bool, Option("--debug", help="Show how Rhizo worked out each session's status.")
    ] = False,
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
