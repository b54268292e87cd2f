"""What became of a message."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, ValidationError

from rhizod.base import names
from rhizod.base.extension import Port
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.mail import mailbox, scripts
from rhizod.bus.mail.mailbox import State
from rhizod.bus.mail.message import Message
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project, WrongSecret

_PROGRESS: list[State] = ["rejected", "expired", "queued", "delivered", "settled"]


class Copy(Model):
    """One recipient's copy. Times are the server's."""

    agent: str
    state: State
    attempt: int
    queued_at: datetime
    delivered_at: datetime | None = None
    settled_at: datetime | None = None
    acked_at: datetime | None = None
    expires_at: datetime
    note: str | None = Field(None, description="Why it is still queued, where that is known.")


class Trace(Model):
    """Sender, subject and type are null once the letter itself is no longer kept."""

    id: str
    state: State = Field(description="That of the copy which has got least far.")
    sender: Annotated[str | None, Field(alias="from")] = None
    subject: str | None = None
    type: str | None = None
    recipients: list[Copy]


Tracer = Callable[[Daemon, Project, str], Awaitable[list[tuple[Message, Copy]]]]


trace_on_peer = Port[Tracer]()
"""The copies of a message that a project sent to other hosts."""
traces_tasks = Port[Callable[[Caller, str], Awaitable[list[tuple[Message | None, Copy]]]]]()
"""The tasks with this id in a project's queues."""


class TraceParams(Params):
    id: names.Id


@method("mail.trace")
async def trace(caller: Caller, params: TraceParams) -> Trace:
    """The state of a message for each of its recipients, in any project or on a paired host.

    A task in one of this project's queues is `delivered` while claimed, and `settled` once acked.
    """
    own = await caller.project()
    copies: list[Copy] = []
    letter = None
    for project in await own.siblings():
        with suppress(WrongSecret):
            found = await scripts.trace(project, id=params.id)
            copies += filter(
                None, (_copy(caller.daemon, own, project, row) for row in found["copies"])
            )
            letter = letter or _letter(project, params.id, found)
            for sent, copy in await trace_on_peer.call(caller.daemon, project, params.id):
                copies.append(copy)
                letter = letter or sent
    if not copies:
        for task, copy in await traces_tasks.call(caller, params.id):
            copies.append(copy)
            letter = letter or task
    if not copies:
        hint = "Check the id. A message is forgotten after its message_ttl."
        raise Refused("unknown_message", f"No message '{params.id}' is known.", hint)
    about = (
        {"sender": letter.sender, "subject": letter.subject, "type": letter.type} if letter else {}
    )
    state = min((copy.state for copy in copies), key=_PROGRESS.index)
    return Trace(id=params.id, state=state, recipients=copies, **about)


async def copy_of(daemon: Daemon, agent: Agent, message_id: str) -> tuple[str, Copy | None]:
    """Who sent an agent a message, and what became of it."""
    project = agent.project
    for row in (await scripts.trace(project, id=message_id, agent=agent.name))["copies"]:
        return str(row.get("sender")), _copy(daemon, project, project, row)
    return "", None


Finder = Callable[[Daemon, Agent, str], Awaitable[Message | None]]


finds_messages = Port[Finder]()
"""A letter that came by another way than an inbox."""


async def message_to(agent: Agent, message_id: str) -> Message | None:
    """A message that this agent got or, failing that, one that another in its project got."""
    for name in (agent.name, None):
        found = await scripts.trace(agent.project, id=message_id, agent=name)
        if letter := _letter(agent.project, message_id, found):
            return letter
    return None


async def answerable_by(daemon: Daemon, agent: Agent, message_id: str) -> Message | None:
    return await message_to(agent, message_id) or await finds_messages.call(
        daemon, agent, message_id
    )


def _letter(project: Project, message_id: str, found: scripts.Traced) -> Message | None:
    return mailbox.unseal(Agent(project, found.get("agent", "")), message_id, found.get("record"))


def _copy(daemon: Daemon, own: Project, project: Project, row: dict[str, Any]) -> Copy | None:
    if names.is_normal(row["agent"]):
        agent, waits = Agent(project, row["agent"]), row.get("state") == "queued"
        note = mailbox.why_waiting(daemon, agent, str(row.get("sender"))) if waits else None
        with suppress(ValidationError):
            return Copy.model_validate(row | {"agent": agent.address_from(own), "note": note})
    return None
