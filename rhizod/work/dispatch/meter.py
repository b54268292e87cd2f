"""What one session has used for one attempt at a task. There is no I/O here."""

from collections.abc import Callable
from typing import Any

from rhizod.base.rpc.registry import Model
from rhizod.bus.mail.message import derive_id
from rhizod.work.tasks.records import SessionUsage

MOST_TOKENS = 2**53


class MeterReading(Model):
    """A session's counters at one moment. They begin at zero, also in a resumed conversation."""

    at: float
    seconds: float = 0
    tokens: int | None = None
    """Those that its events have reported. None while it has no total."""


class Meter(Model):
    """The stretch of a session's life that is charged to an attempt, from `first` to `last`."""

    project_key: str
    task: str
    attempt: int
    token: int
    """Of the task's lease."""
    agent: str
    harness: str
    session: str
    session_began_at: float
    """A conversation that is resumed keeps its key, and has new counters."""
    transcript: str | None = None
    first: MeterReading
    last: MeterReading
    waited: float = 0
    """Those of the session's seconds in which one of its commands waited for its landing."""
    is_in_turn: bool = False
    is_released: bool = False
    """The lease has ended. The rest of that turn is still charged."""
    is_stopped: bool = False
    """`last` is final."""
    logged_tokens: int | None = None
    """Those that the transcript has shown, up to `logged_until`."""
    logged_until: float = 0

    @property
    def key(self) -> str:
        run = (self.session, str(self.session_began_at))
        return derive_id(self.harness, self.project_key, str(self.token), *run)

    @property
    def usage(self) -> SessionUsage | None:
        """None if nothing is known: the session has neither worked nor ever counted a token."""
        seconds = max(self.last.seconds - self.first.seconds - self.waited, 0)
        tokens = self.logged_tokens
        if tokens is None and self.last.tokens is not None:
            tokens = self.last.tokens - (self.first.tokens or 0)
        if tokens is None and not seconds:
            return None
        tokens = tokens and min(tokens, MOST_TOKENS)
        return SessionUsage(session=self.key, harness=self.harness, seconds=seconds, tokens=tokens)

    def changed(self, **changes: Any) -> "Meter":
        return self.model_copy(update=changes)

    def advanced_to(self, reading: MeterReading, *, is_waiting: bool = False) -> "Meter":
        """Return the meter with a new reading. With `is_waiting`, the time since is not charged.

        A session that died unseen has lost its last seconds, and those are kept here.
        """
        seconds = max(self.last.seconds, reading.seconds)
        waited = self.waited + (seconds - self.last.seconds if is_waiting else 0)
        return self.changed(last=reading.model_copy(update={"seconds": seconds}), waited=waited)

    def with_logged(self, tokens_between: Callable[[float, float], int]) -> "Meter":
        """Count the transcript's requests by their times, since lines may be written late.

        What was counted before is kept, even if a transcript has lost those lines since.
        """
        known_until = max(self.logged_until, self.first.at)
        earlier = max(tokens_between(self.first.at, known_until), self.logged_tokens or 0)
        tokens = earlier + tokens_between(known_until, self.last.at)
        return self.changed(logged_tokens=tokens, logged_until=max(self.last.at, known_until))
