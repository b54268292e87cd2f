"""The options and the output that `spawn` and `handoff` share."""

from typing import Annotated, Any

from rhizoctl.cli.declarations import Option

Model = Annotated[str | None, Option(help="The model, as that harness names it.")]
Mode = Annotated[
    str | None,
    Option(
        help="`unattended`, or one of the harness's own permission modes. By default, the "
        "harness's settings decide."
    ),
]


def describe(started: dict[str, Any], verb: str = "STARTED") -> str:
    verb = "RESUMED" if started["resumed"] else verb
    branch = f", on {started['branch']}" if started["branch"] else ""
    task = f", with task {started['task']}" if started["task"] else ""
    shortfalls = "".join(f"\n  Not ensured: {each}" for each in started["shortfalls"])
    return (
        f"{verb} {started['agent']} ({started['harness']}) in {started['worktree']}{branch}{task}\n"
        f"  Mode: {started['mode']}{shortfalls}"
    )
