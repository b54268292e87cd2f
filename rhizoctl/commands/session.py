"""See or set which agent a harness session is.

Example:
  rhizoctl session list
"""

from typing import Annotated

import typer

from rhizoctl import output
from rhizoctl.invocation import call

app = typer.Typer()
Key = Annotated[str, typer.Argument(help="HARNESS:ID")]


@app.command("set")
def bind(key: Key, agent: str) -> None:
    """Bind a session to an agent.

    Example:
      rhizoctl session set claude:8f1c reviewer
    """
    binding = call("session.set", key=key, agent=agent)
    output.result(binding, f"OK [session] {key} -> {binding['agent']}")


@app.command()
def get(key: Key) -> None:
    """Print the agent that a session is bound to.

    Example:
      rhizoctl session get claude:8f1c
    """
    binding = call("session.get", key=key)
    output.result(binding, binding["agent"])


@app.command()
def remove(key: Key) -> None:
    """Drop a binding.

    Example:
      rhizoctl session remove claude:8f1c
    """
    output.result({"removed": call("session.remove", key=key)}, f"OK [session] removed {key}")


@app.command("list")
def bindings() -> None:
    """List the bindings on this host.

    Example:
      rhizoctl session list --json
    """
    found = call("session.list")
    rows = [
        (key, each["agent"], each["project"], each["updated_at"]) for key, each in found.items()
    ]
    headings = ("SESSION", "AGENT", "PROJECT", "UPDATED")
    output.result(found, output.table(headings, rows, "No sessions are bound."))
