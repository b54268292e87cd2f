import time
from typing import Any

from rhizoctl.cli import output
from rhizoctl.cli.invocation import call
from rhizoctl.common.text import duration

HEADINGS = ("LOCK", "HOLDER", "HELD", "LEFT", "TOKEN", "REASON")


def main() -> None:
    """List who holds which lock, and for how long.

    Example:
      rhizoctl locks
    """
    locks = call("lock.list")
    output.result(locks, output.table(HEADINGS, map(_row, locks), "No locks are held."))


def _row(lock: dict[str, Any]) -> list[object]:
    return [
        lock["name"],
        f"{lock['holder']} (command)" if lock["command"] else lock["holder"],
        duration(max(time.time() - lock["acquired_at"], 0)),
        duration(lock["ttl"]),
        lock["fencing_token"],
        lock["reason"],
    ]
