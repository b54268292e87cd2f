from functools import cache
from typing import Annotated, Any

import typer

from rhizoctl.cli import invocation, output
from rhizoctl.cli.arguments import words
from rhizoctl.cli.declarations import Option
from rhizoctl.commands import _overview


def main(
    context: typer.Context,
    command: Annotated[list[str] | None, words("[COMMAND]")] = None,
    everything: Annotated[bool, Option("--all", "-a", help="List every command.")] = False,
) -> None:
    """Explain a command, or list them all.

    Example:
      rhizoctl help --all
      rhizoctl help task create
    """
    root = context.find_root()
    group: Any = root.command
    if not everything and (command or not invocation.wants_json()):
        group.main([*(command or []), "--help"], root.info_name)
    flags = (
        _overview.entry(" ".join([", ".join(names), value or ""]), text, 34)
        for names, value, text in invocation.GLOBAL_FLAGS.values()
    )
    summary_of = cache(group.summary_of)  # each builds a command
    listing = _overview.listing(_overview.EVERYTHING, summary_of)
    output.result(
        [
            {"command": name, "group": title, "summary": summary_of(name)}
            for title, names in _overview.EVERYTHING.items()
            for name in names.split()
        ],
        "\n".join([listing, "", "Options, before or after any command:", *flags]),
    )
