from typing import Annotated, Literal

import typer

from rhizoctl import output
from rhizoctl.arguments import Name, csv
from rhizoctl.invocation import call


def main(
    action: Literal["add", "remove", "set"],
    tags: Annotated[str, typer.Argument(help="Separated by commas.")],
    name: Name = None,
) -> None:
    """Change the tags by which broadcasts find an agent.

    Example:
      rhizoctl tag add reviewers,qa
    """
    tagged = call("agent.tag", agent=name, action=action, tags=csv(tags))
    output.result(tagged, ",".join(tagged["tags"]))
