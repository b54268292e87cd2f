from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call, say
from rhizoctl.common.errors import RhizoError, usage


def main(
    name: Annotated[str | None, Argument(help="Resume only this agent.")] = None,
    everyone: Annotated[bool, Option("--all", help="The same as giving no name.")] = False,
) -> None:
    """Undo `pause`. Also resume agents that were paused for waking each other too often.

    Example:
      rhizoctl resume claude-redfox
    """
    if name and everyone:
        raise usage("Say whom to resume.", "Give either a name or --all.")
    pairs = call("agent.resume", agent=name)
    lines = [f"{one} and {other} may wake each other again." for one, other in pairs]
    try:
        lines += [f"{each} is resumed." for each in call("agent.unpause", agent=name)["agents"]]
    except RhizoError as refusal:
        if refusal.code != "in_session" or not pairs:
            raise
        say(refusal.message)
    output.result(pairs, "\n".join(lines) or "Nothing is paused.")
