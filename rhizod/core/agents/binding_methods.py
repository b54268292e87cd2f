"""The `session.*` methods, which show and set the agent that a harness session acts as."""

from datetime import UTC, datetime

from pydantic import Field

from rhizod.base.rpc.errors import Refused, did_you_mean
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents import bindings, roster
from rhizod.core.agents.bindings import Bindings
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent


class SessionKeyParams(Params):
    key: str = Field(pattern=r"^\S+$", max_length=200, description="`harness:id`")


class BindSessionParams(SessionKeyParams):
    agent: str


class Binding(Model):
    agent: str
    project: str
    updated_at: datetime

    @classmethod
    def of(cls, binding: bindings.Binding) -> "Binding":
        updated_at = datetime.fromtimestamp(int(binding.updated_at), UTC)
        return cls(agent=binding.name, project=binding.project, updated_at=updated_at)


@method("session.set")
async def bind(caller: Caller, params: BindSessionParams) -> Binding:
    """Bind a session to an agent of the caller's project. A live session's agent is renamed."""
    agent, known = await caller.identify(params.agent), caller.daemon.service(Bindings)
    presence = caller.daemon.service(Presence)
    if local_agent := presence.of_session(params.key):
        if local_agent.project_key != agent.project.key:
            raise Refused(
                "session_live",
                f"'{params.key}' is live in another project, and cannot move to this one.",
                "To rename it, run this in its folder or give its project with --project.",
            )
        former = Agent(agent.project, local_agent.name)
        if former.name != agent.name and (entry := await roster.entry_of(former)):
            await presence.arrive(agent, entry.card, local_agent.owner, params.key, opens=True)
            await presence.rename(former, agent)
    known.bind_session(params.key, agent.name, agent.project.name)
    return Binding.of(known.sessions[params.key])


@method("session.get")
async def look_up(caller: Caller, params: SessionKeyParams) -> Binding:
    """The agent that a session is bound to."""
    sessions = caller.daemon.service(Bindings).sessions
    if params.key not in sessions:
        hint = f"{did_you_mean(params.key, sessions)}`rhizoctl session list` shows them."
        raise Refused("unknown_session", f"No session '{params.key}' is bound.", hint)
    return Binding.of(sessions[params.key])


@method("session.remove")
async def unbind(caller: Caller, params: SessionKeyParams) -> bool:
    """Drop a session's binding. Returns whether it had one."""
    if local_agent := caller.daemon.service(Presence).of_session(params.key):
        raise Refused(
            "session_live",
            f"'{params.key}' is live as '{local_agent.name}', and would no longer get its mail.",
            f"Rename it with `rhizoctl session set`, or first `rhizoctl close {local_agent.name}`.",
        )
    return caller.daemon.service(Bindings).sessions.pop(params.key, None) is not None


@method("session.list")
async def list_bindings(caller: Caller, params: Params) -> dict[str, Binding]:
    """Every binding on this host, by session."""
    return {
        key: Binding.of(binding)
        for key, binding in caller.daemon.service(Bindings).sessions.items()
    }
