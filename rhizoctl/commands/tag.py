from typing import Annotated, Literal

from rhizoctl.cli import output
from rhizoctl.cli.arguments import Name, csv
from rhizoctl.cli.declarations import Argument
from rhizoctl.cli.invocation import call


def main(
    action: Literal["add", "remove", "set"],
    tags: Annotated[str, Argument(help="Separated by commas.")],
    name: Name = None,
) -> None:
    """Change the tags by which broadcasts find an agent.

    Example:
      rhizoctl tag add reviewers,qa
    """
    tagged = call("agent.tag", agent=name, action=action, tags=csv(tags))
    output.result(tagged, ",".join(tagged["tags"]))
