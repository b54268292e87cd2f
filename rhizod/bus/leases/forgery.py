"""Reads for which a record that fails verification is an error.

`Transaction` leaves such a record out. That suits a listing, but a caller who names one record
would take the forgery for an ordinary absence, and act on that.
"""

from dataclasses import dataclass

from rhizod.base.rpc.errors import Refused
from rhizod.bus.leases.transactions import Record, Transaction


@dataclass(frozen=True)
class StrictReader:
    """Reads a transaction's collection, and raises `forged_record` on a forged record."""

    transaction: Transaction
    subject: str
    """What is read, to begin the error's message with."""
    fix: str

    async def all(self, model: type[Record], *words: str) -> list[Record]:
        forged_before = self.transaction.forged_count
        records = await self.transaction.all(model, *words)
        if self.transaction.forged_count > forged_before:
            message = f"{self.subject} failed verification: it was altered or damaged in Redis."
            raise Refused("forged_record", message, self.fix)
        return records

    async def get(self, model: type[Record], *words: str) -> Record | None:
        return next(iter(await self.all(model, *words)), None)
