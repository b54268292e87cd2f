from typing import Any

from rhizoctl.cli import output
from rhizoctl.cli.invocation import call

FILES_SHOWN = 5


def main() -> None:
    """List agents whose unlanded work touches the same files, and say if it would conflict.

    It covers the worktrees of live sessions, and work that is not committed too.

    Example:
      rhizoctl overlaps
    """
    found = call("overlaps.list")
    table = output.table(("AGENTS", "RESULT", "FILES"), map(_row, found), "No work overlaps.")
    output.result(found, table)


def _row(overlap: dict[str, Any]) -> list[object]:
    files = overlap["conflicts"] or overlap["files"]
    more = f" and {len(files) - FILES_SHOWN} more" if len(files) > FILES_SHOWN else ""
    against = f" with {overlap['branch']}" if overlap["branch"] else ""
    result = f"conflict{against}" if overlap["conflict"] else "merges"
    return [", ".join(overlap["agents"]), result, ", ".join(files[:FILES_SHOWN]) + more]
