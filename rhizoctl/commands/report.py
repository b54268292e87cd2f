from typing import Annotated

from rhizoctl.cli import document, output, report, tables, times
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call, wants_json

_DAY = 86400
_SINCE_ALWAYS = 1e10


def main(
    since: Annotated[
        float | None,
        Option(parser=times.seconds, help="How far back, as 90s, 10m, 2h or 1d. 1d by default."),
    ] = None,
) -> None:
    """Show what has landed and what it cost, with results, and what is stuck.

    It covers this project. In a pipe or a file it is Markdown.

    Example:
      rhizoctl report --since 12h
      rhizoctl report --since 7d > week.md
    """
    found = call("overview.report", seconds=_DAY if since is None else min(since, _SINCE_ALWAYS))
    if wants_json():
        output.json(found)
    elif width := tables.terminal_width():
        output.line(report.for_terminal(found, width, tables.terminal_height()))
    else:
        output.line(document.as_markdown(report.blocks(found)))
