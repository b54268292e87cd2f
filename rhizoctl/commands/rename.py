from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.declarations import Argument
from rhizoctl.cli.invocation import call


def main(
    old: Annotated[str, Argument(help="[PROJECT/]NAME")],
    new: Annotated[str, Argument(help="A name that no live agent has.")],
) -> None:
    """Rename an agent. It keeps its mail, leases and session, and mail to the old name follows.

    Example:
      rhizoctl rename claude-redfox api
    """
    renamed = call("agent.rename", old=old, new=new)
    output.result(renamed, "{renamed_from} is now called {agent}.".format_map(renamed))
