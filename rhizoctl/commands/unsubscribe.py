from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.declarations import Argument
from rhizoctl.cli.invocation import call


def main(to: Annotated[str, Argument(help="A name or a session's id.")]) -> None:
    """Stop following a session.

    Example:
      rhizoctl unsubscribe api
    """
    former = call("feed.unsubscribe", to=to)
    output.result(former, f"No longer following {former['to']}.")
