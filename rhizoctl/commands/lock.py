from contextlib import suppress
from typing import Annotated, Any

from rhizoctl.cli import lease_options, output, times
from rhizoctl.cli.arguments import Raw, fill, required, words
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call
from rhizoctl.cli.lease_options import Keep, RunId, Token, WaitInLine, whole_number
from rhizoctl.common.errors import RhizoError, usage

RUNS_A_COMMAND = True


def main(
    given: Annotated[list[str], words("NAME [SECONDS] [-- COMMAND] | check NAME TOKEN")],
    fencing: Annotated[
        bool, Option("--fencing", "-f", help="Print the lock's fencing token.")
    ] = False,
    wait: WaitInLine = None,
    keep: Keep = False,
    renew: Annotated[bool, Option("--renew", help="Extend a lock that you hold.")] = False,
    reason: Annotated[
        str | None, Option(help="Why you hold the lock. Agents that it blocks see this.")
    ] = None,
    token: Token = None,
    run_id: RunId = None,
    raw: Raw = False,
) -> None:
    """Take a lock for SECONDS, 30 by default, or for as long as COMMAND runs.

    NAME is any name, or `file:` and a path, a folder or a glob. `lock check` exits with 0 only if
    TOKEN still holds the lock.

    Example:
      rhizoctl lock file:src/router.ts 60
      rhizoctl lock db_migration --wait -- ./migrate.sh
      rhizoctl lock check db_migration 1798230264000000
    """
    command = lease_options.command()
    if given[0] == "check":
        if command:
            raise usage("`lock check` runs no command.", "Write && in place of --.")
        name, number = fill(given[1:], name=None, token=None)
        token = whole_number(required(number or (token and str(token)) or None, "TOKEN"), "TOKEN")
        lease = call("lock.check", name=name, token=token)
        return output.result(lease, f"VALID {lease['name']} held by {lease['holder']}")
    name, seconds = fill(given, name=None, seconds=None)
    ttl = None if seconds is None else times.whole_seconds(seconds)
    params = {"name": name, "ttl": ttl, "keep": keep}
    if renew and (command or wait):
        raise usage("--renew takes neither --wait nor a command.", "Leave one of them out.")
    if token and not renew:
        raise usage("--token is for --renew.", "A new lock gets a new token.")
    if renew:
        lease = call("lock.renew", params, token=token)
    else:
        params |= {"reason": reason, "run_id": run_id} | lease_options.waiting(wait)
        if command:
            raise SystemExit(_run_holding(params, command, run_id))
        lease = call("lock.acquire", params)
    text = f"{'RENEWED' if renew else 'LOCKED'} {lease['name']} by {lease['holder']}"
    if fencing:
        text = lease["fencing_token"] if raw else f"{text} (fencing: {lease['fencing_token']})"
    return output.result(lease, text)


def _run_holding(params: dict[str, Any], command: list[str], run_id: str | None) -> int:
    """Take the lock, run `command` under it, release it, and return the command's exit code."""
    from rhizoctl.cli.supervision import Supervisor

    supervisor, ending = Supervisor(), None
    lease = supervisor.client.call("lock.acquire", params, command=True)
    try:
        outcome = supervisor.run(command, lease, run_id)
        ending = outcome.ending
    finally:
        if ending != "lost":
            with suppress(RhizoError):  # the lock is freed anyway when this process ends
                supervisor.client.call(
                    "lock.release", name=params["name"], token=lease["fencing_token"]
                )
    if ending == "lost":
        message = f"Lock '{lease['name']}' was lost, so the command was stopped."
        raise RhizoError("lease_lost", message, "Check what it left behind, and run it again.")
    if ending == "cancelled":
        message = f"Run '{run_id}' was cancelled, so the command was stopped."
        raise RhizoError("run_cancelled", message, f"See `rhizoctl cancel check {run_id}`.")
    return outcome.code
