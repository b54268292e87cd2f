from typing import Annotated

from rhizoctl.cli import output, times
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call


def main(
    prefix: Annotated[
        str | None, Argument(help="What the name begins with. The default is the project's name.")
    ] = None,
    ttl: Annotated[
        int, Option(parser=times.whole_seconds, help="Seconds for which the name stays reserved.")
    ] = 600,
) -> None:
    """Reserve a name that nobody is using.

    Example:
      rhizoctl open "$(rhizoctl name reviewer)"
    """
    reserved = call("agent.reserve_name", prefix=prefix, ttl=ttl)
    output.result(reserved, reserved["name"])
