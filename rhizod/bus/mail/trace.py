"""Looking up a message by its id, and the state of each recipient's copy."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import Field, ValidationError

from rhizod.base import names
from rhizod.base.extension import Port
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.mail import mailbox, scripts
from rhizod.bus.mail.mailbox import State
from rhizod.bus.mail.message import Message
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project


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


Tracer = Callable[[Daemon, Project, str], Awaitable[list[tuple[Message, Copy]]]]


trace_on_peer = Port[Tracer]()
"""Port that returns the copies of a message that a project sent to other hosts.

`peers.mail.trace` provides it.
"""


class TraceParams(Params):
    id: names.Id


async def copy_of(daemon: Daemon, agent: Agent, message_id: str) -> tuple[str, Copy | None]:
    """Return a message's sender and this agent's copy, or `("", None)` if it has no copy."""
    project = agent.project
    for row in (await scripts.trace(project, id=message_id, agent=agent.name))["copies"]:
        return str(row.get("sender")), parse_copy(daemon, project, project, row)
    return "", None


async def message_to(agent: Agent, message_id: str) -> Message | None:
    """Return this agent's message with an id or, failing that, another's in the same project."""
    for name in (agent.name, None):
        found = await scripts.trace(agent.project, id=message_id, agent=name)
        if message := kept_message(agent.project, message_id, found):
            return message
    return None


def kept_message(project: Project, message_id: str, found: scripts.Traced) -> Message | None:
    """Return the message from a trace script's result, if it is still kept and verifies."""
    return mailbox.unseal(Agent(project, found.get("agent", "")), message_id, found.get("record"))


def parse_copy(daemon: Daemon, own: Project, project: Project, row: dict[str, Any]) -> Copy | None:
    """Return a row of the trace script as a `Copy` addressed from `own`, or None if damaged."""
    if names.is_normal(row["agent"]):
        agent, waits = Agent(project, row["agent"]), row.get("state") == "queued"
        note = mailbox.why_waiting(daemon, agent, str(row.get("sender"))) if waits else None
        with suppress(ValidationError):
            return Copy.model_validate(row | {"agent": agent.address_from(own), "note": note})
    return None
