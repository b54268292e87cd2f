from typing import Annotated, Any, Literal

import typer

from rhizoctl import service
from rhizoctl.cli import installation, invocation, output
from rhizoctl.cli.arguments import csv
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.installation import Agents, DryRun, Yes
from rhizoctl.common.errors import usage
from rhizoctl.common.home import Home

_NONE_FOUND = "Found no harness. Name one with --agents, such as --agents claude,codex."


def main(
    agents: Agents = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    with_service: Annotated[
        bool | None, Option("--service/--no-service", help="Run the daemon from login.")
    ] = None,
    gateway_mode: Annotated[
        Literal["off", "lan", "tailscale"] | None,
        Option(help="The network over which paired hosts connect to this one."),
    ] = None,
    gateway_listen: Annotated[str | None, Option(metavar="HOST:PORT")] = None,
    gateway_advertise: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT",
            help="The address of this host that its invitations give to other hosts.",
        ),
    ] = None,
) -> None:
    """Connect your coding agents: install hooks, plugins, the MCP server and the skill.

    It finds the harnesses that you have, shows what it will change, and asks. With only gateway
    options, it sets those and nothing else.

    Example:
      rhizoctl setup
      rhizoctl setup --agents claude,codex --yes
    """
    gateway = {"mode": gateway_mode, "listen": gateway_listen, "advertise": gateway_advertise}
    wants_gateway = any(value is not None for value in gateway.values())
    if agents is not None and not csv(agents):
        raise usage("--agents names no harness.", "Try --agents claude,codex.")
    if wants_gateway and not (agents or yes or with_service or dry_run):
        configured = invocation.call("gateway.configure", gateway)
        output.result(configured, _gateway(configured))
        return

    harnesses = csv(agents) or None
    report = installation.call("setup.install", harnesses=harnesses, dry_run=True)
    found = report["harnesses"]
    invocation.say(f"Setting up {', '.join(found)}." if found else _NONE_FOUND)
    if dry_run:
        others = {"install the service": with_service, "configure the gateway": wants_gateway}
        installation.finish(report, planned=True, more=[f"Will {k}." for k in others if others[k]])
        return
    manager = service.manager(Home())
    if installation.changes(report) and not yes:
        invocation.say(installation.describe(report, planned=True))
        if not installation.confirm("Go ahead?", default=True):
            raise typer.Abort
        if with_service is None and not manager.file.exists():
            with_service = installation.confirm("Also run the daemon from login?", default=False)

    more = []
    if wants_gateway:
        more.append(_gateway(configured := invocation.call("gateway.configure", gateway)))
    report = installation.call("setup.install", harnesses=harnesses)
    if installation.changes(report):
        more.append("Agents started from now on appear in `rhizoctl who`.")
        more.append("To have a team take tasks to main, run `rhizoctl init` in your repository.")
    try:
        installation.finish(report | ({"gateway": configured} if wants_gateway else {}), more=more)
    finally:
        if with_service:
            manager.install()
            invocation.say(f"The service is installed: {manager.file}")


def _gateway(configured: dict[str, Any]) -> str:
    shown = (f"{key} {configured[key]}" for key in ("listen", "advertise") if configured.get(key))
    return f"Gateway: {', '.join([configured['mode'], *shown])}."
