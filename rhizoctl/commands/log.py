import re
from typing import Annotated

import typer

from rhizoctl import events, output
from rhizoctl.errors import usage
from rhizoctl.events import About, Agents, Kinds
from rhizoctl.invocation import call, say, wants_json

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_ALL = 20_000


def main(
    kinds: Kinds = None,
    agents: Agents = None,
    about: About = None,
    since: Annotated[str | None, typer.Option(help="How far back, as 90s, 10m, 2h or 1d.")] = None,
    count: Annotated[
        int | None, typer.Option("--count", "-n", min=1, help="The last so many; 50 by default.")
    ] = None,
) -> None:
    """Print the recent past, oldest first: who sent, locked, claimed or died, and when.

    A project keeps about 10,000 events. The daemon's own log is `rhizoctl daemon logs`.

    Example:
      rhizoctl log --since 10m --about src/router.ts
    """
    count = min(count or (_ALL if since else 50), _ALL)
    wanted = events.filters(kinds, agents, about)
    found = call("events.recent", wanted, count=count, seconds=_seconds(since) if since else None)
    if wants_json():
        output.json(found)
    elif not found:
        say("No events found.")
    else:
        for event in found:
            output.entry(event, events.describe(event))


def _seconds(text: str) -> float:
    if not (found := re.fullmatch(r"([1-9]\d{0,8}) ?([smhd]?)", text.strip().lower())):
        raise usage(f"--since cannot be {text[:40]!r}.", "Give a span such as 90s, 10m, 2h or 1d.")
    return int(found[1]) * _UNITS[found[2]]
