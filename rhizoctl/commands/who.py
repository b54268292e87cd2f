from typing import Annotated, Any

from rhizoctl.cli import output, overview, tables
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call
from rhizoctl.common.text import duration

HEADINGS = ("AGENT", "STATUS", "LISTENER", "STATE", "UNREAD", "TAGS", "ACTIVITY")
AT_A_TERMINAL = ("AGENT", "STATE", "BRANCH", "UNREAD", "TAGS", "ACTIVITY")


def main(
    tag: Annotated[str | None, Argument(help="Only agents with this tag.")] = None,
    everywhere: Annotated[
        bool, Option("--all", "-a", help="List the agents of every project.")
    ] = False,
) -> None:
    """List the project's agents: who is alive, listening or busy.

    Example:
      rhizoctl who -a --json
    """
    agents = call("agent.list", tag=tag, all_projects=everywhere)
    headings, row = (AT_A_TERMINAL, _short_row) if tables.terminal_width() else (HEADINGS, _row)
    rows = [row(agent, everywhere) for agent in agents]
    output.result(agents, output.table(headings, rows, "No agents found."))


def _short_row(agent: dict[str, Any], with_project: bool) -> list[object]:
    name, *_, unread, tags, _ = _row(agent, with_project)
    state = overview.condition(agent)
    if state == "offline":
        state += f" ({duration(agent['elapsed_seconds'])})"
    return [name, state, agent["branch"], unread, tags, overview.activity(agent)]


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
