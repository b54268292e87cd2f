from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call


def main(
    name: Annotated[str | None, Argument(help="The agent to pause.")] = None,
    everyone: Annotated[
        bool, Option("--all", help="The whole project, and sessions that join it later.")
    ] = False,
) -> None:
    """Hold an agent's wakes and tasks until `resume`. A running turn goes on, and mail is kept.

    Example:
      rhizoctl pause claude-redfox
    """
    paused = call("agent.pause", agent=name, all=everyone)
    who = f"Project '{paused['project']}'" if everyone else paused["agents"][0]
    output.result(paused, f"{who} is paused until `rhizoctl resume`.")
