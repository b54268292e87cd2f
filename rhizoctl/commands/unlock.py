from typing import Annotated

from rhizoctl.cli import output
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call
from rhizoctl.cli.lease_options import Token


def main(
    name: str,
    token: Token = None,
    force: Annotated[
        bool,
        Option(
            "--force", help="Release the lock even if another agent holds it. That agent is told."
        ),
    ] = False,
) -> None:
    """Give up a lock.

    Example:
      rhizoctl unlock file:src/router.ts
    """
    lease = call("lock.release", name=name, token=token, force=force)
    output.result(lease, f"UNLOCKED {lease['name']}")
