import time
from typing import Annotated, Any

import typer

from rhizoctl.cli import invocation, output
from rhizoctl.cli.declarations import Argument
from rhizoctl.cli.invocation import call, say
from rhizoctl.common.activity_text import dated
from rhizoctl.common.errors import UNREACHABLE, RhizoError

RETRY_AFTER = 2


def main(
    name: Annotated[
        str | None,
        Argument(
            help="An agent's name or a session's id. Without it, print what is new in the "
            "sessions that you subscribe to."
        ),
    ] = None,
) -> None:
    """Watch what a session says and does, until Ctrl-C or --timeout.

    It is for a person at a terminal. An agent uses `subscribe`. For a script's channel, use `sub`.

    Example:
      rhizoctl follow api
    """
    if name is None:
        digest = call("feed.take")
        return output.result(digest, digest["text"] or "No news.")
    output.require_stdout()
    batch = call("feed.next", to=name)
    silent = "" if batch["is_observed"] else " It is not now a live session with Rhizo's hooks."
    say(f"Following {name}.{silent}")
    deadline = time.monotonic() + (invocation.timeout() or float("inf"))
    while time.monotonic() < deadline:
        batch = _next(name, batch["position"], deadline)
        for item in batch["items"]:
            output.result(item, dated(item, "%H:%M:%S"))
    return None


def _next(name: str, position: object, deadline: float) -> Any:
    """Return the next batch of the feed, waiting out an unreachable host or store.

    The batch itself marks any items that were lost meanwhile.
    """
    warned = False
    while (left := deadline - time.monotonic()) > 0:
        try:
            return call("feed.next", to=name, after=position, timeout=min(left, 20))
        except RhizoError as error:
            if error.exit_code != UNREACHABLE:
                raise
            if not warned:
                say(f"{error.message} Waiting for it.")
            warned = True
            time.sleep(RETRY_AFTER)
    raise typer.Exit
