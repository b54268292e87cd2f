from typing import Annotated

import typer

from rhizoctl import output
from rhizoctl.invocation import call


def main(
    to: Annotated[
        str | None,
        typer.Argument(help="A name or a session's id. Left out, lists what you follow."),
    ] = None,
    wake: Annotated[bool, typer.Option("--wake", help="Start a turn when it ends one.")] = False,
) -> None:
    """Follow a session as an agent: what it says and does comes with your next turn.

    Example:
      rhizoctl subscribe api
    """
    if to is not None:
        following = call("feed.subscribe", to=to, wake=wake)
        return output.result(following, f"Following {following['to']}.")
    found = call("feed.subscriptions")
    rows = [(s["to"], s["state"], "yes" if s["wake"] else "no", s["unread"]) for s in found]
    table = output.table(("SESSION", "STATE", "WAKES", "UNREAD"), rows, "You follow nobody.")
    return output.result(found, table)
