"""A fast parser for simple calls of the most frequent commands, which avoids loading typer.

Anything that is not clearly valid is left to typer, and so are help, errors and completion.
"""

import importlib
from collections.abc import Callable, Iterator
from typing import Any, get_args, get_origin

from rhizoctl.cli import invocation
from rhizoctl.cli.declarations import REQUIRED, Option, Parameter, parameters_of
from rhizoctl.common.errors import RhizoError

COMMANDS = ("ack", "check-inbox", "claim", "lock", "reply", "send", "unlock")
_LEFT_TO_TYPER = ("--wait", "--timeout", "--version", "-v")

Values = dict[str, Any]
Flag = tuple[Values, str, Callable[[str], Any] | bool]
"""A flag's target dict, its key there, and its parser or, for a switch, the value to store."""


class _NotPlain(Exception):
    """The words have to be parsed by typer."""


def parse(words: list[str]) -> tuple[Callable[..., None], Values, Values] | None:
    """Return the command, its arguments and the global flags, or None if typer is needed."""
    if not words or words[0] not in COMMANDS:
        return None
    command = importlib.import_module(f"rhizoctl.commands.{words[0].replace('-', '_')}").main
    try:
        return command, *_read(parameters_of(command), iter(words[1:]))
    except (_NotPlain, RhizoError, ValueError):
        return None


def _read(parameters: list[Parameter], words: Iterator[str]) -> tuple[Values, Values]:
    values, global_values = {each.name: each.default for each in parameters}, Values()
    flags, positional, spare = dict[str, Flag](), list[Parameter](), list[str]()
    for name, (declarations, metavar, _) in invocation.GLOBAL_FLAGS.items():
        flags |= _flags(declarations, global_values, name, str if metavar else None)
    for each in parameters:
        if isinstance(declared := _declaration(each), Option):
            own = declared.flags or [f"--{each.name.replace('_', '-')}"]
            flags |= _flags(own, values, each.name, _reader(each))
        else:
            positional.append(each)
    for word in words:
        if not _is_flag(word):
            spare.append(word)
            continue
        flag, equals, text = word.partition("=") if word.startswith("--") else (word, "", "")
        if flag not in flags or flag in _LEFT_TO_TYPER:
            raise _NotPlain
        target, name, read = flags[flag]
        if isinstance(read, bool):
            _require(not equals)
            target[name] = read
        else:
            text = text if equals else next(words, "--")
            _require(bool(equals) or not _is_flag(text))
            target[name] = read(text)
    for each in positional:
        if spare and get_origin(_kind(each)) is list:
            values[each.name], spare = spare, []
        elif spare:
            values[each.name] = (_reader(each) or str)(spare.pop(0))
    _require(not spare and all(value is not REQUIRED for value in values.values()))
    return values, global_values


def _flags(
    declarations: Any, target: Values, name: str, read: Callable[[str], Any] | None
) -> dict[str, Flag]:
    """Map each spelling of an option to its `Flag`. A switch is `--on` or `--on/--off`."""
    return {
        flag: (target, name, read or position == 0)
        for declaration in declarations
        for position, flag in enumerate(declaration.split("/"))
    }


def _declaration(parameter: Parameter) -> Any:
    return getattr(parameter.annotation, "__metadata__", [None])[0]


def _kind(parameter: Parameter) -> Any:
    """Return a parameter's type, without `Annotated` and `| None`."""
    kind = get_args(parameter.annotation)[0] if _declaration(parameter) else parameter.annotation
    return get_args(kind)[0] if type(None) in get_args(kind) else kind


def _reader(parameter: Parameter) -> Callable[[str], Any] | None:
    """Return the function that parses a parameter's value, or None for a switch."""
    declared, kind = _declaration(parameter), _kind(parameter)
    return (declared and declared.settings.get("parser")) or (None if kind is bool else kind)


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _require(is_plain: bool) -> None:
    if not is_plain:
        raise _NotPlain
