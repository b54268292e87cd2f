from typing import Annotated, Any

import typer

from rhizoctl import output
from rhizoctl.invocation import call
from rhizoctl.text import duration

HEADINGS = ("AGENT", "STATUS", "LISTENER", "STATE", "UNREAD", "TAGS", "ACTIVITY")


def main(
    tag: Annotated[str | None, typer.Argument(help="Only agents with this tag.")] = None,
    everywhere: Annotated[bool, typer.Option("--all", "-a", help="In every project.")] = False,
) -> None:
    """List the project's agents: who is alive, listening or busy.

    Example:
      rhizoctl who -a --json
    """
    if tag in ("*", "@all"):
        tag, everywhere = None, True
    agents = call("agent.list", tag=tag, all_projects=everywhere)
    rows = [_row(agent, everywhere) for agent in agents]
    output.result(agents, output.table(HEADINGS, rows, "No agents found."))


def _row(agent: dict[str, Any], with_project: bool) -> list[object]:
    stale = f"STALE ({duration(agent['elapsed_seconds'])})"
    paused = ", ".join(agent["paused_with"])
    return [
        f"{agent['project']}/{agent['agent']}" if with_project else agent["agent"],
        stale if agent["status"] == "STALE" else agent["status"],
        agent["listener"],
        agent["state"],
        agent["unread"],
        ",".join(agent["tags"]),
        "; ".join(filter(None, [paused and f"wakes paused with {paused}", agent["activity"]])),
    ]
