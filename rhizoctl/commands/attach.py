import os
import subprocess
import sys
from typing import Annotated

from rhizoctl.cli import invocation, output
from rhizoctl.cli.declarations import Argument
from rhizoctl.common.errors import usage

FALLBACK_TERM = "xterm-256color"
_UNKNOWN_TERM = ("missing or unsuitable terminal", "can't find terminfo database")


def main(name: Annotated[str, Argument(help="A spawned agent.")]) -> None:
    """Show a spawned agent's window. Leave with Ctrl-b d or, inside tmux, Ctrl-b Ctrl-b d.

    Example:
      rhizoctl attach api
    """
    found = invocation.call("spawn.attach", name=name)
    if invocation.wants_json():
        output.json(found)
        return
    if not os.isatty(0):
        raise usage("attach needs a terminal.", "Run it in one, or give --json for its command.")
    env = {name: value for name, value in os.environ.items() if name != "TMUX"}
    env |= found["variables"]
    # Only tmux knows which terminfo entries it can find, so it is tried first.
    ran = _run(found["command"], env | {"TERM": env.get("TERM") or FALLBACK_TERM})
    if any(text in ran.stderr for text in _UNKNOWN_TERM):
        ran = _run(found["command"], env | {"TERM": FALLBACK_TERM})
    if ran.returncode and "terminal" in ran.stderr:
        cause = f"tmux cannot use this terminal, whose TERM is {env.get('TERM')!r}."
        hint = f"Use a terminal that has cursor control, or set TERM={FALLBACK_TERM}."
        raise usage(f"{cause} It says: {ran.stderr.strip()}", hint)
    sys.stderr.write(ran.stderr)
    sys.exit(ran.returncode)


def _run(command: list[str], env: dict[str, str]) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, env=env, stderr=subprocess.PIPE, errors="replace", check=False)
