from typing import Annotated

from rhizoctl.cli import invocation, output, pairing
from rhizoctl.cli.declarations import Option
from rhizoctl.common import durations
from rhizoctl.common.errors import usage


def main(
    expires: Annotated[
        str, Option(help="How long the invitation lasts, such as 10m or 2h. The most is 24h.")
    ] = "10m",
    projects: pairing.Projects = None,
    interrupt: pairing.Interrupt = False,
    name: pairing.HostName = None,
) -> None:
    """Invite another host to pair with this one. The invitation works once.

    Example:
      rhizoctl invite --expires 10m --project shop
    """
    seconds = durations.parse(expires)
    if seconds is None or not 1 <= seconds <= durations.UNITS["d"]:
        raise usage(f"--expires {expires[:40]!r} is not a time from 1s to 24h.", "Write it as 10m.")
    invitation = invocation.call(
        "peers.invite",
        expires=seconds,
        projects=pairing.projects(projects),
        may_interrupt=interrupt,
        name=name,
    )
    output.result(invitation, f"rhizoctl join {invitation['code']}")
    invocation.say(
        f"Share that privately. It works once, until {invitation['expires_at']}.\n"
        f"The host that runs it {pairing.describe(invitation)}."
    )
