"""Run the daemon from login, under systemd or launchd.

Example:
  rhizoctl service install
"""

import typer

from rhizoctl import service
from rhizoctl.cli import output
from rhizoctl.common.errors import RhizoError
from rhizoctl.common.home import Home

app = typer.Typer()


@app.command()
def install() -> None:
    """Install and start the service. It takes over from a daemon that is running.

    Example:
      rhizoctl service install
    """
    service.manager(Home()).install()
    status()


@app.command()
def uninstall() -> None:
    """Stop and remove the service. Data stays, and commands start the daemon as before.

    Example:
      rhizoctl service uninstall
    """
    if (manager := service.manager(Home())).file.exists():
        manager.uninstall()
    status()


@app.command()
def start() -> None:
    """Start the service.

    Example:
      rhizoctl service start
    """
    _installed().start()
    status()


@app.command()
def stop() -> None:
    """Stop the service, until the next command or login starts it.

    Example:
      rhizoctl service stop
    """
    _installed().stop()
    status()


@app.command()
def status() -> None:
    """Show whether the service is installed and active.

    Example:
      rhizoctl service status --json
    """
    manager = service.manager(Home())
    installed = manager.file.exists()
    active = installed and manager.is_active()
    text = f"The service is installed and {'active' if active else 'not active'}: {manager.file}"
    output.result(
        {"installed": installed, "active": active, "file": str(manager.file)},
        text if installed else "The service is not installed.",
    )


def _installed() -> service.Manager:
    if not (manager := service.manager(Home())).file.exists():
        hint = "Run `rhizoctl service install`."
        raise RhizoError("service_not_installed", "The service is not installed.", hint)
    return manager
