from dataclasses import asdict
from typing import Annotated

from rhizoctl.cli import daemon_checks, installation, output, tables
from rhizoctl.cli.colour import StyledText
from rhizoctl.cli.declarations import Argument
from rhizoctl.cli.doctor_report import describe
from rhizoctl.common.errors import REFUSED, UNREACHABLE
from rhizoctl.common.findings import Finding
from rhizoctl.common.home import Home

_OUT_OF_REACH = {
    *("daemon_failed", "daemon_stuck", "socket_missing", "socket_blocked"),
    *("store_unreachable", "store_denied", "store_is_cluster"),
}


def main(
    name: Annotated[
        str | None, Argument(help="Explain why this agent is or is not receiving its mail.")
    ] = None,
) -> None:
    """Check the daemon, the server, the secret, the harnesses and the peers.

    Each problem comes with a code and a fix. The exit code is 1 after a failure, or 3 if the daemon
    or Redis cannot be reached. Warnings leave it at 0.

    Example:
      rhizoctl doctor
      rhizoctl doctor worker-1
    """
    home = Home()
    found, client = daemon_checks.reach_daemon(home)
    if name is None:
        found += daemon_checks.check_service(home)
    if client and name is None:
        found += (Finding(**each) for each in client.call("doctor.check", installation.place()))
    elif client:
        reply = client.call("doctor.agent", installation.place(), name=name)
        found = [Finding(**each) for each in reply]

    failures = {each.code for each in found if each.level == "failure"}
    report = {"ok": not failures, "findings": list(map(asdict, found))}
    output.verdict(report, StyledText.of_lines(describe(found, tables.terminal_width())))
    if failures:
        raise SystemExit(UNREACHABLE if failures & _OUT_OF_REACH else REFUSED)
