import re
from typing import Annotated

import typer

from rhizoctl import invocation, output, pairing
from rhizoctl.errors import usage

UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def main(
    expires: Annotated[str, typer.Option(help="Such as 90s, 10m or 2h; at most 24h.")] = "10m",
    projects: pairing.Projects = None,
    interrupt: pairing.Interrupt = False,
    name: pairing.HostName = None,
) -> None:
    """Invite another host to pair with this one. The invitation works once.

    Example:
      rhizoctl invite --expires 10m --project shop
    """
    invitation = invocation.call(
        "peers.invite",
        expires=_seconds(expires),
        projects=pairing.projects(projects),
        may_interrupt=interrupt,
        name=name,
    )
    output.result(invitation, f"rhizoctl join {invitation['code']}")
    invocation.say(
        f"Share that privately. It works once, until {invitation['expires_at']}.\n"
        f"The host that runs it {pairing.describe(invitation)}."
    )


def _seconds(text: str) -> float:
    parts = re.findall(r"([0-9]+(?:\.[0-9]+)?)([smhd]?)", plain := "".join(text.lower().split()))
    seconds = sum(float(number) * UNITS[unit] for number, unit in parts)
    if "".join(map("".join, parts)) != plain or not 1 <= seconds <= UNITS["d"]:
        raise usage(f"--expires {text[:40]!r} is not a time from 1s to 24h.", "Write it as 10m.")
    return seconds
