from typing import Annotated

import typer

from rhizoctl import output
from rhizoctl.arguments import text_from
from rhizoctl.invocation import call


def main(channel: str, message: Annotated[str, typer.Argument(help="TEXT, @FILE or -.")]) -> None:
    """Tell whoever is waiting on a channel now, and print how many were.

    Example:
      rhizoctl pub builds "main is green"
    """
    published = call("channel.publish", channel=channel, message=text_from(message, "MESSAGE"))
    output.result(published, published["subscribers"])
