from typing import Annotated

from rhizoctl.cli import invocation, listener, output
from rhizoctl.cli.arguments import Listen, ListenTimeout, Name, Quiet
from rhizoctl.cli.declarations import Argument


def main(
    state: Annotated[str, Argument(help="idle, busy, error, or a word of your own.")],
    activity: Annotated[str, Argument(help="What you are doing.")] = "",
    name: Name = None,
    listen: Listen = False,
    listen_timeout: ListenTimeout = None,
    quiet: Quiet = False,
) -> None:
    """Say what you are doing, for others to see in `who`.

    To see how another agent is doing, use `who` or `now`.

    Example:
      rhizoctl status busy "Refactoring auth middleware"
    """
    status = invocation.call("agent.status", agent=name, state=state, activity=activity)
    if listen:
        invocation.say("OK")
        listener.listen_next(name, invocation.timeout(listen_timeout), quiet=quiet)
    else:
        output.result(status, "OK")
