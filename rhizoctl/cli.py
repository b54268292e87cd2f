"""The command tree. `commands/NAME.py` is the command NAME, and only the one in use is imported.

A command module has a function `main`, or a `typer.Typer` named `app` for subcommands. Its
docstrings are the help, and each ends with an example.
"""

import importlib
import inspect
import os
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption

from rhizoctl import __version__, commands, invocation
from rhizoctl.errors import usage

ALIASES = {"register": "open", "unregister": "close"}
_GUESSES = {"ls": "who", "list": "who", "agents": "who", "msg": "send", "message": "send"}
_CONTEXT = {"help_option_names": ["--help", "-h"], "max_content_width": 100}

# Declarations, what the value is called (nothing for a switch), and help.
GLOBAL_FLAGS = {
    "json": (["--json", "-j"], None, "Print the result as JSON."),
    "project": (["--project"], "NAME", "The project to work in."),
    "agent_name": (["--agent-name"], "NAME", "The name to act under."),
    "session_id": (["--session-id", "-s"], "ID", "The harness session to act in."),
    "timeout": (["--timeout"], "SECONDS", "How long a command that waits may wait."),
    "profile": (["--profile"], "NAME", "A profile from the config files."),
    "config": (["--config"], "FILE", "A config file that outranks the others."),
    "redis_url": (["--redis-url", "--valkey-url", "-u"], "URL", "The server to use."),
    "prefix": (["--prefix"], "TEXT", "What every key begins with."),
    "secret": (["--secret"], "TEXT", "The bus secret."),
    "secret_file": (["--secret-file"], "FILE", "The file that holds the bus secret."),
    "encrypt": (["--encrypt/--no-encrypt"], None, "Encrypt what is stored."),
    "cluster": (["--cluster/--no-cluster"], None, "The server is a Redis Cluster."),
    "version": (["--version", "-v"], None, "Show the version."),
}


class LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        files = os.listdir(commands.__path__[0])  # noqa: PTH208
        return sorted(
            name[:-3].replace("_", "-") for name in files if not name.startswith(("_", "."))
        )

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        name = ALIASES.get(cmd_name, cmd_name)
        return _load(name) if name in self.list_commands(ctx) else None

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        known = self.list_commands(ctx)
        if args[0] not in (*known, *ALIASES) and not ctx.resilient_parsing:
            from difflib import get_close_matches

            guess = _GUESSES.get(args[0]) or next(iter(get_close_matches(args[0], known)), None)
            hint = f"Did you mean '{guess}'? " if guess else ""
            raise usage(f"No such command {args[0]!r}.", f"{hint}`rhizoctl --help` lists them.")
        return super().resolve_command(ctx, args)


def build() -> Any:
    app = typer.Typer(cls=LazyGroup, rich_markup_mode=None, context_settings=_CONTEXT)
    app.callback(no_args_is_help=True)(_root)
    return _complete(typer.main.get_command(app), show_flags=True)


def _root() -> None:
    """Mail, locks and queues for coding agents. The options here also work after a command.

    Example:
      rhizoctl open worker-1 backend --listen
      rhizoctl send --to worker-1 --subject "Run tests" --body "pytest tests/auth"
    """


def _load(name: str) -> Any:
    module = importlib.import_module(f"{commands.__name__}.{name.replace('-', '_')}")
    if hasattr(module, "app"):
        module.app.rich_markup_mode, module.app.info.no_args_is_help = None, True
        command: Any = typer.main.get_group(module.app)
        command.name, command.help = name, module.__doc__
    else:
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command(name, cls=getattr(module, "COMMAND_CLASS", None))(module.main)
        command = typer.main.get_command(app)
    return _complete(command)


def _complete(command: Any, *, show_flags: bool = False) -> Any:
    """Give a command and its subcommands the global flags, and set their examples apart."""
    command.help, _, example = inspect.cleandoc(command.help).partition("Example:")
    command.epilog = f"\b\nExample:{example}" if example else None
    own = {flag for param in command.params for flag in param.opts}
    for name, (declarations, metavar, text) in GLOBAL_FLAGS.items():
        if declarations[0] not in own:
            option = TyperOption(
                param_decls=[f"global_{name}", *(each for each in declarations if each not in own)],
                is_flag=metavar is None,
                type=float if name == "timeout" else None,
                metavar=metavar,
                help=text,
                hidden=not (show_flags or name == "json"),
                callback=_keep_flag,
                expose_value=False,
            )
            command.params.append(option)
    for subcommand in getattr(command, "commands", {}).values():
        _complete(subcommand)
    return command


def _keep_flag(ctx: Any, param: Any, value: Any) -> None:
    if ctx.get_parameter_source(param.name).name == "COMMANDLINE":
        if param.name == "global_version":
            typer.echo(f"rhizoctl {__version__}")
            raise typer.Exit
        if param.name == "global_timeout" and not 0 <= value < invocation.LONGEST_WAIT:
            raise usage(f"--timeout cannot be {value:g}.", "Give seconds, or 0 for no limit.")
        invocation.flags[param.name.removeprefix("global_")] = value
