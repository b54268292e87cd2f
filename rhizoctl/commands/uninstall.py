import typer

from rhizoctl import service
from rhizoctl.cli import installation, invocation
from rhizoctl.cli.arguments import csv
from rhizoctl.cli.installation import Agents, DryRun, Yes
from rhizoctl.client import stop_daemon
from rhizoctl.common.errors import usage
from rhizoctl.common.home import Home


def main(agents: Agents = None, yes: Yes = False, dry_run: DryRun = False) -> None:
    """Undo `setup`, `hook install` and `guide install`, in every repository, and stop the daemon.

    Your own settings, and Rhizo's mail, config and secret, stay. With --agents, only those
    harnesses are changed.

    Example:
      rhizoctl uninstall --dry-run
    """
    if agents is not None and not csv(agents):
        raise usage("--agents names no harness.", "Try --agents claude,codex.")
    home, choice = Home(), {"harnesses": csv(agents) or None, "everywhere": True}
    manager = service.manager(home)
    has_service = not agents and manager.file.exists()
    planned = [f"Will remove the service: {manager.file}"] if has_service else []

    report = installation.call("setup.uninstall", **choice, dry_run=True)
    if dry_run:
        installation.finish(report, planned=True, more=planned)
        return
    if (installation.changes(report) or has_service) and not yes:
        invocation.say("\n".join([installation.describe(report, planned=True), *planned]))
        if not installation.confirm("Go ahead?", default=True):
            raise typer.Abort

    report, more = installation.call("setup.uninstall", **choice), []
    if has_service:
        manager.uninstall()
        more.append(f"Removed the service: {manager.file}")
    if not agents:
        stop_daemon(home)
        kept = home.root or f"{home.config} and {home.data}"
        more.append(f"The daemon is stopped. To erase its mail and secret too, delete {kept}")
    installation.finish(report, more=more)
