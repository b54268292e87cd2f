"""Take turns to speak in a room.

Example:
  rhizoctl floor request design_room 30
"""

import math
from typing import Annotated

import typer

from rhizoctl.cli import lease_options, output, times
from rhizoctl.cli.arguments import required
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call
from rhizoctl.cli.lease_options import Keep, Lease, LeaseArgument, Token
from rhizoctl.commands._command_classes import WaitCommand

app = typer.Typer()
Force = Annotated[bool, Option("--force", "-f", help="Do so even if another agent has the floor.")]


@app.command(cls=WaitCommand)
def request(
    room: str,
    seconds: LeaseArgument = None,
    lease: Lease = None,
    wait: Annotated[
        float | None,
        Option(parser=times.seconds, help="Seconds to wait at most; 0 does not wait."),
    ] = None,
    keep: Keep = False,
) -> None:
    """Wait for your turn, and hold the floor for SECONDS, 60 by default.

    Example:
      rhizoctl floor request design_room 30 --wait 120
    """
    waiting = lease_options.waiting(math.inf if wait is None else wait)
    held = call(
        "floor.request", waiting, room=room, lease=lease_options.either(seconds, lease), keep=keep
    )
    output.result(held, f"ACQUIRED: {held['holder']} holds floor in {held['name']}")


@app.command(cls=WaitCommand)
def renew(room: str, seconds: LeaseArgument = None, token: Token = None) -> None:
    """Keep the floor for longer.

    Example:
      rhizoctl floor renew design_room 30
    """
    output.result(call("floor.renew", room=room, lease=seconds, token=token), "RENEWED")


@app.command("yield")
def yield_floor(room: str, force: Force = False, lease: Lease = None, token: Token = None) -> None:
    """Hand the floor to the agent that has waited longest.

    Example:
      rhizoctl floor yield design_room
    """
    done = call("floor.yield", room=room, force=force, lease=lease, token=token)
    output.result(done, f"PASSED:{done['passed_to']}" if done["passed_to"] else "YIELDED")


@app.command("pass")
def pass_floor(
    room: str,
    agent: Annotated[str | None, Argument()] = None,
    to: Annotated[str | None, Option(help="Another way to give AGENT.")] = None,
    force: Force = False,
    lease: Lease = None,
    token: Token = None,
) -> None:
    """Hand the floor to a named agent, whether or not that agent is waiting for it.

    Example:
      rhizoctl floor pass design_room specialist_bob
    """
    recipient = required(to or agent, "AGENT")
    done = call("floor.yield", room=room, to=recipient, force=force, lease=lease, token=token)
    output.result(done, f"PASSED:{done['passed_to']}")


@app.command()
def status(room: str) -> None:
    """Print who has the floor and who waits, as JSON.

    Example:
      rhizoctl floor status design_room
    """
    output.json(call("floor.status", room=room))
