"""What to do next about a session that holds a task. There is no I/O here.

`assignments` gathers the facts, asks `next_action`, carries the action out, and stores `after` it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rhizod.base.names import HUMAN
from rhizod.base.rpc.registry import Model
from rhizod.bus.mail.message import derive_id
from rhizod.bus.mail.questions import Question
from rhizod.work.tasks.records import Release, StoredTask

START_TIMEOUT = 60
"""Seconds in which a turn must begin on a dispatched task."""
ANSWER_TIMEOUT = 10 * 60
"""Seconds for which a holder may wait for another agent. For a person, there is no limit."""
DELIVERY_POLL = 1

Action = Literal[
    "send_task",
    "confirm_start",
    "take_back_unread",
    "send_revision",
    "complete",
    "forget_turn",
    "remind",
    "take_back",
]


class EndedTurn(Model):
    """A turn that a session has ended while it held a `no_commit` task."""

    last_words: str
    is_in_doubt: bool
    """The words may be no result: the session waits for something, or was answering its person."""


class Assignment(Model):
    """What this host has told one of its sessions about the task that it holds under one lease."""

    project_key: str
    task: str
    token: int
    attempt: int = 0
    """The number of the task's attempt."""
    agent: str
    session: str
    is_told: bool
    """The session has been sent the task, or claimed it itself."""
    start_by: float | None = None
    """When the task goes back, unless a turn has begun on it."""
    edits: int
    """The revision of the task that the session knows."""
    no_commit: bool = False
    ended_turn: EndedTurn | None = None
    """Set until it is decided whether that turn completed the task."""
    reports_before: int = 0
    """How many progress reports the task had had when the session got it."""
    reminded_after: int | None = None
    """How many progress reports the task had had when the session was reminded."""
    questions_since: float = 0
    """The session's questions up to this time are already in the task's history."""
    letters: list[str] = []
    """The ids of the messages about the task. Unread ones are withdrawn when the lease ends."""

    @property
    def key(self) -> str:
        return f"{self.project_key} {self.token}"

    def message_id(self, purpose: str) -> str:
        return derive_id("task", self.key, purpose)


@dataclass(frozen=True)
class HolderStatus:
    free_in: float
    """Zero if the session is idle and may be woken. See `availability.free_in`."""
    has_read_task: bool = True
    is_being_delivered_to: bool = False
    is_deaf: bool = False
    open_questions: Sequence[Question] = ()


def next_action(
    assignment: Assignment, task: StoredTask, holder: HolderStatus, now: float
) -> Action | float:
    """Return what to do now, or else the seconds until something is due if nothing changes."""
    if not assignment.is_told:
        return "send_task"
    if assignment.start_by and holder.is_being_delivered_to:
        return DELIVERY_POLL
    if assignment.start_by and not holder.has_read_task:
        left = assignment.start_by - now
        return left if left > 0 and not holder.is_deaf else "take_back_unread"
    if assignment.start_by or task.phase == "offered":
        return "confirm_start"
    if assignment.edits != task.revision:
        return "send_revision"
    if assignment.ended_turn:
        return "complete" if _turn_completes(assignment, task) else "forget_turn"
    if task.landings:
        return math.inf
    if wait := max([holder.free_in, *(waited_for(each, now) for each in holder.open_questions)]):
        return wait
    if assignment.reminded_after is None:
        return "remind"
    # A holder that has reported since its reminder keeps the task until the lease runs out.
    return "take_back" if assignment.reminded_after == task.reports else math.inf


def _turn_completes(assignment: Assignment, task: StoredTask) -> bool:
    """Whether the ended turn's last words are the task's result.

    They are if the holder has said that it is done. If it has not, they are unless it may be
    waiting for something, or answering a reminder.
    """
    assert assignment.ended_turn
    is_in_doubt = (
        assignment.ended_turn.is_in_doubt
        or task.reports != assignment.reports_before
        or assignment.reminded_after is not None
        or task.landings
    )
    return task.no_commit and (task.completes_after_turn or not is_in_doubt)


def after(assignment: Assignment, action: Action, task: StoredTask, now: float) -> Assignment:
    """The assignment once `action` has been carried out."""
    changes: dict[Action, dict[str, object]] = {
        "send_task": {"is_told": True, "edits": task.revision, "start_by": now + START_TIMEOUT},
        "confirm_start": {"start_by": None},
        "send_revision": {"edits": task.revision, "reminded_after": None, "ended_turn": None},
        "complete": {"ended_turn": None},
        "forget_turn": {"ended_turn": None},
        "remind": {"reminded_after": task.reports},
    }
    return assignment.model_copy(update=changes.get(action, {}))


def has_declined(ended: Assignment, task: StoredTask) -> bool:
    """Whether a holder let its lease run out after a reminder, and so is not to get it again."""
    has_lapsed = task.last_release == Release(agent=ended.agent, reason="lost")
    return task.is_open and has_lapsed and ended.reminded_after is not None


def waited_for(question: Question, now: float) -> float:
    """Seconds for which a holder still counts as waiting for the answer to a question."""
    return math.inf if question.to == HUMAN else max(question.at + ANSWER_TIMEOUT - now, 0)
