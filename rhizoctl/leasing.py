"""The arguments that commands for locks, claims, the floor and leaders share."""

import math
import re
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from rhizoctl import invocation
from rhizoctl.errors import usage

Keep = Annotated[
    bool, typer.Option("--keep", help="Renew it for as long as this terminal or harness lives.")
]
Token = Annotated[int | None, typer.Option(help="The fencing token, as proof that you hold it.")]
Lease = Annotated[int | None, typer.Option(help="Seconds that the lease lasts.")]
LeaseArgument = Annotated[int | None, typer.Argument(help="How long the lease lasts.")]
RunId = Annotated[str | None, typer.Option(help="Stop as soon as this run is cancelled.")]
WaitInLine = Annotated[
    float | None,
    typer.Option(metavar="[SECONDS]", min=0, help="Wait in fair order: for ever, or this long."),
]

_NUMBER = re.compile(r"-?\d+(\.\d*)?")


class Command(TyperCommand):
    """Takes `--wait` with or without a value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        args, literal = _split(args)
        for word in args:
            if word.startswith("-") and _NUMBER.fullmatch(word):
                raise usage(f"{word} is negative.", "Give a number of seconds, such as 30.")
        words = [
            "--wait=inf" if word == "--wait" and not _NUMBER.fullmatch(following) else word
            for word, following in zip(args, [*args[1:], ""], strict=False)
        ]
        return super().parse_args(ctx, words + literal)


class Running(Command):
    """Takes what follows `--` as a command to run."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        args, literal = _split(args)
        if literal:
            ctx.meta["command"] = literal[1:]
        return super().parse_args(ctx, args)


def _split(args: list[str]) -> tuple[list[str], list[str]]:
    end = args.index("--") if "--" in args else len(args)
    return args[:end], args[end:]


def command_of(ctx: typer.Context) -> list[str]:
    """What followed `--`, if anything."""
    command: list[str] | None = ctx.meta.get("command")
    if command == []:
        raise usage("No command follows --.", "Name one, or leave the -- out.")
    return command or []


def waiting(wait: float | None) -> dict[str, Any]:
    """The parameters for `--wait`. Without a value of its own it heeds `--timeout`."""
    return {"wait": bool(wait), "timeout": invocation.timeout(None if wait == math.inf else wait)}


def whole_number(word: str | None, what: str) -> int | None:
    if word is not None and not (word.isdecimal() and len(word) < 20):
        raise usage(f"{what} must be a whole number, not {word[:60]!r}.", "--help shows examples.")
    return None if word is None else int(word)


def either(argument: int | None, flag: int | None) -> int | None:
    return argument if flag is None else flag
