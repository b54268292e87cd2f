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
        """Return the records under `words`.

        This read bypasses the transaction. Inside a change, call `get` first, so that the commit
        is refused if the collection has changed since.
        """
        return await self._strict().all(model, *words)

    async def get(self, model: type[Record], *words: str) -> Record | None:
        """Return one record, for use inside a change. Only a missing record is read twice."""
        return await self.transaction.get(model, *words) or await self.peek(model, *words)

    async def peek(self, model: type[Record], *words: str) -> Record | None:
        """Return one record, bypassing the transaction as `all` does."""
        return await self._strict().get(model, *words)

    def _strict(self) -> Transaction:
        return Transaction(self.transaction.project, self.transaction.name, warn=self._refuse)

    async def _refuse(self, warning: str) -> None:
        message = f"{self.subject} failed verification: it was altered or damaged in Redis."
        raise Refused("forged_record", message, self.fix)
