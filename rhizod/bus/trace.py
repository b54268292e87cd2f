"""The `mail.trace` method, which follows an id through inboxes, peers and queues."""

from contextlib import suppress
from typing import Annotated

from pydantic import Field

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, method
from rhizod.bus.mail import scripts
from rhizod.bus.mail.mailbox import State
from rhizod.bus.mail.trace import Copy, TraceParams, kept_message, parse_copy, trace_on_peer
from rhizod.bus.queues import job_trace
from rhizod.core.agents.caller import Caller
from rhizod.core.store.project import WrongSecret

_PROGRESS: list[State] = ["rejected", "expired", "queued", "delivered", "settled"]
"""The states of a copy, from least to most advanced."""


class Trace(Model):
    """Sender, subject and type are null once the message itself is no longer kept."""

    id: str
    state: State = Field(description="That of the copy which has got least far.")
    sender: Annotated[str | None, Field(alias="from")] = None
    subject: str | None = None
    type: str | None = None
    recipients: list[Copy]


@method("mail.trace")
async def trace(caller: Caller, params: TraceParams) -> Trace:
    """The state of a message for each of its recipients, in any project or on a paired host.

    A task in one of this project's queues is `delivered` while claimed, and `settled` once acked.
    """
    own = await caller.project()
    copies: list[Copy] = []
    message = None
    for project in await own.siblings():
        with suppress(WrongSecret):
            found = await scripts.trace(project, id=params.id)
            copies += filter(
                None, (parse_copy(caller.daemon, own, project, row) for row in found["copies"])
            )
            message = message or kept_message(project, params.id, found)
            for sent, copy in await trace_on_peer.call(caller.daemon, project, params.id):
                copies.append(copy)
                message = message or sent
    if not copies:
        for task, copy in await job_trace.trace_task(caller, params):
            copies.append(copy)
            message = message or task
    if not copies:
        hint = "Check the id. A message is forgotten after its message_ttl."
        raise Refused("unknown_message", f"No message '{params.id}' is known.", hint)
    about = (
        {"sender": message.sender, "subject": message.subject, "type": message.type}
        if message
        else {}
    )
    state = min((copy.state for copy in copies), key=_PROGRESS.index)
    return Trace(id=params.id, state=state, recipients=copies, **about)
