"""The states of a landing, and the events that move it between them."""

from typing import Literal

from rhizod.work.tasks.events import LandingState

State = LandingState
Event = Literal[
    "approved",
    "rejected",
    "reviewer_replaced",
    "review_requested",
    "held",
    "pushed",
    "requeued",
    "reached_branch",
    "conflicted",
    "failed",
    "withdrawn",
]

TRANSITIONS: dict[State, dict[Event, State]] = {
    "in_review": {
        "approved": "queued",
        "rejected": "rejected",
        "reviewer_replaced": "in_review",
        "reached_branch": "landed",  # by its pull request, inside another landing, or by hand
        # What else can happen to a pull request:
        "conflicted": "conflict",
        "failed": "failed",
        "requeued": "queued",  # it needs another pull request
        "withdrawn": "cancelled",
    },
    "queued": {
        "review_requested": "in_review",
        "pushed": "in_review",  # to its pull request
        "requeued": "queued",
        "approved": "queued",  # a reviewer may decide before being asked
        "rejected": "rejected",
        "held": "queued",  # the branch is red by itself
        "reached_branch": "landed",
        "conflicted": "conflict",
        "failed": "failed",
        "withdrawn": "cancelled",
    },
}
"""A landing begins in either of these states. Every other state is final."""

OPEN = tuple(TRANSITIONS)
UNSUCCESSFUL = ("conflict", "failed", "rejected")


def state_after(state: State, event: Event) -> State | None:
    """Return the state to which an event leads, or None if the event does not apply in `state`."""
    return TRANSITIONS.get(state, {}).get(event)
