"""Declaring a command's arguments without loading typer, which takes longer than most commands.

`Option` and `Argument` take what typer's do. `commands/_tree.py` turns them into typer's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

REQUIRED: Any = object()


class Declaration:
    """The arguments for a `typer.Option` or `typer.Argument`, kept until typer is loaded."""

    def __init__(self, *flags: str, **settings: Any) -> None:
        self.flags = flags
        self.settings = settings


class Option(Declaration):
    pass


class Argument(Declaration):
    pass


class Parameter(NamedTuple):
    name: str
    annotation: Any
    default: Any


def parameters_of(command: Callable[..., Any]) -> list[Parameter]:
    """Return a command's parameters. A wrapper overrides them with an attribute `parameters`."""
    if given := getattr(command, "parameters", None):
        return list(given)
    names = command.__code__.co_varnames[: command.__code__.co_argcount]
    defaults = dict(zip(names[::-1], (command.__defaults__ or ())[::-1], strict=False))
    return [Parameter(n, command.__annotations__[n], defaults.get(n, REQUIRED)) for n in names]
