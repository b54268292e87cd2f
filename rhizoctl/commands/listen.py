from typing import Annotated

import typer

from rhizoctl import invocation, listening
from rhizoctl.arguments import Quiet, name_and_number, words
from rhizoctl.errors import RhizoError
from rhizoctl.invocation import call, say


def main(
    given: Annotated[list[str] | None, words("[NAME] [SECONDS]")] = None,
    continuous: Annotated[
        bool, typer.Option("--continuous", "--daemon", "-c", help="Keep going, one message a line.")
    ] = False,
    manual_ack: Annotated[
        bool, typer.Option("--manual-ack", help="If you die before `ack` or `reply`, get it again.")
    ] = False,
    notify: Annotated[bool, typer.Option("--notify", "-n", help="Show a desktop banner.")] = False,
    force: Annotated[bool, typer.Option("--force", "-f", help="Replace another listener.")] = False,
    quiet: Quiet = False,
) -> None:
    """Wait for the next message, and print it as JSON.

    Example:
      rhizoctl listen
      rhizoctl listen worker-1 --continuous | jq -r .subject
    """
    name, seconds = name_and_number(given)
    timeout = invocation.timeout(seconds)
    try:
        listening.listen(
            name,
            timeout,
            quiet=quiet,
            force=force,
            continuous=continuous,
            manual_ack=manual_ack,
            notify=notify,
        )
    except RhizoError as error:
        if not (notify and error.code == "session_bound"):
            raise
        say(f"{error.message} Its mail is announced here, and left for it.")
        cursor = None
        while arrival := call("mail.observe", agent=name, timeout=timeout, after=cursor):
            listening.show_banner(arrival["message"])
            cursor = arrival["cursor"]
            if not continuous:
                break
