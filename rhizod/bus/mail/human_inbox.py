"""The person's inbox.

Mail for `human` is stored in the project that it was sent in, where it is traced and logged like
other mail. A caller that reads as `human` reads the inboxes of all of this host's projects at once.
"""

from typing import TypeVar

from rhizod.base.names import HUMAN, Address
from rhizod.bus.mail import scripts
from rhizod.bus.mail.message import SYSTEM, Message
from rhizod.core.agents import person, roster
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent, Entry
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon

AnyMessage = TypeVar("AnyMessage", bound=Message)


def is_program(entry: Entry | None) -> bool:
    """Return whether the roster entry for `human` is an ordinary agent, and not the person."""
    return entry is not None and entry.listed and not entry.card.is_person


async def other_inboxes(daemon: Daemon, reader: Agent) -> list[Agent]:
    """Return the inboxes that an agent reads besides its own. Only `human` has any."""
    if reader.name != HUMAN:
        return []
    others = (
        Agent(project, HUMAN) for project in daemon.service(Projects).neighbours(reader.project)
    )
    return [other for other in others if not is_program(await roster.entry_of(other))]


async def inbox_holding(daemon: Daemon, reader: Agent, message_id: str) -> Agent:
    """Return the inbox of `reader` that has a message, or its own inbox if none has."""
    others = await other_inboxes(daemon, reader)
    for agent in [reader, *others] if others else []:
        if await has(agent, message_id):
            return agent
    return reader


async def has(agent: Agent, message_id: str) -> bool:
    """Return whether an agent has a message with this id, in any state."""
    return bool((await scripts.trace(agent.project, id=message_id, agent=agent.name))["copies"])


async def actor_for_message(caller: Caller, given: str | None, message_id: str | None) -> Agent:
    """Return the agent that answers or settles a message.

    If the message is the person's and the caller is outside any session, that agent is `human`,
    even without `--from human`.
    """
    if message_id and not caller.session and not given:
        own = await caller.identify()
        if not await has(own, message_id):
            human = await inbox_holding(caller.daemon, Agent(own.project, HUMAN), message_id)
            is_for_person = await has(human, message_id) and person.is_outside_sessions(caller)
            if is_for_person and not is_program(await roster.entry_of(human)):
                return human
    agent = await acting(caller, given)
    return await inbox_holding(caller.daemon, agent, message_id) if message_id else agent


async def acting(caller: Caller, given: str | None) -> Agent:
    """Return the agent that the caller acts as.

    Unlike `caller.agent`, this does not put the person on the roster.
    """
    agent = await caller.identify(given)
    if agent.name == HUMAN and not is_program(await roster.entry_of(agent)):
        person.require_may_be_human(caller)
        return agent
    return await caller.agent(given)


def seen_by(reader: Agent, holder: Agent, message: AnyMessage) -> AnyMessage:
    """Return a message from `holder`'s inbox, with its sender as `reader` must address it."""
    if holder.project.name == reader.project.name or message.sender == SYSTEM:
        return message
    address = Address.parse(message.sender)
    project = address.project or holder.project.name
    sender = Address(
        address.name, None if project == reader.project.name else project, address.host
    )
    return message.model_copy(update={"sender": str(sender)})
