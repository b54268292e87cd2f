"""Start, stop and inspect the daemon. Any other command starts it when needed.

Example:
  rhizoctl daemon status --json
"""

from pathlib import Path
from typing import Annotated, Any

import typer

from rhizoctl.cli import invocation, output
from rhizoctl.cli.declarations import Option
from rhizoctl.client import stop_daemon
from rhizoctl.common import build
from rhizoctl.common.errors import RhizoError
from rhizoctl.common.home import Home

app = typer.Typer()


@app.command()
def start() -> None:
    """Start the daemon and its Redis server, unless they are running.

    Example:
      rhizoctl daemon start
    """
    invocation.call("store.ping")
    _show(invocation.call("daemon.status"))


@app.command()
def stop() -> None:
    """Stop the daemon and its private server. Waiting commands resume when it is back.

    Example:
      rhizoctl daemon stop
    """
    stopped = stop_daemon(Home())
    output.result({"stopped": stopped}, "Stopped." if stopped else "The daemon is not running.")


@app.command()
def restart() -> None:
    """Restart the daemon, for example after you change a daemon-wide setting. Nothing is lost.

    Example:
      rhizoctl daemon restart
    """
    stop_daemon(Home())
    start()


@app.command()
def status() -> None:
    """Show the daemon and its Redis server. The exit code is 3 if the daemon is not running.

    Example:
      rhizoctl daemon status --json | jq .pid
    """
    try:
        _show(invocation.new_client(autostart=False).call("daemon.status"))
    except RhizoError:
        if invocation.wants_json():
            output.json({"running": False, "pid": None, "socket": Home().socket})
        raise


@app.command()
def logs(
    lines: Annotated[int, Option("--lines", "-n", min=1, help="How many lines to print.")] = 100,
) -> None:
    """Print the end of the daemon's log.

    Example:
      rhizoctl daemon logs -n 20
    """
    log = Path(Home().log)
    last = log.read_text(errors="replace").splitlines()[-lines:] if log.exists() else []
    output.result({"path": str(log), "lines": last}, "\n".join(last) or f"{log} is empty.")


def _show(status: dict[str, Any]) -> None:
    store = status["store"]
    lines = [
        f"rhizod {build.describe(*build.of(status))} is running, pid {status['pid']}",
        f"socket  {status['socket']}",
        f"log     {status['log']}",
        f"store   {store['url']}" + (f", pid {store['pid']}" if store["pid"] else ""),
    ]
    output.result(status, "\n".join(lines))
