from typing import Annotated

import typer

from rhizoctl import output
from rhizoctl.arguments import name_and_number, words
from rhizoctl.invocation import call


def main(
    given: Annotated[list[str] | None, words("[NAME] [COUNT]")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many at most.")] = 50,
    everything: Annotated[
        bool, typer.Option("--all", "-a", help="The newest mail, delivered or not.")
    ] = False,
    peek: Annotated[bool, typer.Option("--peek", "--no-drain", hidden=True)] = True,
) -> None:
    """Look at mail, as JSON. Nothing is consumed.

    Example:
      rhizoctl inbox --all | jq -r '.[] | "\\(.state) \\(.subject)"'
    """
    name, count = name_and_number(given)
    output.json(call("mail.peek", agent=name, count=int(count or limit), all=everything))
