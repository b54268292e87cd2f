"""From an address to the agent that it means."""

from collections.abc import Awaitable, Callable

from rhizod.base.extension import Port
from rhizod.base.names import HUMAN, Address
from rhizod.base.rpc.errors import Refused, did_you_mean
from rhizod.core.agents import roster
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.homes import Home
from rhizod.core.store.project import Project

AliasResolver = Callable[[Daemon, Address], Awaitable[Agent | None]]


stands_for = Port[AliasResolver]()
"""Asked about a name that no agent has. It may refuse it."""


async def by_alias(daemon: Daemon, address: Address) -> Agent | None:
    return await stands_for.call(daemon, address)


def parse(project: Project, text: str) -> Address:
    """The result has a host only if that is another than this one."""
    address = Address.parse(text, project.settings.max_name_length)
    if address.host and address.host == project.settings.hostname.lower():
        return Address(address.name, address.project)
    return address


def as_guest(home: Home, address: Address) -> Address:
    """The home's refusals and notices name this host and the other guests as the home does."""
    is_paired = address.host == home.host
    if address.project or is_paired or address.host not in (home.alias, *home.others):
        return address
    return Address.parse(home.seen_here(str(address)))


def taken_literally(project: Project, address: Address) -> Agent:
    return Agent(project.sibling(address.project or project.name), address.name)


async def resolve(daemon: Daemon, project: Project, address: Address, *, force: bool) -> Agent:
    """A bare name means this project, else the one agent of that name in any local project."""
    if address.host:
        hint = "Use `send` or `request`, which reach paired hosts."
        raise Refused("not_local", f"'{address}' is on another host.", hint)
    literal = taken_literally(project, address)
    exists = literal.project is project or any(
        each.name == literal.project.name for each in await project.siblings()
    )
    if exists and (address.name == HUMAN or await roster.entry_of(literal)):
        return literal
    neighbours = [] if address.project else daemon.service(Projects).neighbours(project)
    namesakes = [Agent(neighbour, address.name) for neighbour in neighbours]
    match [agent for agent in namesakes if await roster.entry_of(agent)]:
        case [only]:
            return only
        case [] if aliased := await by_alias(daemon, address):
            return aliased
        case [] if force:
            return literal
        case []:
            known = await roster.entries(literal.project) if exists else []
            suggestion = did_you_mean(address.name, (entry.agent.name for entry in known))
            raise Refused(
                "unknown_recipient",
                f"No agent named '{address}' has been seen in project '{literal.project.name}'.",
                f"{suggestion}`rhizoctl who -a` lists agents; `send --force` queues mail anyway.",
            )
        case several:
            addresses = ", ".join(sorted(agent.address_from(project) for agent in several))
            raise Refused(
                "ambiguous_recipient",
                f"'{address.name}' could mean any of: {addresses}.",
                "Write the address as project/name.",
            )
