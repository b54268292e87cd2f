"""Elect one agent to a role, while others stand by to take over.

Example:
  rhizoctl leader acquire cluster_lead 30
"""

from typing import Annotated

import typer

from rhizoctl.cli import lease_options, output
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call, say, wants_json
from rhizoctl.cli.lease_options import Keep, Lease, LeaseArgument, Token, WaitInLine
from rhizoctl.commands._command_classes import WaitCommand
from rhizoctl.common.errors import RhizoError

app = typer.Typer()
Agent = Annotated[str | None, Option(help="The name to act under.")]


@app.command(cls=WaitCommand)
def acquire(
    role: str,
    seconds: LeaseArgument = None,
    lease: Lease = None,
    wait: WaitInLine = None,
    keep: Keep = False,
    agent: Agent = None,
) -> None:
    """Become the leader for SECONDS, 30 by default.

    With --wait, stand by until the present leader resigns or dies.

    Example:
      rhizoctl leader acquire cluster_lead --wait --keep
    """
    params = {
        "role": role,
        "lease": lease_options.either(seconds, lease),
        "keep": keep,
        "agent": agent,
    }
    try:
        output.result(call("leader.acquire", params | lease_options.waiting(wait)), "ELECTED")
    except RhizoError as error:
        if error.code == "held" and not wants_json():
            say(f"HELD:{error.details['holder']}")
        raise


@app.command(cls=WaitCommand)
def renew(
    role: str,
    seconds: LeaseArgument = None,
    lease: Lease = None,
    agent: Agent = None,
    token: Token = None,
) -> None:
    """Extend your time as leader, by default for the same time as before.

    Example:
      rhizoctl leader renew cluster_lead 30
    """
    params = {
        "role": role,
        "lease": lease_options.either(seconds, lease),
        "agent": agent,
        "token": token,
    }
    output.result(call("leader.renew", params), "RENEWED")


@app.command()
def resign(role: str, agent: Agent = None, token: Token = None) -> None:
    """Give up the role.

    Example:
      rhizoctl leader resign cluster_lead
    """
    output.result(call("leader.resign", role=role, agent=agent, token=token), "RESIGNED")


@app.command()
def status(role: str) -> None:
    """Print who leads, as JSON.

    Example:
      rhizoctl leader status cluster_lead
    """
    found = call("leader.status", role=role)
    output.json({name: value for name, value in found.items() if value is not None})
