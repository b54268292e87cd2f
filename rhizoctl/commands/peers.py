"""Manage paired hosts and invitations.

Example:
  rhizoctl peers list
"""

from typing import Annotated, Any

import typer

from rhizoctl.cli import output, pairing
from rhizoctl.cli.declarations import Argument, Option
from rhizoctl.cli.invocation import call

app = typer.Typer()
Host = Annotated[str, Argument(help="The host's name, or the start of its id.")]


@app.command("list")
def paired(
    everyone: Annotated[bool, Option("--all", "-a", help="List revoked hosts too.")] = False,
) -> None:
    """List the paired hosts, with the reason for each one that is not connected.

    Example:
      rhizoctl peers list --json
    """
    peers = call("peers.list", all=everyone)
    headings = ("HOST", "ID", "STATE", "ENDPOINT", "PROJECTS", "INTERRUPTS", "OUTBOX", "PROBLEM")
    output.result(peers, output.table(headings, map(_row, peers), "No host is paired."))


def _row(peer: dict[str, Any]) -> list[object]:
    return [
        peer["name"],
        peer["host_id"][:16],
        peer["state"],
        peer["endpoint"] or "",
        pairing.shared(peer),
        "yes" if peer["may_interrupt"] else "no",
        peer["outbox"],
        peer["problem"] or "",
    ]


@app.command()
def status() -> None:
    """Show this host's gateway: its mode, address and id. The exit code is 1 if it has a problem.

    Example:
      rhizoctl peers status
    """
    gateway = call("gateway.status")
    output.verdict(gateway, "\n".join(f"{key:<10} {text}" for key, text in gateway.items() if text))
    raise SystemExit(1 if gateway["problem"] else 0)


@app.command()
def allow(
    host: Host,
    projects: pairing.Projects = None,
    all_projects: Annotated[
        bool, Option("--all-projects", help="Let it see every project.")
    ] = False,
    interrupt: Annotated[
        bool | None,
        Option(
            "--interrupt/--no-interrupt",
            help="Let the other host's --immediate mail interrupt your agents' turns.",
        ),
    ] = None,
    coordination: Annotated[
        bool | None,
        Option(
            "--coordination/--no-coordination",
            help="Let it use this project's locks, queues and tasks: see `peers home`.",
        ),
    ] = None,
) -> None:
    """Change what a paired host may do. Any projects that you name replace its earlier list.

    Example:
      rhizoctl peers allow laptop --coordination
      rhizoctl peers allow alice --project shop --project docs --interrupt
    """
    peer = call(
        "peers.allow",
        host=host,
        projects=pairing.projects(projects),
        all_projects=all_projects,
        may_interrupt=interrupt,
        coordination=coordination,
    )
    text = f"{peer['name']} {pairing.describe(peer)}."
    if shared := ", ".join(peer["guest_in"]):
        text += f" With `rhizoctl peers home`, it can use this host's coordination in {shared}."
    output.result(peer, text)


@app.command()
def home(
    host: Annotated[
        str | None, Argument(help="The host to use. Without it, show which host is in use.")
    ] = None,
    clear: Annotated[
        bool, Option("--clear", help="Go back to this host's own locks, queues and tasks.")
    ] = False,
) -> None:
    """Use a paired host's locks, queues, tasks and decisions for this project.

    That host consents first, with `rhizoctl peers allow HOST --coordination`.

    Example:
      rhizoctl peers home devbox
    """
    found = call("peers.home", host=host, clear=clear)
    lines = [f"The home of project '{found['project']}' is {found['home'] or 'this host'}."]
    lines += [f"Its guests may be: {', '.join(found['guests'])}."] if found["guests"] else []
    output.result(found, "\n".join(filter(None, [*lines, found["problem"]])))


@app.command()
def revoke(host: Host) -> None:
    """End a pairing at once. Mail that waits for that host goes back to its senders.

    Example:
      rhizoctl peers revoke alice
    """
    peer = call("peers.revoke", host=host)
    output.result(peer | {"revoked": True}, f"Revoked {peer['name']}.")


@app.command()
def invitations() -> None:
    """List this host's invitations. Their codes cannot be shown, since they are not stored.

    Example:
      rhizoctl peers invitations
    """
    found = call("peers.invitations")
    rows = [
        [each["id"], each["state"], each["expires_at"], pairing.shared(each), each["used_by"] or ""]
        for each in found
    ]
    headings = ("ID", "STATE", "EXPIRES", "PROJECTS", "USED BY")
    output.result(found, output.table(headings, rows, "No invitations."))


@app.command()
def revoke_invite(
    invitation: Annotated[str, Argument(help="The invitation's id or code.")],
) -> None:
    """Withdraw an invitation. A host that has used it stays paired.

    Example:
      rhizoctl peers revoke-invite 5c0f3a91d27be468
    """
    found = call("peers.revoke_invitation", id=invitation)
    output.result(found | {"revoked": True}, f"Revoked invitation {found['id']}.")
