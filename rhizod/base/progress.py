"""Telling clients what the daemon is doing for them while they wait.

Slow work runs as a `Step` that is about something, such as a worktree's folder. A client's call
follows the subjects that it waits for, and the client is sent the state of their steps until the
call ends. The work need not know who waits for it, so a landing can show the merge queue's gate.
"""

import itertools
import logging
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import trio

log = logging.getLogger(__name__)

SHOWN_AFTER = 1
"""Seconds for which work must have run before it is reported. Quick commands stay silent."""
UPDATE_INTERVAL = 0.5
EVERYONE = "everyone"
"""The subject of a step that any call may be waiting for, such as a download."""


@dataclass(eq=False)
class Step:
    """A piece of slow work that is under way."""

    id: int
    subject: Hashable
    text: str
    latest_output: Callable[[], str]
    """Returns the last line that the work has printed, with secrets masked."""
    began: float = field(default_factory=trio.current_time)

    @property
    def seconds(self) -> float:
        return trio.current_time() - self.began


@dataclass(eq=False)
class _Interest:
    """What one call waits for. It is shown as one line, which begins with `label`."""

    label: str
    subjects: tuple[Hashable, ...]


class ProgressFollower:
    """One client's view of the steps. `send` is given its lines whenever they change."""

    def __init__(self, send: Callable[[list[dict[str, Any]]], None]) -> None:
        self._send = send
        self._interests = [_Interest("", (EVERYONE,))]
        self._sent: list[dict[str, Any]] = []

    @contextmanager
    def following(self, *subjects: Hashable, label: str = "") -> Iterator[None]:
        self._interests.append(interest := _Interest(label, subjects))
        try:
            yield
        finally:
            self._interests.remove(interest)

    def update(self, steps: list[Step]) -> None:
        lines = []
        for interest in self._interests:
            # Steps nest, and the innermost says most exactly what is being done.
            matching = [step for step in steps if step.subject in interest.subjects]
            if matching and matching[0].seconds >= SHOWN_AFTER:
                lines.append(_line(interest.label, matching[-1]))
        if lines != self._sent:
            self._sent = lines
            self._send(lines)


def _line(label: str, step: Step) -> dict[str, Any]:
    text = f"{label}: {step.text}" if label else step.text
    return {
        "id": step.id,
        "text": text,
        "seconds": int(step.seconds),
        "output": step.latest_output(),
    }


class Progress:
    """The daemon's running steps, and the clients that want to hear of them."""

    def __init__(self, spawn: Callable[[Callable[[], Awaitable[None]]], None]) -> None:
        self.audience: set[Callable[[str], None]] = set()
        """A callback for each connected client that wants the notices of `announce`."""
        self.followers: set[ProgressFollower] = set()
        self._spawn = spawn
        self._steps: list[Step] = []
        self._ids = itertools.count(1)
        self._is_reporting = False

    def announce(self, text: str) -> None:
        """Log a notice, and send it to every client that wants notices."""
        log.info("%s", text)
        for tell in self.audience:
            tell(text)

    @contextmanager
    def step(
        self, subject: Hashable, text: str, latest_output: Callable[[], str] = lambda: ""
    ) -> Iterator[None]:
        """Report the block as a step to those who follow `subject`."""
        self._steps.append(step := Step(next(self._ids), subject, text, latest_output))
        try:
            if not self._is_reporting:
                self._spawn(self._report)
                self._is_reporting = True
            yield
        finally:
            self._steps.remove(step)

    def outermost(self, subject: Hashable) -> Step | None:
        """Return the step about `subject` that began first, if any is running."""
        return next((step for step in self._steps if step.subject == subject), None)

    async def _report(self) -> None:
        try:
            while self._steps:
                await trio.sleep(UPDATE_INTERVAL)
                for follower in self.followers:
                    follower.update(self._steps)
        finally:
            self._is_reporting = False
