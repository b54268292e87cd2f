from typing import Annotated

from rhizoctl import status_line
from rhizoctl.cli import invocation, now_screen, output, tables
from rhizoctl.cli.colour import StyledText
from rhizoctl.cli.declarations import Option
from rhizoctl.common.errors import usage


def main(
    here: Annotated[bool, Option("--here", help="Only this project.")] = False,
    line: Annotated[
        bool,
        Option(
            "--line", help="Print one line for a shell prompt or status bar. This starts no daemon."
        ),
    ] = False,
    everything: Annotated[
        bool, Option("--all", help="Show every item whole, however many screens it takes.")
    ] = False,
) -> None:
    """Show who needs you, what the agents are doing and what has landed, in every project.

    Example:
      rhizoctl now
      tmux set -g status-right '#(rhizoctl now --line)'
    """
    if line and invocation.wants_json():
        raise usage("--line has no JSON.", "Give one of --line and --json.")
    if line:
        return status_line.show(here=here, settings=invocation.settings())
    result = invocation.call("overview.now", here=here)
    if invocation.wants_json():
        return output.json(result)

    width, height = tables.terminal_width(), tables.terminal_height()
    if width and height and not everything:
        lines = now_screen.fitted(result, width, height)
    else:
        detail = now_screen.EVERYTHING if everything else now_screen.USUAL
        lines = now_screen.Screen(result, width, detail).lines()
    return output.line(StyledText.of_lines(lines))
