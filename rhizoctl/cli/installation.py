"""Calling the methods `setup.*` and showing their report, for `init`, `setup` and the like."""

import os
import sys
import sysconfig
import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from rhizoctl.cli import invocation, output
from rhizoctl.cli.declarations import Option
from rhizoctl.common.errors import RhizoError, usage

Agents = Annotated[str | None, Option("--agents", help="Harnesses, such as claude,codex, or all.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the changes, and make none.")]

_DONE = {"create": "Created", "change": "Updated", "remove": "Removed"}
_PLANNED = {"create": "Will create", "change": "Will update", "remove": "Will remove"}


def place() -> dict[str, Any]:
    """Return this user's home, folder variables, PATH and Rhizo's programs folder, as parameters.

    The daemon cannot use its own, since it may have been started from a very different shell.
    """
    folders = {
        name: value for name, value in os.environ.items() if name.endswith(("_HOME", "_DIR"))
    }
    return {
        "home": str(Path.home()),
        "environment": folders | {"PATH": os.environ.get("PATH", "")},
        "programs": str(_programs()),
    }


def call(method: str, **params: Any) -> Any:
    """Call a `setup.*` method, adding the parameters from `place`."""
    return invocation.call(method, place() | params)


def changes(report: dict[str, Any]) -> list[dict[str, Any]]:
    return [each for each in report["files"] if each["action"] in _DONE]


def describe(report: dict[str, Any], *, planned: bool = False) -> str:
    lines = []
    for each in changes(report):
        verb = (_PLANNED if planned else _DONE)[each["action"]]
        lines.append(f"{verb} {each['file']} ({', '.join(each['parts']) or 'rhizo'})")
        if planned and each["keys"]:
            keys = ", ".join(each["keys"])
            lines += textwrap.wrap(keys, 98, initial_indent="  ", subsequent_indent="  ")
        if each["removes_original"]:
            lines.append("  This removes the original Rhizo's hook, which does nothing now.")
    backups = [Path(each["backup"]) for each in report["files"] if each["backup"]]
    if backups:
        lines.append(f"Backups are in {backups[0].parents[1]}")
    return "\n".join(lines) or "Nothing to change."


def finish(report: dict[str, Any], *, planned: bool = False, more: list[str] | None = None) -> None:
    """Print a setup report, and then raise if any file had to be skipped."""
    steps = [] if planned else report["next_steps"]
    output.result(report, "\n".join([describe(report, planned=planned), *steps, *(more or [])]))
    require_none_skipped(report)


def require_none_skipped(report: dict[str, Any]) -> None:
    if skipped := [each for each in report["files"] if each["problem"]]:
        raise RhizoError(
            "files_skipped",
            "\n".join(f"Left {each['file']} alone: {each['problem']}." for each in skipped),
            "Correct that and run the command again. Any other file was dealt with.",
        )


def confirm(question: str, *, default: bool) -> bool:
    if not os.isatty(0):
        raise usage("Nothing was changed: there is no terminal to ask in.", "Add --yes.")
    return typer.confirm(question, default=default, err=True)


def _programs() -> Path:
    """Return the folder that holds `rhizo-hook` and `rhizo-mcp`.

    This command's own folder is preferred: the links that pipx and uv put there survive an upgrade.
    """
    beside = Path(sys.argv[0]).absolute().parent
    return beside if (beside / "rhizo-hook").exists() else Path(sysconfig.get_path("scripts"))
