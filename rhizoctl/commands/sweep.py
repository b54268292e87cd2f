from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.arguments import Raw
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call


def main(
    dry_run: Annotated[bool, Option("--dry-run", "-n", help="Change nothing.")] = False,
    raw: Raw = False,
) -> None:
    """Remove dead agents from the list of agents. Their mail is kept.

    Example:
      rhizoctl sweep --raw
    """
    swept = call("agent.sweep", dry_run=dry_run)
    if not raw:
        return output.json(swept)
    agents, listeners = len(swept["pruned_agents"]), len(swept["pruned_listeners"])
    summary = f"Pruned {agents} dead agents, {listeners} stale listeners."
    if foreign := len(swept["foreign_listeners"]):
        summary += f" Skipped {foreign} foreign listeners."
    return output.result(swept, summary)
