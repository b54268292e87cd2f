from typing import Annotated

import typer

from rhizoctl import output
from rhizoctl.invocation import call
from rhizoctl.leasing import Token


def main(
    name: str,
    token: Token = None,
    force: Annotated[
        bool, typer.Option("--force", help="Whoever holds it. They are told.")
    ] = False,
) -> None:
    """Give up a lock.

    Example:
      rhizoctl unlock file:src/router.ts
    """
    lease = call("lock.release", name=name, token=token, force=force)
    output.result(lease, f"UNLOCKED {lease['name']}")
