from typing import Annotated

import typer

from rhizoctl import output
from rhizoctl.invocation import call


def main(to: Annotated[str, typer.Argument(help="A name or a session's id.")]) -> None:
    """Stop following a session.

    Example:
      rhizoctl unsubscribe api
    """
    former = call("feed.unsubscribe", to=to)
    output.result(former, f"No longer following {former['to']}.")
