from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call


def main(
    to: Annotated[
        str | None,
        Argument(help="An agent's name or a session's id. Without it, list your subscriptions."),
    ] = None,
    wake: Annotated[
        bool, Option("--wake", help="Wake you whenever that session ends a turn.")
    ] = False,
) -> None:
    """Follow a session as an agent: what it says and does comes with your next turn.

    To watch in a terminal, use `follow`. For a script's channel, use `sub`.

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
