from typing import Annotated

from rhizoctl.cli import events, output, tables, times
from rhizoctl.cli.colour import StyledText
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.events import About, Agents, Kinds
from rhizoctl.cli.invocation import call, say, wants_json

_ALL = 20_000


def main(
    kinds: Kinds = None,
    agents: Agents = None,
    about: About = None,
    since: Annotated[
        float | None,
        Option(parser=times.seconds, help="How far back, as 90s, 10m, 2h or 1d."),
    ] = None,
    count: Annotated[
        int | None,
        Option(
            "--count",
            "-n",
            min=1,
            help="How many of the latest events to print. The default is 50.",
        ),
    ] = None,
    everything: Annotated[
        bool, Option("--all", help="Also mail, leases and agents' changes of state.")
    ] = False,
) -> None:
    """Print recent events, oldest first: tasks, landings, and agents that joined or died.

    Mail and leases are shown with --all, --json or any of --kind, --agent and --about. A project
    keeps about 10,000 events. The daemon's own log is `rhizoctl daemon logs`.

    Example:
      rhizoctl log --since 10m --about src/router.ts
    """
    count = min(count or (_ALL if since else 50), _ALL)
    wanted = events.filters(kinds, agents, about)
    if only_work := not (everything or wants_json() or any(wanted.values())):
        wanted["kinds"] = events.WORK
    found = call("events.recent", wanted, count=count, seconds=since, subjects=True)
    if wants_json():
        output.json(found)
    elif not found:
        say("No events found.")
    elif width := tables.terminal_width():
        output.line(StyledText.of_lines(list(events.terminal_lines(found, width))))
    else:
        for event in found:
            output.line(events.describe(event))
    if only_work:
        say("Mail, leases and agents' changes of state are left out: --all shows them.")
