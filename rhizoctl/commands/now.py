from collections.abc import Iterator
from typing import Annotated

from rhizoctl import status_line
from rhizoctl.cli import invocation, output, overview, tables
from rhizoctl.cli.colour import Span, StyledText
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.overview import Fields
from rhizoctl.common.errors import usage
from rhizoctl.common.text import one_line

HEADINGS = ("AGENT", "STATE", "BRANCH", "TASK", "TOKENS", "LAST")
PARTS = ("needs_you", "agents", "merge_queues", "landed", "failed")
LINES_SHOWN = 6
LAST_SHOWN = 60


def main(
    here: Annotated[bool, Option("--here", help="Only this project.")] = False,
    line: Annotated[
        bool, Option("--line", help="One line for a prompt. It starts no daemon.")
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

    everything = (each for part in PARTS for each in result[part])
    is_mixed = len({each["project"] for each in everything}) > 1
    output.line(StyledText.of_lines(list(_needs(result["needs_you"], is_mixed))))
    rows = [_row(agent, is_mixed) for agent in result["agents"]]
    output.line(output.table(HEADINGS, rows, "No agents are running."))
    if lines := list(_progress(result, is_mixed)):
        output.line(StyledText.of_lines(lines))
    return None


def _name(each: Fields, with_project: bool) -> str:
    """Return `project/agent`, or only the agent if the project is clear, or only the project."""
    parts = [each["project"] if with_project or not each["agent"] else None, each["agent"]]
    return "/".join(filter(None, parts))


def _needs(needs: list[Fields], with_project: bool) -> Iterator[list[Span]]:
    """Yield the lines of the "Needs you" section."""
    yield [(f"Needs you ({len(needs)})", "bold") if needs else "Nothing needs you."]
    for need in needs:
        about = f"  {need['kind']}, {overview.age(need['since'])} ago  "
        yield [(_name(need, with_project), "yellow"), about, (overview.how_to_answer(need), "dim")]
        lines = overview.quoted(need["text"], tables.terminal_width())
        # A permission request is never cut: the person must see all that they approve.
        left_out = 0 if need["kind"] == "permission" else len(lines) - LINES_SHOWN
        if left_out <= 0:
            yield from lines
            continue
        # What is broken may end in a command's output, whose last lines are its summary.
        cut_at = LINES_SHOWN // 2 if need["kind"] == "broken" else LINES_SHOWN
        yield from lines[:cut_at]
        yield [(f"  {left_out} more lines: see `rhizoctl top`, or --json.", "dim")]
        yield from lines[cut_at + left_out :]
    yield []


def _row(agent: Fields, with_project: bool) -> list[object]:
    last, tokens = one_line(agent["last"]), agent["tokens"]
    return [
        _name(agent, with_project),
        overview.condition(agent),
        agent["branch"],
        agent["task"] or "",
        "" if tokens is None else f"{tokens:,}",
        f"...{last[-LAST_SHOWN:]}" if len(last) > LAST_SHOWN else last,
    ]


def _progress(result: Fields, with_project: bool) -> Iterator[list[Span]]:
    """Yield the lines of the sections on tasks and landings."""
    if board := result["stages"]:
        counts = (f"{count} {stage.replace('_', ' ')}" for stage, count in board.items())
        yield []
        yield [("Tasks", "bold"), f"  {', '.join(counts)}"]
    for queue in result["merge_queues"]:
        place = f"{queue['project']}/{queue['branch']}" if with_project else queue["branch"]
        yield []
        yield [("Merge queue", "bold"), f"  {place}: {overview.queue_state(queue)}"]
        for each in (each for each in queue["waiting"] if each["status"] == "checking"):
            yield [(each["id"], "cyan"), f"  {each['agent']}  ", overview.title(each)]
    if result["failed"]:
        yield []
        yield [("Did not land", "bold")]
    for each in result["failed"]:
        yield [(each["id"], "red"), _who_and_when(each, with_project), overview.title(each)]
        yield [(f"  {each['state']}: {one_line(each['cause'])[:LAST_SHOWN]}", "dim")]
    if result["landed"]:
        yield []
        yield [("Landed", "bold")]
    for each in result["landed"]:
        line: list[Span] = [(each["commit"][:8], "green"), _who_and_when(each, with_project)]
        yield [*line, overview.title(each), (" (flaky)" if each["flaky"] else "", "yellow")]


def _who_and_when(landing: Fields, with_project: bool) -> str:
    return f"  {_name(landing, with_project)}, {overview.age(landing['at'])} ago  "
