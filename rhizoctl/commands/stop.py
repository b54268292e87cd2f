from typing import Annotated, Any

from rhizoctl.cli import output
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call


def main(
    name: Annotated[str | None, Argument(help="The agent to stop.")] = None,
    everyone: Annotated[
        bool, Option("--all", help="Stop every spawned agent of this project.")
    ] = False,
    clean: Annotated[
        bool,
        Option("--clean", help="Also remove the agent's worktree, unless it holds unlanded work."),
    ] = False,
) -> None:
    """End a spawned agent. Its leases are freed, and its work and mail are kept.

    Example:
      rhizoctl stop api
      rhizoctl stop --all --clean
    """
    stopped = call("spawn.stop", name=name, all=everyone, clean=clean)
    output.result(stopped, "\n".join(map(_line, stopped)) or "No spawned agent is running.")


def _line(stopped: dict[str, Any]) -> str:
    heading = f"{'STOPPED' if stopped['was_running'] else 'NOT RUNNING'} {stopped['agent']}"
    if stopped["removed"]:
        return f"{heading}: its worktree is removed."
    why = f", since {stopped['kept']}" if stopped["kept"] else ""
    return f"{heading}: {stopped['worktree']} is kept{why}."
