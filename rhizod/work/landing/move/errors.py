"""The error that holds a landing back until its cause has gone."""

from collections.abc import Iterator
from contextlib import contextmanager

from rhizod.base.rpc.errors import Refused


class Blocked(Exception):
    """The branch cannot move now. The text says why, and what the person can do about that."""

    def __init__(self, reason: str, *, retry_after: float | None = None) -> None:
        """`retry_after` is for a cause that is known to last, in seconds."""
        super().__init__(reason)
        self.retry_after = retry_after


@contextmanager
def failures_as_blocked() -> Iterator[None]:
    """Raise `Blocked` for a failure of git or the disk, which is not the landing's fault."""
    try:
        yield
    except Refused as refusal:
        raise Blocked(f"{refusal.message}\n{refusal.hint}") from None
    except OSError as error:
        place = error.filename or "the repository's disk"
        message = f"Cannot use {place}: {error.strerror}. Fix that, and it is tried again."
        raise Blocked(message) from None
