"""The person's inbox.

Mail for `human` is stored in the project that it was sent in, where it is traced and logged like
any other. Whoever reads as `human` reads it in all of this host's projects at once.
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
    """Whether something opened an agent called `human`, whose mail is then its own."""
    return entry is not None and entry.listed and not entry.card.is_person


async def other_inboxes(daemon: Daemon, reader: Agent) -> list[Agent]:
    """Those that an agent reads besides its own. Only `human` has any."""
    if reader.name != HUMAN:
        return []
    others = (
        Agent(project, HUMAN) for project in daemon.service(Projects).neighbours(reader.project)
    )
    return [other for other in others if not is_program(await roster.entry_of(other))]


async def inbox_holding(daemon: Daemon, reader: Agent, message_id: str) -> Agent:
    """Which of an agent's inboxes has a message. Its own, if none has."""
    others = await other_inboxes(daemon, reader)
    for agent in [reader, *others] if others else []:
        if await has(agent, message_id):
            return agent
    return reader


async def has(agent: Agent, message_id: str) -> bool:
    return bool((await scripts.trace(agent.project, id=message_id, agent=agent.name))["copies"])


async def actor_for_message(caller: Caller, given: str | None, message_id: str | None) -> Agent:
    """Who answers or settles a message. For the person's, no `--from human` is needed."""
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
    """Like `caller.agent`, but reading their mail puts no person on the roster."""
    agent = await caller.identify(given)
    if agent.name == HUMAN and not is_program(await roster.entry_of(agent)):
        person.require_may_be_human(caller)
        return agent
    return await caller.agent(given)


def seen_by(reader: Agent, holder: Agent, message: AnyMessage) -> AnyMessage:
    """A letter from another project's inbox, with its sender as `reader` must address it."""
    if holder.project.name == reader.project.name or message.sender == SYSTEM:
        return message
    address = Address.parse(message.sender)
    project = address.project or holder.project.name
    sender = Address(
        address.name, None if project == reader.project.name else project, address.host
    )
    return message.model_copy(update={"sender": str(sender)})
