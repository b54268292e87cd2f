"""This run of the command line: its global flags and its connection to the daemon."""

import os
from functools import cache
from typing import TYPE_CHECKING, Any

from rhizoctl.client import Client, connect
from rhizoctl.common import preapproval
from rhizoctl.common.errors import usage
from rhizoctl.common.text import printable
from rhizoctl.environment import surroundings

if TYPE_CHECKING:
    from rhizoctl.cli.progress import PlainLines, RedrawnLines

flags: dict[str, Any] = {}
"""The global flags that were given, wherever on the line they stood."""
after_dashes: list[str] = []
"""`--` and what follows it, for a command that runs another."""

# Declarations, what the value is called (nothing for a switch), and help.
GLOBAL_FLAGS = {
    "json": (["--json", "-j"], None, "Print the result as JSON."),
    "project": (["--project"], "NAME", "The project to work in."),
    "agent_name": (["--agent-name"], "NAME", "The name to act under."),
    "session_id": (["--session-id", "-s"], "ID", "The harness session to act in."),
    "timeout": (["--timeout"], "SECONDS", "How long a command may wait, such as 30 or 10m."),
    "profile": (["--profile"], "NAME", "A profile from the config files."),
    "config": (["--config"], "FILE", "A config file that outranks the others."),
    "redis_url": (["--redis-url", "--valkey-url", "-u"], "URL", "The Redis server to use."),
    "prefix": (["--prefix"], "TEXT", "The prefix of every Redis key."),
    "secret": (["--secret"], "TEXT", "The bus secret."),
    "secret_file": (["--secret-file"], "FILE", "The file that holds the bus secret."),
    "encrypt": (["--encrypt/--no-encrypt"], None, "Encrypt what is stored."),
    "cluster": (["--cluster/--no-cluster"], None, "The server is a Redis Cluster."),
    "version": (["--version", "-v"], None, "Show the version."),
}
LONGEST_WAIT = 1e9
_NOT_SETTINGS = ("json", "timeout")


def wants_json() -> bool:
    return bool(flags.get("json"))


def timeout(given: float | None = None) -> float | None:
    """Return the command's own timeout if it was given, and otherwise the global `--timeout`."""
    if given is not None and not given < LONGEST_WAIT:  # also refuses NaN
        raise usage(f"A wait cannot be {given:g} seconds.", "Give fewer, or leave it out.")
    return given if given is not None else flags.get("timeout")


def say(text: str) -> None:
    """Write to stderr. A closed stderr is no reason to fail."""
    if _progress_display.cache_info().currsize:
        _show_progress([])  # the next update draws the steps again, below this text
    try:
        os.write(2, f"{printable(text)}\n".encode(errors="replace"))
    except OSError:
        return


@cache
def _progress_display() -> "RedrawnLines | PlainLines":
    from rhizoctl.cli import progress  # most runs never need it

    return progress.display()


def _show_progress(steps: list[dict[str, Any]]) -> None:
    _progress_display().show(steps)


def settings() -> dict[str, Any]:
    """Return the global flags that the daemon takes as settings."""
    given = {name: value for name, value in flags.items() if name not in _NOT_SETTINGS}
    preapproval.check_settings(given)
    return given


def new_client(*, autostart: bool = True, owned: bool = True, **hello: Any) -> Client:
    """Connect to the daemon with this run's global flags.

    With `owned=False`, the client names no terminal or harness as its owner, so its waits go on
    after those have ended.
    """
    env: Any = surroundings()["env"]
    if env.get("RHIZO_OWNER_PID") == str(os.getpid()):  # a shell exec'd us; we are about to end
        del env["RHIZO_OWNER_PID"]
    if not owned:
        env = {name: value for name, value in env.items() if not name.endswith("_PID")}
        hello["terminal"] = None
    # With --json, a program may be reading stderr for an error, which is JSON too.
    if "on_notice" not in hello and (os.isatty(2) or not wants_json()):
        hello["on_progress"] = _show_progress
    hello = {"settings": settings(), "env": env, "on_notice": say} | hello
    return connect(autostart=autostart, **hello)


@cache
def client() -> Client:
    """Return this run's shared connection, opening it on first use."""
    return new_client()


def call(method: str, params: dict[str, Any] | None = None, /, **more: Any) -> Any:
    return client().call(method, params, **more)
