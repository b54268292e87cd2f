"""`rhizoctl rename`: giving an agent of this host a new name."""

from rhizod.base.names import HUMAN
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.mail import recipients
from rhizod.core.agents import person, roster
from rhizod.core.agents.bindings import Bindings
from rhizod.core.agents.caller import RESERVED_NAMES, Caller
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent
from rhizod.harness.sessions.live import Sessions


class RenameAgentParams(Params):
    old: str
    new: str


class Renamed(Model):
    agent: str
    project: str
    renamed_from: str


@method("agent.rename", ordered=True)
async def rename(caller: Caller, params: RenameAgentParams) -> Renamed:
    """Rename an agent of this host. It keeps its mail, leases and session, and mail follows it."""
    daemon, own = caller.daemon, await caller.project()
    old = await recipients.resolve(daemon, own, recipients.parse(own, params.old), force=False)
    new = Agent(old.project, own.normalise(params.new, "agent"))
    if HUMAN in (old.name, new.name) or new.name in RESERVED_NAMES:
        name = HUMAN if old.name == HUMAN else new.name
        raise Invalid("invalid_name", f"The name '{name}' is reserved.", "Choose another.")
    if not (caller.session and (await caller.identify()).key == old.key):
        person.require_outside_sessions(caller, "rename another agent")
    entry, presence = await roster.entry_of(old), daemon.service(Presence)
    renamed = Renamed(agent=new.name, project=new.project.name, renamed_from=old.name)
    if not entry or old.name == new.name:
        return renamed
    if entry.card.renamed_to == new.name:  # a retry
        await presence.finish_rename(old)
        return renamed

    local_agent = presence.local_agent(old)
    if entry.card.renamed_to or (entry.alive and not local_agent):
        where = (
            f"is now '{entry.card.renamed_to}'" if entry.card.renamed_to else "is on another host"
        )
        raise Refused("not_local", f"'{old.name}' {where}.", "See `rhizoctl who`.")
    if (rival := await roster.entry_of(new)) and rival.alive:
        raise Refused("name_taken", f"A live agent is called '{new.name}'.", "Choose another name.")
    owner, key = (local_agent.owner, local_agent.session) if local_agent else (None, None)
    await presence.arrive(new, entry.card, owner, key, opens=True)
    await presence.rename(old, new)
    daemon.service(Bindings).follow_rename(old.name, new.name, new.project.name)
    if not entry.alive:
        await presence.depart(new, "closed")
    if session := daemon.service(Sessions).of(new):
        session.notes.append(f"[RHIZO] You are now called '{new.name}', not '{old.name}'.")
    return renamed
