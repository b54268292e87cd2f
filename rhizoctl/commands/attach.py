import os
from typing import Annotated

from rhizoctl.cli import invocation, output
from rhizoctl.cli.declaring import Argument
from rhizoctl.errors import usage


def main(name: Annotated[str, Argument(help="A spawned agent.")]) -> None:
    """Show a spawned agent's window. Leave with Ctrl-b d or, inside tmux, Ctrl-b Ctrl-b d.

    Example:
      rhizoctl attach api
    """
    found = invocation.call("spawn.attach", name=name)
    if invocation.wants_json():
        output.json(found)
        return
    if not os.isatty(0):
        raise usage("attach needs a terminal.", "Run it in one, or give --json for its command.")
    env = {name: value for name, value in os.environ.items() if name != "TMUX"}
    os.execve(found["command"][0], found["command"], env | found["variables"])
