"""Resolving an address, `[project/]name[@host]`, to an agent."""

from collections.abc import Awaitable, Callable

from rhizod.base.extension import Port
from rhizod.base.names import HUMAN, Address
from rhizod.base.rpc.errors import Refused, did_you_mean
from rhizod.core.agents import roster
from rhizod.core.agents.caller import RESERVED_NAMES
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.homes import Home
from rhizod.core.store.project import Project

AliasResolver = Callable[[Daemon, Address], Awaitable[Agent | None]]


resolve_alias = Port[AliasResolver]()
"""Port that resolves a name that no agent has, such as a harness's session id.

It returns None for an unknown name, and may raise `Refused`. `harness.activity.addresses` provides
it.
"""


async def by_alias(daemon: Daemon, address: Address) -> Agent | None:
    return await resolve_alias.call(daemon, address)


def parse(project: Project, text: str) -> Address:
    """Parse an address, dropping its host if that is this host."""
    address = Address.parse(text, project.settings.max_name_length)
    if address.host and address.host == project.settings.hostname.lower():
        return Address(address.name, address.project)
    return address


def as_guest(home: Home, address: Address) -> Address:
    """Translate an address that uses the home's names for hosts into this guest's names.

    Agents copy such addresses from the home's refusals and notices.
    """
    is_paired = address.host == home.host
    if address.project or is_paired or address.host not in (home.alias, *home.others):
        return address
    return Address.parse(home.to_local_name(str(address)))


def agent_at_address(project: Project, address: Address) -> Agent:
    """Return the agent at an address, without checking that it exists or searching for it."""
    return Agent(project.sibling(address.project or project.name), address.name)


async def resolve(daemon: Daemon, project: Project, address: Address, *, force: bool) -> Agent:
    """Return the local agent that an address refers to, or raise `Refused`.

    A bare name is looked up in this project, then in the other local projects, then as an alias.
    With `force`, a name that is not found is accepted as written, unless no agent may have it.
    """
    if address.host:
        hint = "Use `send` or `request`, which reach paired hosts."
        raise Refused("not_local", f"'{address}' is on another host.", hint)
    if address.name in RESERVED_NAMES:
        message = f"The name '{address.name}' is reserved, so no agent has it."
        raise Refused("unknown_recipient", message, "To reach everyone, use `rhizoctl broadcast`.")
    literal = agent_at_address(project, address)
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
