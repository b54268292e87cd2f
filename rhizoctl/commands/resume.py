from typing import Annotated

import typer

from rhizoctl import output
from rhizoctl.invocation import call


def main(
    name: Annotated[str | None, typer.Argument(help="Only this agent's pauses.")] = None,
) -> None:
    """Let agents that the wake limit paused wake each other again.

    Example:
      rhizoctl resume claude-redfox
    """
    pairs = call("agent.resume", agent=name)
    lines = [f"{one} and {other} may wake each other again." for one, other in pairs]
    output.result(pairs, "\n".join(lines) or "Nothing is paused.")
