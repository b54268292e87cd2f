"""A stopwatch that can be stored, and that stops by itself unless it is set again."""

from rhizod.base.rpc.registry import Model


class Stopwatch(Model):
    """Adds up time on the monotonic clock.

    That clock stands still while the machine sleeps, and is the same for all processes until a
    reboot. So a stopwatch runs on while the daemon restarts, but must not outlast a reboot running.
    """

    seconds: float = 0
    """The time that it showed at `set_at`."""
    set_at: float = 0
    runs_for: float = 0

    def read(self, now: float) -> float:
        return self.seconds + min(max(now - self.set_at, 0), self.runs_for)

    def running(self, now: float, at_most: float) -> "Stopwatch":
        return Stopwatch(seconds=self.read(now), set_at=now, runs_for=at_most)

    def stopped(self, at: float) -> "Stopwatch":
        """`at` may be in the past, but takes back nothing from before it was last set."""
        return Stopwatch(seconds=self.read(at))
