import signal
import sys
from typing import Annotated

from rhizoctl.cli import events, invocation, output
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.events import About, Agents, Kinds


def main(
    kinds: Kinds = None,
    agents: Agents = None,
    about: About = None,
    after: Annotated[
        int | None,
        Option(min=0, metavar="SEQ", help="Begin after the event with this id, instead of now."),
    ] = None,
    count: Annotated[
        int | None, Option("--count", "-n", min=1, help="Stop after this many events.")
    ] = None,
) -> None:
    """Print the project's events as they happen. With --json, one object a line.

    The command keeps running through a restart of the daemon, and tells you if it has missed any
    events. It ends after --timeout. The exit code is then 1 if fewer than --count events had come.

    Example:
      rhizoctl watch --kind mail,agent.died --agent worker-1
    """
    if seconds := invocation.timeout():
        signal.signal(signal.SIGALRM, lambda *_: sys.exit(1 if count else 0))
        signal.setitimer(signal.ITIMER_REAL, seconds)
    wanted = events.filters(kinds, agents, about) | {"after": after}
    given = {name: value for name, value in wanted.items() if value is not None}
    seen = 0
    for event in invocation.client().events(**given):
        if event["kind"] == "subscribed":
            invocation.say(f"Watching project '{event['project']}'.")
            continue
        output.result(event, events.describe(event))
        if event["kind"] != "gap":
            seen += 1
        if seen == count:
            return
