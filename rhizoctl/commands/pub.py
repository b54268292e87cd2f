from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.arguments import text_from
from rhizoctl.cli.declarations import Argument
from rhizoctl.cli.invocation import call


def main(channel: str, message: Annotated[str, Argument(help="TEXT, @FILE or -.")]) -> None:
    """Send a message to whoever is waiting on a channel now, and print how many got it.

    It is for scripts that wait with `sub`, and nothing is kept. To reach agents, use `announce` or
    `broadcast`. To reach those who follow you, use `publish`.

    Example:
      rhizoctl pub builds "main is green"
    """
    published = call("channel.publish", channel=channel, message=text_from(message, "MESSAGE"))
    output.result(published, published["subscribers"])
