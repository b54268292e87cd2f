"""The command tree. `commands/NAME.py` is the command NAME, and only the one in use is imported.

A command module has a function `main`, or a `typer.Typer` named `app` for subcommands, whose
callback is the bare command. Its docstrings are the help, and each ends with an example.
"""

import importlib
import inspect
import os
import sys
from collections.abc import Callable
from functools import wraps
from itertools import takewhile
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperGroup, TyperOption

from rhizoctl import commands
from rhizoctl.cli import invocation, times
from rhizoctl.cli.declarations import REQUIRED, Option, parameters_of
from rhizoctl.commands import _overview
from rhizoctl.commands._command_classes import ProgramCommand
from rhizoctl.common import __version__
from rhizoctl.common.errors import USAGE, RhizoError, usage

_GUESSES = {
    "ls": "who",
    "list": "who",
    "agents": "who",
    "msg": "send",
    "message": "send",
    "register": "open",
    "unregister": "close",
}
_SYNONYMS = (
    ("get", "show", "view", "info", "status"),
    ("list", "ls"),
    ("create", "add", "new"),
    ("complete", "done", "finish"),
    ("cancel", "delete", "remove", "rm"),
)
"""Words that are tried for one another as subcommands."""
_CONTEXT = {"help_option_names": ["--help", "-h"], "max_content_width": 100}
_MORE = """\
More:
  rhizoctl help --all             Every command, such as for queues and other machines.
  rhizoctl COMMAND --help         One command's options, with an example. All take --json.
  rhizoctl --install-completion   Complete commands with Tab.
"""


class Subcommands(TyperGroup):
    """A command with subcommands, which suggests one for a word that it does not know."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        word, known = args[0], self.list_commands(ctx)
        if word not in known and not word.startswith("-") and not ctx.resilient_parsing:
            alike = (each for words in _SYNONYMS if word in words for each in words)
            guess = next((each for each in alike if each in known), None)
            raise _no_such_command(word, guess, known, f"There are: {', '.join(known)}.")
        return super().resolve_command(ctx, args)


def _no_such_command(word: str, guess: str | None, known: list[str], hint: str) -> RhizoError:
    from difflib import get_close_matches

    guess = guess or next(iter(get_close_matches(word, known)), None)
    suggestion = f"Did you mean '{guess}'? " if guess else ""
    return usage(f"No such command {word!r}.", suggestion + hint)


class LazyGroup(TyperGroup):
    """The root command, which imports a command's module only when that command is needed."""

    def list_commands(self, ctx: Any) -> list[str]:
        files = os.listdir(commands.__path__[0])  # noqa: PTH208
        return sorted(
            name[:-3].replace("_", "-") for name in files if not name.startswith(("_", "."))
        )

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return _load(cmd_name) if cmd_name in self.list_commands(ctx) else None

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        known = self.list_commands(ctx)
        if args[0] not in known and not ctx.resilient_parsing:
            hint = "`rhizoctl help --all` lists them."
            raise _no_such_command(args[0], _GUESSES.get(args[0]), known, hint)
        return super().resolve_command(ctx, args)

    def summary_of(self, name: str) -> str:
        return " ".join(_load(name).help.partition("\n\n")[0].split())

    def format_help(self, ctx: Any, formatter: Any) -> None:
        every_day = _overview.listing(_overview.EVERY_DAY, self.summary_of)
        formatter.write(f"Usage: rhizoctl COMMAND [OPTIONS]\n\n{_overview.PURPOSE}\n\n")
        formatter.write(f"{every_day}\n\n{_MORE}")


def run() -> None:
    words = sys.argv[1:]
    is_completion = "_RHIZO_COMPLETE" in os.environ or "-completion" in "".join(words[:1])
    try:
        # Completion belongs to the name that was typed.
        code = build().main(prog_name=None if is_completion else "rhizoctl", standalone_mode=False)
    except typer.Abort:
        raise RhizoError("aborted", "Nothing was changed.") from None
    except (RhizoError, typer.TyperException) as error:
        if error.exit_code == USAGE and {"--json", "-j"} & set(takewhile("--".__ne__, words)):
            invocation.flags["json"] = True  # parsing may not have got that far
        if isinstance(error, RhizoError):
            raise
        raise _as_usage(error) from None
    sys.exit(code)


def _as_usage(error: Any) -> RhizoError:
    if type(error).__name__ == "NoArgsIsHelpError":
        error.show()
        sys.exit(USAGE)
    path = error.ctx.command_path if getattr(error, "ctx", None) else "rhizoctl"
    return usage(error.format_message(), f"`{path} --help` shows how to call it.")


def build() -> Any:
    app = typer.Typer(cls=LazyGroup, rich_markup_mode=None, context_settings=_CONTEXT)
    app.callback(no_args_is_help=True, help=_overview.PURPOSE)(lambda: None)
    return _add_global_flags(typer.main.get_command(app))


def _load(name: str) -> Any:
    module = importlib.import_module(f"{commands.__name__}.{name.replace('-', '_')}")
    if hasattr(module, "app"):
        module.app.rich_markup_mode = None
        module.app.info.cls = module.app.info.cls or Subcommands
        module.app.info.no_args_is_help = not module.app.registered_callback
        for each in filter(None, [module.app.registered_callback, *module.app.registered_commands]):
            _declare(each.callback)
        command: Any = typer.main.get_group(module.app)
        command.name, command.help = name, module.__doc__
    else:
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        kind = ProgramCommand if hasattr(module, "RUNS_A_COMMAND") else None
        app.command(name, cls=kind)(_declare(module.main))
        command = typer.main.get_command(app)
    return _add_global_flags(command)


def _declare(function: Any) -> Any:
    """Rewrite a function's signature with typer's own `Option` and `Argument`, and return it."""
    function.parameters = parameters_of(function)
    function.__annotations__ = {p.name: _for_typer(p.annotation) for p in function.parameters}
    function.__signature__ = inspect.Signature(
        [
            inspect.Parameter(
                each.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=inspect.Parameter.empty if each.default is REQUIRED else each.default,
                annotation=function.__annotations__[each.name],
            )
            for each in function.parameters
        ]
    )
    return function


def _for_typer(annotation: Any) -> Any:
    if get_origin(annotation) is not Annotated:
        return annotation
    kind, declared = get_args(annotation)
    make: Any = typer.Option if isinstance(declared, Option) else typer.Argument
    parser = {"parser": _with_named_errors(p)} if (p := declared.settings.get("parser")) else {}
    return Annotated[kind, make(*declared.flags, **declared.settings | parser)]


def _with_named_errors(parser: Callable[[str], Any]) -> Callable[[str], Any]:
    """Wrap a parser so that typer's error names the argument that was refused."""

    @wraps(parser)
    def parse(text: str) -> Any:
        try:
            return parser(text)
        except RhizoError as error:
            raise typer.BadParameter(f"{error.message} {error.hint}") from None

    return parse


def _add_global_flags(command: Any) -> Any:
    """Give a command and its subcommands the global flags, and move each example to the epilog."""
    command.help, _, example = inspect.cleandoc(command.help).partition("Example:")
    command.epilog = f"\b\nExample:{example}" if example else None
    own = {flag for param in command.params for flag in param.opts}
    for name, (declarations, metavar, text) in invocation.GLOBAL_FLAGS.items():
        if declarations[0] not in own:
            option = TyperOption(
                param_decls=[f"global_{name}", *(each for each in declarations if each not in own)],
                is_flag=metavar is None,
                type=_with_named_errors(times.seconds) if name == "timeout" else None,
                metavar=metavar,
                help=text,
                hidden=name != "json",
                callback=_record_flag,
                expose_value=False,
            )
            command.params.append(option)
    for subcommand in getattr(command, "commands", {}).values():
        _add_global_flags(subcommand)
    return command


def _record_flag(ctx: Any, param: Any, value: Any) -> None:
    """Record a global flag in `invocation.flags`, if it was given on the command line."""
    if ctx.get_parameter_source(param.name).name == "COMMANDLINE":
        if param.name == "global_version":
            typer.echo(f"rhizoctl {__version__}")
            raise typer.Exit
        if param.name == "global_timeout" and value >= invocation.LONGEST_WAIT:
            raise usage(f"--timeout cannot be {value:g}.", "Give seconds, or 0 for no limit.")
        invocation.flags[param.name.removeprefix("global_")] = value
