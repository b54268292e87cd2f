from typing import Annotated

import typer

from rhizoctl import output
from rhizoctl.invocation import call


def main(
    prefix: Annotated[str | None, typer.Argument(help="The default is the project.")] = None,
    ttl: Annotated[int, typer.Option(min=1, help="Seconds to hold it for.")] = 600,
) -> None:
    """Reserve a name that nobody is using.

    Example:
      rhizoctl open "$(rhizoctl name reviewer)"
    """
    reserved = call("agent.reserve_name", prefix=prefix, ttl=ttl)
    output.result(reserved, reserved["name"])
