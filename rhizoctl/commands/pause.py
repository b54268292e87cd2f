from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call


def main(
    name: Annotated[str | None, Argument(help="The agent to pause.")] = None,
    everyone: Annotated[
        bool,
        Option("--all", help="Pause every agent of the project, including those that join later."),
    ] = False,
) -> None:
    """Stop waking an agent and giving it tasks, until you run `resume`.

    A turn that is already running continues, and the agent's mail is kept.

    Example:
      rhizoctl pause claude-redfox
    """
    paused = call("agent.pause", agent=name, all=everyone)
    who = f"Project '{paused['project']}'" if everyone else paused["agents"][0]
    output.result(paused, f"{who} is paused until `rhizoctl resume`.")
