"""See or set which agent a harness session is, and who may see it.

Example:
  rhizoctl session list
"""

from typing import Annotated

import typer

from rhizoctl.cli import output
from rhizoctl.cli.arguments import fill, words
from rhizoctl.cli.declarations import Argument
from rhizoctl.cli.invocation import call
from rhizoctl.common.errors import usage

app = typer.Typer()
Key = Annotated[str, Argument(help="HARNESS:ID")]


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
    """Unbind a session from its agent.

    Example:
      rhizoctl session remove claude:8f1c
    """
    output.result({"removed": call("session.remove", key=key)}, f"OK [session] removed {key}")


@app.command("list")
def bindings() -> None:
    """List which agent each session on this host is bound to.

    Example:
      rhizoctl session list --json
    """
    found = call("session.list")
    rows = [
        (key, each["agent"], each["project"], each["updated_at"]) for key, each in found.items()
    ]
    headings = ("SESSION", "AGENT", "PROJECT", "UPDATED")
    output.result(found, output.table(headings, rows, "No sessions are bound."))


@app.command()
def visibility(
    given: Annotated[list[str] | None, words("[SESSION] [private|public]")] = None,
) -> None:
    """Hide a session from following, history and paired hosts, or show it again.

    SESSION is a name or an id. Left out, it is the session that this command runs in.

    Example:
      rhizoctl session visibility api private
    """
    choices = [word for word in given or [] if word.lower() in ("private", "public")]
    (choice,) = fill(choices, choice=None)
    others = [word for word in given or [] if word not in choices]
    if len(others) > 1:
        raise usage(f"{others[-1][:60]!r} is no visibility.", "Write private or public.")
    (session,) = fill(others, session=None)
    chosen = call("session.visibility", session=session, visibility=choice and choice.lower())
    output.result(chosen, f"{chosen['session']} is {chosen['visibility']}.")
