"""The methods that open, identify, describe and close an agent."""

from typing import Literal

from pydantic import Field

from rhizod.base.names import HUMAN, Word
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents import free_names, person, roster
from rhizod.core.agents.bindings import Bindings
from rhizod.core.agents.caller import AgentParams, Caller
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent, Card
from rhizod.core.store.project import LONGEST_LIFETIME

MAX_TAGS = 64


class Open(AgentParams):
    tags: list[str] = Field([], max_length=MAX_TAGS)


class Opened(Model):
    agent: str
    project: str
    tags: list[str]
    session_id: str | None
    redis_url: str
    reattached: bool = Field(description="The name was alive already.")
    renamed_from: str | None


@method("agent.open", ordered=True)
async def open_agent(caller: Caller, params: Open) -> Opened:
    """Register an agent with these tags, and bind it to the caller's session or terminal.

    With no name from any source it gets a codename. In a session that has another name, this
    renames that agent.
    """
    project, presence = await caller.project(), caller.daemon.service(Presence)
    tags = [project.normalise(tag, "tag") for tag in params.tags]
    name = caller.chosen_name(params.agent)
    if not name and not caller.session:
        name = await free_names.codename(project, project.name)
    agent, binding = await caller.identify(name), caller.binding
    if agent.name == HUMAN:
        person.require_may_be_human(caller)

    former = presence.interrupted_rename(agent)
    is_bound_here = caller.session and binding and binding.project == project.name
    if binding and is_bound_here and binding.name != agent.name:
        former = Agent(project, binding.name)
    own = await roster.entry_of(former or agent) if former or is_bound_here else None
    if own and own.card.renamed_to == agent.name:  # a retry, and the card has already moved
        own = await roster.entry_of(agent)
    card = caller.card(project, tags or (own.card.tags if former and own else []))
    if own and own.alive:
        card.state, card.wakeable = own.card.state, own.card.wakeable
        card.condition, card.until = own.card.condition, own.card.until
        card.scripted, card.spawned = own.card.scripted, own.card.spawned
    was_alive = await presence.arrive(agent, card, caller.owner, caller.session, opens=True)
    if former:
        await presence.rename(former, agent)

    bindings = caller.daemon.service(Bindings)
    if caller.session:
        bindings.bind_session(caller.session, agent.name, project.name)
    elif place := caller.terminal or caller.owner:
        bindings.bind_terminal(place, agent.name, project.name)
    await caller.warn_of_other_remotes(project)
    return Opened(
        agent=agent.name,
        project=project.name,
        tags=card.tags,
        session_id=caller.session,
        redis_url=project.server.url,
        reattached=was_alive,
        renamed_from=former.name if former else None,
    )


class Identity(Model):
    agent: str
    project: str
    harness: str


@method("agent.identify")
async def identify(caller: Caller, params: AgentParams) -> Identity:
    """The name and project that the caller would act under."""
    agent = await caller.identify(params.agent)
    return Identity(agent=agent.name, project=agent.project.name, harness=caller.harness)


@method("agent.close", ordered=True)
async def close_agent(caller: Caller, params: AgentParams) -> Identity:
    """Take an agent off the roster and end its listener. Its mail is kept.

    A session that is closed from outside keeps its name, and returns at its next step.
    """
    agent, presence = await caller.identify(params.agent), caller.daemon.service(Presence)
    local_agent = presence.local_agent(agent)
    await presence.depart(agent, "closed")
    if local_agent and local_agent.session not in (None, caller.session):
        await caller.warn(
            f"The session of '{agent.name}' is still running. Its leases are freed and mail does "
            "not wake it, but at its next step it returns under that name and gets its mail. "
            "To end it, quit its harness."
        )
    else:
        caller.daemon.service(Bindings).unbind_agent(agent.name, agent.project.name)
    return Identity(agent=agent.name, project=agent.project.name, harness=caller.harness)


class SetStatusParams(AgentParams):
    state: Word = Field(description="Usually idle, busy or error.")
    activity: str = Field("", max_length=1000)


class AgentStatus(Model):
    agent: str
    state: str
    activity: str


@method("agent.status", ordered=True)
async def set_status(caller: Caller, params: SetStatusParams) -> AgentStatus:
    """Say what an agent is doing."""
    agent = await caller.agent(params.agent)
    status = {"state": params.state.lower(), "activity": params.activity}
    await caller.daemon.service(Presence).edit(agent, lambda card: status)
    word = status["state"]
    if word not in ("idle", "busy") and await roster.entries(agent.project, word):
        await caller.warn(
            f"This set the state of '{agent.name}' to {word.upper()}. To see how the agent "
            f"'{word}' is doing, run `rhizoctl who`. `rhizoctl status idle` sets yours back."
        )
    return AgentStatus(agent=agent.name, **status)


class TagAgentParams(AgentParams):
    action: Literal["add", "remove", "set"]
    tags: list[str] = Field(max_length=MAX_TAGS)


class Tagged(Model):
    agent: str
    tags: list[str]


@method("agent.tag", ordered=True)
async def tag(caller: Caller, params: TagAgentParams) -> Tagged:
    """Change a registered agent's tags."""
    agent = await caller.identify(params.agent)
    given = {agent.project.normalise(tag, "tag") for tag in params.tags}

    def change(card: Card) -> dict[str, list[str]]:
        held = set(card.tags)
        return {
            "tags": sorted(
                {"add": held | given, "remove": held - given, "set": given}[params.action]
            )
        }

    card = await caller.daemon.service(Presence).edit(agent, change)
    return Tagged(agent=agent.name, tags=card.tags)


class ReserveNameParams(Params):
    prefix: str | None = None
    ttl: int = Field(600, ge=1, le=LONGEST_LIFETIME)


class Reserved(Model):
    name: str
    prefix: str
    codename: str
    ttl: int
    held: bool = True


@method("agent.reserve_name")
async def reserve_name(caller: Caller, params: ReserveNameParams) -> Reserved:
    """Hold an unused name for `ttl` seconds, or until it is opened."""
    project = await caller.project()
    prefix = project.normalise(params.prefix or project.name, "prefix")
    name = await free_names.codename(project, prefix, params.ttl)
    return Reserved(name=name, prefix=prefix, codename=name[len(prefix) + 1 :], ttl=params.ttl)
