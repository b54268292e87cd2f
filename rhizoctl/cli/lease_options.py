"""The arguments that commands for locks, claims, the floor and leaders share."""

import math
from typing import Annotated, Any

from rhizoctl.cli import invocation, times
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.common.errors import usage

Keep = Annotated[
    bool,
    Option("--keep", help="Keep renewing the lease for as long as this terminal or harness runs."),
]
Token = Annotated[
    int | None, Option(help="The lease's fencing token, as proof that you hold the lease.")
]
Lease = Annotated[
    int | None, Option(parser=times.whole_seconds, help="Seconds that the lease lasts.")
]
LeaseArgument = Annotated[
    int | None, Argument(parser=times.whole_seconds, help="How long the lease lasts.")
]
RunId = Annotated[str | None, Option(help="Stop as soon as `cancel` is called with this run id.")]
WaitInLine = Annotated[
    float | None,
    Option(
        metavar="[SECONDS]",
        parser=times.seconds,
        help="Wait your turn for up to SECONDS, or for ever if you give no number.",
    ),
]


def command() -> list[str]:
    """Return the words after `--`, or an empty list if there was no `--`."""
    if invocation.after_dashes == ["--"]:
        raise usage("No command follows --.", "Name one, or leave the -- out.")
    return invocation.after_dashes[1:]


def waiting(wait: float | None) -> dict[str, Any]:
    """Return the RPC parameters for `--wait`. A bare `--wait` is limited by `--timeout`."""
    return {"wait": bool(wait), "timeout": invocation.timeout(None if wait == math.inf else wait)}


def whole_number(word: str | None, what: str) -> int | None:
    if word is not None and not (word.isdecimal() and len(word) < 20):
        raise usage(f"{what} must be a whole number, not {word[:60]!r}.", "--help shows examples.")
    return None if word is None else int(word)


def either(argument: int | None, flag: int | None) -> int | None:
    """Return a value that may be given as an argument or as a flag. The flag wins."""
    return argument if flag is None else flag
