"""A session's turns, condition and wakes, as a state machine with no I/O.

The runtime tells `SessionState` what happened, and asks what may happen next. Nothing else assigns
its fields. Harnesses repeat, drop and reorder their events, so a signal that `TRANSITIONS` does not
list for the current phase is no error: it changes nothing.
"""

import math
import time
from enum import Enum, auto
from typing import Protocol

from rhizod.base.rpc.registry import Model
from rhizod.core.agents.roster import Condition
from rhizod.harness.sessions.obstacles import (
    LATEST_TIME,
    LONGEST_TEXT,
    Dialog,
    Failure,
    Limit,
    Question,
)
from rhizod.harness.sessions.stopwatch import Stopwatch

WORKS_FOR = 5 * 60
"""Seconds after its last sign of life for which a session in a turn counts as working."""
TOOL_WORKS_FOR = 30 * 60
"""Replaces `WORKS_FOR` while a tool or background work runs. `still_runs` extends it."""
STOP_TIMEOUT = 5
"""Seconds for which mail is kept from a turn that is being stopped, since it would go unread."""
MAX_CONTINUATIONS = 5
"""How often in a row mail may continue a turn, with no tool call between.

Beyond this, some harnesses drop the mail unread, and others never end the turn.
"""
FIRST_RETRY = 2
"""Seconds before a wake is retried. Claude Code hears a bell only after half a second's quiet."""
LAST_RETRY = 60
FIRST_LIMIT_RETRY = 60
LAST_LIMIT_RETRY = 30 * 60
ESC_HOLDS_FOR = 2 * 60
"""Seconds after the person interrupts a turn during which only urgent mail wakes the session."""
MAX_DIALOGS = 32
MAX_TOOLS = 32
MAX_BACKGROUND = 100
LONGEST_TOOL_NAME = 100


class Phase(Enum):
    IDLE = auto()
    BUSY = auto()
    STOPPING = auto()
    """Rhizo has asked the harness to interrupt the turn."""


class Signal(Enum):
    TURN_BEGAN = auto()
    TURN_ENDED = auto()
    STOP_ASKED = auto()
    STOP_FAILED = auto()


TRANSITIONS = {
    Phase.IDLE: {Signal.TURN_BEGAN: Phase.BUSY},
    Phase.BUSY: {Signal.TURN_ENDED: Phase.IDLE, Signal.STOP_ASKED: Phase.STOPPING},
    Phase.STOPPING: {
        Signal.TURN_ENDED: Phase.IDLE,
        Signal.STOP_ASKED: Phase.STOPPING,
        Signal.STOP_FAILED: Phase.BUSY,
    },
}


class Clock(Protocol):
    """The `time` module, or a test's fake. Times that outlive the daemon use the wall clock."""

    def time(self) -> float: ...

    def monotonic(self) -> float: ...


class Unwakeable(Exception):
    """Why a session cannot be woken now. Senders are shown the text, and the mail stays queued."""

    def __init__(self, reason: str, fix: str = "Give it any prompt: mail comes with it.") -> None:
        super().__init__(reason)
        self.fix = fix


class RunningTool(Model):
    """A tool call that has begun and not ended. Its arguments are never kept."""

    name: str
    since: float


class Circumstances(Model):
    """The stored facts that decide a session's condition, apart from whether it is in a turn."""

    dialogs: list[Dialog] = []
    tools: list[RunningTool] = []
    turn_began_at: float = 0
    turn_ended_at: float = 0
    background: list[str] = []
    """The ids of the commands and subagents that outlasted the last turn."""
    dismissed: list[str] = []
    """Those of them that no longer count as work, such as a server that was left running."""
    stalled_since: float | None = None
    """When the session's silence became too long."""
    question: Question | None = None
    limit: Limit | None = None
    is_retrying: bool = False
    """A turn has begun since the limit's last failure, and has not failed."""
    escaped_at: float | None = None
    """When the person interrupted the last turn, as with Esc."""
    prompted_at: float | None = None
    person_began_turn: bool = False
    last_words: str = ""
    tokens: int | None = None
    """The conversation's total, from before this session too if it was resumed."""
    tokens_reported: int | None = None
    """By how much the totals in the session's events have risen."""
    working_time: Stopwatch = Stopwatch()
    unguarded_since: float | None = None
    stop_reason: str = ""
    """Why Rhizo ordered the running turn, or else the last, to stop."""


class SessionState:
    """The state machine of one session."""

    def __init__(
        self,
        active_at: float,
        *,
        busy: bool = False,
        briefed: bool = False,
        circumstances: Circumstances | None = None,
        clock: Clock = time,
    ) -> None:
        self._clock = clock
        self._phase = Phase.BUSY if busy else Phase.IDLE
        self._phase_since = clock.monotonic()
        self._active_at = active_at
        self._silent_since = self._phase_since - max(clock.time() - active_at, 0)
        self._seen_running_at = 0.0
        self._briefed = briefed
        self._continuations = 0
        self._wake_attempts = 0
        self._next_wake_at = self._phase_since
        self._problem: Unwakeable | None = None
        self._problem_since = 0.0
        self._circumstances = (circumstances or Circumstances()).model_copy()
        self._paused = False

    # Turns.

    @property
    def busy(self) -> bool:
        return self._phase is not Phase.IDLE

    @property
    def active_at(self) -> float:
        return self._active_at

    @property
    def quiet_for(self) -> float:
        return self._clock.time() - self._active_at

    @property
    def tool(self) -> RunningTool | None:
        """The tool call that has been running longest."""
        return next(iter(self._circumstances.tools), None)

    @property
    def turn_began_at(self) -> float:
        return self._circumstances.turn_began_at

    @property
    def turn_ended_at(self) -> float:
        return self._circumstances.turn_ended_at

    @property
    def is_occupied(self) -> bool:
        """Whether the session is in a turn, or its commands or subagents run on after one."""
        return self.busy or self.awaits_background

    @property
    def is_working(self) -> bool:
        known_at = max(self._active_at, self._seen_running_at)
        return self.is_occupied and self._clock.time() - known_at < self._longest_silence

    @property
    def _longest_silence(self) -> float:
        return TOOL_WORKS_FOR if self.tool or self.awaits_background else WORKS_FOR

    @property
    def is_being_stopped(self) -> bool:
        asked_ago = self._clock.monotonic() - self._phase_since
        is_interrupted = self._phase is Phase.STOPPING and asked_ago < STOP_TIMEOUT
        return is_interrupted or (self.busy and bool(self.stop_reason))

    @property
    def stop_reason(self) -> str:
        return self._circumstances.stop_reason

    def order_stop(self, reason: str) -> None:
        """Have the turn and its subagents stopped. The next turn, or the person, lifts this."""
        self._circumstances.stop_reason = reason

    def receive(self, signal: Signal) -> bool:
        """Apply a signal, and return whether a turn began or ended."""
        if not (phase := TRANSITIONS[self._phase].get(signal)):
            return False
        was_busy = self.busy
        self._phase, self._phase_since = phase, self._clock.monotonic()
        if self.busy == was_busy:
            return False
        self._circumstances.tools, self._circumstances.dialogs = [], []
        if self.busy:
            self._circumstances.escaped_at = None
            self._circumstances.last_words = self._circumstances.stop_reason = ""
            self._circumstances.person_began_turn, self._circumstances.is_retrying = False, True
            self._circumstances.turn_began_at = self._clock.time()
        else:
            self._circumstances.turn_ended_at = self._clock.time()
        self.mark_active()
        self.time_work()
        self.reset_wakes()
        return True

    def mark_active(self) -> None:
        self._active_at, self._silent_since = self._clock.time(), self._clock.monotonic()
        self._circumstances.stalled_since = None

    def tool_began(self, name: str) -> None:
        tool = RunningTool(name=name[:LONGEST_TOOL_NAME], since=self._clock.time())
        self._circumstances.tools = [*self._circumstances.tools, tool][-MAX_TOOLS:]

    def tool_ended(self, name: str) -> None:
        """End the oldest call of a tool, so that one whose end went unreported does not linger."""
        tools = self._circumstances.tools
        ended = next((each for each in tools if each.name == name[:LONGEST_TOOL_NAME]), None)
        self._circumstances.tools = [each for each in tools if each is not ended]

    def all_tools_ended(self) -> None:
        self._circumstances.tools = []

    # Background work.

    @property
    def background(self) -> list[str]:
        return list(self._circumstances.background)

    @property
    def awaits_background(self) -> bool:
        """Whether the turn is over, and commands or subagents that count as work still run."""
        running, dismissed = self._circumstances.background, self._circumstances.dismissed
        return not self.busy and any(each not in dismissed for each in running)

    def background_is(self, running: list[str], *, was_interrupted: bool = False) -> None:
        """Record what runs on. Nobody awaits an interrupted command, which Codex leaves running."""
        if was_interrupted:
            new = [each for each in running if each not in self.background]
            self._circumstances.dismissed = [*self._circumstances.dismissed, *new][-MAX_BACKGROUND:]
        self._circumstances.background = running[-MAX_BACKGROUND:]

    def dismiss_background(self) -> None:
        """Stop counting what runs in the background now as work, after later turns too."""
        self._circumstances.dismissed = self.background
        self.time_work()

    # Long silences.

    @property
    def silent_for(self) -> float:
        """Seconds of work with no sign of life. Unlike `quiet_for`, it leaves out sleep."""
        return self._clock.monotonic() - self._silent_since if self._is_at_work else 0

    @property
    def stalled_since(self) -> float | None:
        return self._circumstances.stalled_since if self._is_at_work else None

    def stalled(self) -> None:
        """Record that the silence is too long. The next sign of life undoes this."""
        self._circumstances.stalled_since = self._circumstances.stalled_since or self._clock.time()

    def still_runs(self) -> None:
        """Record that the harness is known to be in its tool or background work, however silent."""
        if self.tool or self.awaits_background:
            self._seen_running_at = self._clock.time()
            self.time_work()

    @property
    def _is_at_work(self) -> bool:
        awaits_answer = self.question and not self.busy
        return self.is_occupied and not (self.dialog or self.limit or awaits_answer)

    # Working time: that at work, without dialogs, limits, and silences too long to be work.

    @property
    def seconds_worked(self) -> float:
        return self._circumstances.working_time.read(self._clock.monotonic())

    def time_work(self) -> None:
        """Run or stop the stopwatch to suit the state, after a sign of life."""
        runs_for = self._longest_silence if self._is_at_work else 0
        stopwatch = self._circumstances.working_time
        self._circumstances.working_time = stopwatch.running(self._clock.monotonic(), runs_for)

    def work_stopped(self, ago: float) -> None:
        """Stop the stopwatch as of the moment of something that may have been noticed late."""
        stopwatch = self._circumstances.working_time
        self._circumstances.working_time = stopwatch.stopped(self._clock.monotonic() - max(ago, 0))

    # The condition.

    @property
    def circumstances(self) -> Circumstances:
        return self._circumstances.model_copy()

    @property
    def condition(self) -> Condition:
        """The first condition that applies. Those that the person can act on come first."""
        if self.dialog:
            return "waiting"
        if self._paused:
            return "paused"
        if self.limit:
            return "limited"
        if self.busy:
            return "working"
        if self._problem:
            return "deaf"
        if self.question:
            return "waiting"
        return "working" if self.awaits_background else "idle"

    @property
    def until(self) -> float | None:
        """When the usage limit lifts, if the session is limited and the time is known."""
        return self.limit.until if self.limit and self.condition == "limited" else None

    @property
    def paused(self) -> bool:
        return self._paused

    def set_paused(self, *, paused: bool) -> None:
        self._paused = paused

    def wakes_held_for(self, *, urgent: bool) -> float:
        """Seconds for which mail may neither start a turn nor stop one."""
        if self._paused or self.dialog or (self.limit and self.busy) or self.has_overflowed:
            return math.inf
        held_until = self.limit.retry_at if self.limit else 0
        if self._circumstances.escaped_at and not urgent:
            held_until = max(held_until, self._circumstances.escaped_at + ESC_HOLDS_FOR)
        return max(held_until - self._clock.time(), 0)

    # The person.

    @property
    def prompted_at(self) -> float | None:
        return self._circumstances.prompted_at

    @property
    def person_began_turn(self) -> bool:
        """Whether the person began, or added a prompt to, the running turn or else the last."""
        return self._circumstances.person_began_turn

    def person_prompted(self) -> None:
        self._circumstances.prompted_at = self._clock.time()
        self._circumstances.person_began_turn, self._circumstances.stop_reason = True, ""
        self.question_answered()

    def person_wrote(self, sent_at: int) -> None:
        """Record that the model was given the person's mail. A later one answers its question."""
        if self.question and sent_at >= int(self.question.since):
            self.question_answered()

    def person_interrupted(self, ago: float = 0) -> None:
        """Record that the person interrupted the turn, unless Rhizo asked for the interruption.

        Harnesses report both kinds of interruption in the same way.
        """
        if self._phase is Phase.BUSY and not self.stop_reason:
            self._circumstances.escaped_at = self._clock.time() - ago

    @property
    def dialogs(self) -> list[Dialog]:
        return list(self._circumstances.dialogs)

    @property
    def dialog(self) -> Dialog | None:
        return next(iter(self._circumstances.dialogs), None)

    def dialog_opened(self, dialog: Dialog) -> None:
        """Add a dialog, replacing any that has the same `ref`."""
        self.dialog_closed(dialog.ref)
        self.work_stopped(self._clock.time() - dialog.since)
        self._circumstances.dialogs = [*self._circumstances.dialogs, dialog][-MAX_DIALOGS:]

    def dialog_closed(self, ref: str | None) -> None:
        """Remove the dialog with this `ref`, or every dialog if `ref` is None."""
        self._circumstances.dialogs = [
            each for each in self._circumstances.dialogs if ref not in (None, each.ref)
        ]

    @property
    def question(self) -> Question | None:
        """What the model asked the person as a turn ended.

        It outlasts turns that other agents' mail starts, since those do not answer it.
        """
        return self._circumstances.question

    def asked_person(self) -> None:
        """Make the last words the open question, or add them to one that is still open."""
        earlier = self.question.text if self.question else ""
        if not (self.busy or (earlier and self.last_words in earlier)):
            text = _end_of(f"{earlier}\n\n{self.last_words}" if earlier else self.last_words)
            self._circumstances.question = Question(text=text, since=self._clock.time())

    def drop_earlier_question(self) -> bool:
        """Drop a question from before the latest turn, and return whether there was one."""
        if is_earlier := bool(self.question and self.question.since < self.turn_began_at):
            self._circumstances.question = None
        return is_earlier

    def question_answered(self) -> None:
        self._circumstances.question = None

    # The model.

    @property
    def last_words(self) -> str:
        """The end of the model's latest text in the running turn, or else in the last turn."""
        return self._circumstances.last_words

    def said(self, text: str) -> None:
        self._circumstances.last_words = _end_of(text)

    @property
    def tokens(self) -> int | None:
        """The conversation's total. None if it has none, as when a provider counts nothing."""
        return self._circumstances.tokens or None

    def counted(self, tokens: int) -> None:
        self._circumstances.tokens = tokens

    @property
    def tokens_reported(self) -> int | None:
        """The tokens used since the session began, if its events give totals."""
        return self._circumstances.tokens_reported

    def total_reported(self, total: int, *, starts_turn: bool) -> None:
        """Record an event's total. The first is of earlier work, unless it comes within a turn."""
        if (earlier := self._circumstances.tokens) is None:
            earlier = 0 if self.busy and not starts_turn else total
        if total:
            rise = max(total - earlier, 0)
            self._circumstances.tokens_reported = (self.tokens_reported or 0) + rise
        self.counted(total)

    @property
    def limit(self) -> Limit | None:
        """The usage limit in force, if any.

        A limit lasts until its time, or until a turn tries again. If that turn fails, the limit
        goes on.
        """
        limit = self._circumstances.limit
        has_lifted = limit and limit.until and limit.until <= self._clock.time()
        return None if has_lifted or self._circumstances.is_retrying else limit

    @property
    def has_overflowed(self) -> bool:
        """Whether the conversation is too long for the model, which no wait will change."""
        return bool(self.limit and self.limit.cause == "overflow")

    @property
    def is_due_a_retry(self) -> bool:
        """Whether the last turn failed, and it is time for another."""
        limit, is_retrying = self._circumstances.limit, self._circumstances.is_retrying
        return bool(limit and not is_retrying and limit.retry_at <= self._clock.time())

    def model_failed(self, failure: Failure) -> None:
        """Record a failure of the model's provider, and when mail may next start a turn."""
        now, earlier = self._clock.time(), self._circumstances.limit
        has_changed = earlier and (earlier.cause == "overflow") != (failure.cause == "overflow")
        # A harness may report one failure twice, or each of its own retries.
        failures = earlier.failures + (self.limit is None) if earlier else 1
        pause = min(FIRST_LIMIT_RETRY * 2 ** min(failures - 1, 10), LAST_LIMIT_RETRY)
        until = failure.until if failure.until and failure.until > now else None
        if until and failures > 1:  # the provider's earlier estimate was wrong
            until = max(until, now + pause)
        self._circumstances.is_retrying, self._circumstances.escaped_at = False, None
        self._circumstances.limit = Limit(
            cause=failure.cause,
            text=failure.text,
            until=until,
            since=earlier.since if earlier and not has_changed else now,
            failures=failures,
            retry_at=until or now + pause,
        )

    def model_retries(self, failure: Failure) -> None:
        """Record a failure that the harness retries by itself.

        A short pause before such a retry says nothing of when the limit ends, so it is ignored.
        So is a full context, which the harness is about to compact.
        """
        if failure.cause == "overflow":
            return
        is_soon = (failure.until or 0) < self._clock.time() + FIRST_LIMIT_RETRY
        self.model_failed(failure.model_copy(update={"until": None}) if is_soon else failure)

    def limit_lifts(self, until: float) -> None:
        """Set the limit's end, learned after the failure. Only a quota has such a time."""
        limit = self.limit
        if (
            limit
            and not (limit.until or self.has_overflowed)
            and self._clock.time() < until < LATEST_TIME
        ):
            known = {"cause": "quota", "until": until, "retry_at": until}
            self._circumstances.limit = limit.model_copy(update=known)

    def model_answered(self) -> None:
        self._circumstances.limit = None

    # The file guard.

    @property
    def unguarded_since(self) -> float | None:
        return self._circumstances.unguarded_since

    def went_unguarded(self) -> None:
        self._circumstances.unguarded_since = (
            self._circumstances.unguarded_since or self._clock.time()
        )

    def was_guarded(self) -> None:
        self._circumstances.unguarded_since = None

    # Continuing a turn that would end, to give it more mail.

    @property
    def may_continue(self) -> bool:
        return self._continuations < MAX_CONTINUATIONS

    def continued(self) -> None:
        self._continuations += 1

    def reset_continuations(self) -> None:
        self._continuations = 0

    # The briefing.

    @property
    def briefed(self) -> bool:
        return self._briefed

    def was_briefed(self) -> None:
        self._briefed = True

    def context_lost(self) -> None:
        """Record that the model's context was compacted or begun anew, so it is no longer full."""
        self._briefed = False
        if self.has_overflowed:
            self._circumstances.limit = None

    # Waking. Attempts back off until a turn begins, or something gives reason to try at once.

    @property
    def wake_attempts(self) -> int:
        return self._wake_attempts

    @property
    def next_wake_in(self) -> float:
        return max(self._next_wake_at - self._clock.monotonic(), 0)

    @property
    def problem(self) -> Unwakeable | None:
        """Why the last wake failed."""
        return self._problem

    @property
    def problem_since(self) -> float:
        return self._problem_since

    def wake_began(self) -> None:
        delay = min(FIRST_RETRY * 2 ** min(self._wake_attempts, 10), LAST_RETRY)
        self._next_wake_at = self._clock.monotonic() + delay
        self._wake_attempts += 1

    def wake_failed(self, reason: Unwakeable) -> None:
        """Record a failed wake, unless a turn has begun some other way."""
        if self.busy:
            self._problem = None
        else:
            self.inbox_failed(reason)

    def inbox_failed(self, reason: Unwakeable) -> None:
        if not self._problem:
            self._problem_since = self._clock.time()
        self._problem = reason

    def reset_wakes(self) -> None:
        self._wake_attempts, self._next_wake_at, self._problem = 0, self._clock.monotonic(), None


def _end_of(text: str) -> str:
    return f"...{text[-LONGEST_TEXT:]}" if len(text) > LONGEST_TEXT else text
