"""Command classes for syntax that typer cannot parse by itself."""

from typing import Any

from typer.core import TyperCommand

from rhizoctl.cli import invocation
from rhizoctl.common import durations
from rhizoctl.common.errors import usage


class WaitCommand(TyperCommand):
    """A command that takes `--wait` with or without a value, and refuses a negative time."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        args, literal = _split(args)
        for word in args:
            if word.startswith("-") and durations.parse(word[1:]) is not None:
                raise usage(f"{word} is negative.", "Give a number of seconds, such as 30.")
        words = [
            "--wait=inf" if word == "--wait" and durations.parse(following) is None else word
            for word, following in zip(args, [*args[1:], ""], strict=False)
        ]
        return super().parse_args(ctx, words + literal)


class ProgramCommand(WaitCommand):
    """A command that also takes the words after `--` as a program to run."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        args, literal = _split(args)
        invocation.after_dashes[:] = literal
        return super().parse_args(ctx, args)


def _split(args: list[str]) -> tuple[list[str], list[str]]:
    end = args.index("--") if "--" in args else len(args)
    return args[:end], args[end:]
