import sys
from typing import Annotated, Any

from rhizoctl.cli import invocation, output
from rhizoctl.cli.arguments import csv, text_from, words
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call
from rhizoctl.cli.spawn_options import Mode, Model, describe
from rhizoctl.common.errors import REFUSED, usage


def main(
    given: Annotated[list[str] | None, words("HARNESS NAME")] = None,
    task: Annotated[str | None, Option(help="Give the agent this task.")] = None,
    prompt: Annotated[
        str | None, Option(help="Its first prompt, as written, or - for stdin.")
    ] = None,
    model: Model = None,
    mode: Mode = None,
    tags: Annotated[str | None, Option(help="The agent's tags, with commas between.")] = None,
    context: Annotated[
        str | None,
        Option(
            help="`fresh` gives each task a new conversation and branch. With `keep`, all the "
            "agent's tasks share one."
        ),
    ] = None,
    network: Annotated[
        bool | None,
        Option(
            "--network/--no-network",
            help="Whether an unattended agent's commands may use the network.",
        ),
    ] = None,
    here: Annotated[
        bool, Option("--here", help="Run the agent in this folder, and make no worktree for it.")
    ] = False,
    team: Annotated[
        bool, Option("--team", help="Start every member of the `team` setting that is not running.")
    ] = False,
) -> None:
    """Start an agent in a window and a worktree of its own.

    HARNESS is claude, codex, opencode, pi, gemini, copilot, cursor or agy. A name that was spawned
    before resumes its conversation, worktree and settings. HARNESS can be left out for such a name,
    and for a member of `team`.

    Example:
      rhizoctl spawn claude api --tags backend
      rhizoctl spawn --team
    """
    if team:
        if any((given, task, prompt, model, mode, tags, context, network is not None, here)):
            raise usage("--team takes nothing else.", "Set each member's options in .rhizo.toml.")
        return _start_team()
    if not given or len(given) > 2:
        raise usage("Give a harness and a name, or --team.", "Such as: rhizoctl spawn claude api")
    started = call(
        "spawn.start",
        {"name": given[-1], "harness": given[0] if len(given) == 2 else None, "tags": csv(tags)},
        task=task,
        prompt=text_from("-", "--prompt") if prompt == "-" else prompt,
        model=model,
        mode=mode,
        context=context,
        network=network,
        here=here,
        timeout=invocation.timeout(),
    )
    return output.result(started, describe(started))


def _start_team() -> None:
    outcomes = call("spawn.team", timeout=invocation.timeout())
    output.verdict(outcomes, "\n".join(map(_line, outcomes)))
    for each in (failed := [each for each in outcomes if each["error"]]):
        invocation.say(f"Error: {each['agent']}: {each['error']}")
    if failed:
        sys.exit(REFUSED)


def _line(outcome: dict[str, Any]) -> str:
    if outcome["started"]:
        return describe(outcome["started"])
    return f"{'FAILED' if outcome['error'] else 'RUNNING'} {outcome['agent']}"
