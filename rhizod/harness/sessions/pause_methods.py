"""The methods behind `pause` and `resume`, with which the person holds back wakes and dispatch."""

from pydantic import Field

from rhizod.base.rpc.errors import Invalid, Refused, did_you_mean
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents import person, roster
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.pauses import Pauses
from rhizod.core.agents.roster import Agent
from rhizod.core.store.project import Project
from rhizod.harness.sessions.live import Sessions


class PauseAgentParams(Params):
    agent: str | None = None
    all: bool = Field(False, description="The whole project, and sessions that join it later.")


class PauseResult(Model):
    project: str
    agents: list[str]


@method("agent.pause")
async def pause(caller: Caller, params: PauseAgentParams) -> PauseResult:
    """Start no turn for an agent and give it no task, until `agent.unpause`. A turn goes on."""
    if bool(params.agent) == params.all:
        raise Invalid("invalid_params", "Say whom to pause.", "Give either a name or --all.")
    project, pauses = await caller.project(), caller.daemon.service(Pauses)
    person.require_outside_sessions(caller, "pause agents")
    if not params.agent:
        pauses.set_all(project, paused=True)
        return PauseResult(project=project.name, agents=await _apply_to_sessions(caller, project))
    agent = Agent(project, project.normalise(params.agent, "agent"))
    await _require_session_agent(agent)
    pauses.set_one(agent, paused=True)
    await _apply_to_sessions(caller, project)
    return PauseResult(project=project.name, agents=[agent.name])


class UnpauseAgentParams(Params):
    agent: str | None = Field(None, description="Without it, the whole project.")


@method("agent.unpause")
async def unpause(caller: Caller, params: UnpauseAgentParams) -> PauseResult:
    """Lift `agent.pause`. Returns the agents that were paused."""
    project, pauses = await caller.project(), caller.daemon.service(Pauses)
    name = params.agent and project.normalise(params.agent, "agent")
    listed = [each.agent for each in await roster.entries(project, name) if each.card.harness]
    paused = [agent.name for agent in listed if agent in pauses]
    if Agent(project, name) in pauses if name else pauses.any_in(project):
        person.require_outside_sessions(caller, "lift a pause")
        if name:
            pauses.set_one(Agent(project, name), paused=False)
        else:
            pauses.set_all(project, paused=False)
        await _apply_to_sessions(caller, project)
    return PauseResult(project=project.name, agents=paused)


async def _require_session_agent(agent: Agent) -> None:
    if not (entry := await roster.entry_of(agent)):
        known = [each.agent.name for each in await roster.entries(agent.project) if each.listed]
        raise Refused(
            "unknown_agent",
            f"No agent is called '{agent.name}' in project '{agent.project.name}'.",
            f"{did_you_mean(agent.name, known)}See `rhizoctl who`.",
        )
    if not entry.card.harness or entry.card.host != agent.project.settings.hostname:
        raise Refused(
            "not_a_session",
            f"'{agent.name}' is no harness session on this host, so nothing here wakes it.",
            "Pause it on its own host, or stop its listener.",
        )


async def _apply_to_sessions(caller: Caller, project: Project) -> list[str]:
    """Apply the stored pauses to the project's live sessions, and return their agents' names."""
    sessions = caller.daemon.service(Sessions)
    sessions.restore(project)
    here = sessions.within(project)
    for session in here:
        session.state.set_paused(paused=session.agent in caller.daemon.service(Pauses))
        await session.publish()
    return sorted(session.agent.name for session in here)
