"""Shared by `invite`, `join` and `peers`: the options for what a peer may do, and their text."""

from typing import Annotated, Any

from rhizoctl.cli import invocation
from rhizoctl.cli.arguments import csv
from rhizoctl.cli.declarations import Option
from rhizoctl.common.errors import usage

Projects = Annotated[
    list[str] | None,
    Option(
        "--project",
        metavar="NAME",
        help="Let the other host see only this project. You can repeat the option.",
    ),
]
Interrupt = Annotated[
    bool,
    Option(
        "--allow-interrupt",
        help="Let the other host's --immediate mail interrupt your agents' turns.",
    ),
]
HostName = Annotated[str | None, Option("--name", help="What to call the other host here.")]


def projects(given: list[str] | None) -> list[str] | None:
    """Return the projects that a peer is confined to, or None for all.

    The global `--project` counts too. An empty value is an error, so that it never means all.
    """
    before = invocation.flags.get("project")
    words = [*(given or []), *([] if before is None else [before])]
    if not all(map(csv, words)):
        raise usage("--project cannot be empty.", "Leave it out to share every project.")
    return [name for word in words for name in csv(word)] or None


def shared(terms: dict[str, Any]) -> str:
    return ",".join(terms["projects"]) if terms["projects"] else "all"


def describe(terms: dict[str, Any]) -> str:
    which = f"{', '.join(terms['projects'])} only" if terms["projects"] else "all your projects"
    interrupt = "may" if terms["may_interrupt"] else "may not"
    return f"can see and message the agents of {which}, and {interrupt} interrupt a turn"
