"""Announcing a milestone to the project. The event is the letter's type, and decides who wakes."""

from typing import Literal

from pydantic import Field

from rhizod.agents.caller import Acting, Caller
from rhizod.mail import broadcasting
from rhizod.mail.broadcasting import Broadcast, BroadcastReceipt
from rhizod.rpc.registry import method

Event = Literal["starting", "pr-opened", "review-request", "review-feedback", "merged", "blocked"]


class Announce(Acting):
    event: Event
    detail: str = Field(pattern=r"\S", description="One line, if possible.")
    task: str | None = Field(None, pattern=r"^[^\s\[\]]+$", max_length=200)
    tags: list[str] = Field([], description="Only to agents that hold all of these.")


@method("mail.announce", ordered=True)
async def announce(caller: Caller, params: Announce) -> BroadcastReceipt:
    """Tell the project's other live agents `[task] event: detail`.

    Only `review-request`, `review-feedback` and `blocked` wake one that is idle.
    """
    subject = f"[{params.task}] {params.event}" if params.task else params.event
    message = Broadcast(
        subject=subject,
        body=f"{subject}: {params.detail}",
        type=params.event,
        **params.model_dump(include={"agent", "tags", "request_id"}),
    )
    return await broadcasting.broadcast(caller, message)
