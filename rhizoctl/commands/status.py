from typing import Annotated

import typer

from rhizoctl import invocation, listening, output
from rhizoctl.arguments import Listen, ListenTimeout, Name, Quiet


def main(
    state: Annotated[str, typer.Argument(help="idle, busy, error, or a word of your own.")],
    activity: Annotated[str, typer.Argument(help="What you are doing.")] = "",
    name: Name = None,
    listen: Listen = False,
    listen_timeout: ListenTimeout = None,
    quiet: Quiet = False,
) -> None:
    """Say what you are doing, for others to see in `who`.

    Example:
      rhizoctl status busy "Refactoring auth middleware"
    """
    status = invocation.call("agent.status", agent=name, state=state, activity=activity)
    if listen:
        invocation.say("OK")
        listening.listen_next(name, invocation.timeout(listen_timeout), quiet=quiet)
    else:
        output.result(status, "OK")
