"""Looks sessions up by id or by agent name, and tells which are live."""

from dataclasses import dataclass

from rhizod.bus.mail.mailbox import MAX_FORWARDS
from rhizod.core.agents import roster
from rhizod.core.agents.bindings import Bindings
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.activity.catalog import Catalog, Entry, is_id
from rhizod.harness.sessions.live import Sessions


@dataclass(frozen=True)
class KnownSession:
    """A session that this host knows of, from a binding to an agent or from a transcript."""

    key: str
    project: str
    name: str | None
    """The name of the session's agent. None if the session never used Rhizo."""

    @classmethod
    def of(cls, daemon: Daemon, entry: Entry) -> "KnownSession":
        return bound(daemon, entry.key) or cls(entry.key, entry.project, None)


def bound(daemon: Daemon, key: str) -> KnownSession | None:
    """Return the session with this key, if it is bound to an agent's name."""
    binding = daemon.service(Bindings).sessions.get(key)
    return KnownSession(key, binding.project, binding.name) if binding else None


def live(daemon: Daemon) -> dict[str, Agent]:
    """Return the agents of live sessions, by session key.

    This includes sessions without hooks that have run a Rhizo command and are still running.
    """
    presence, served = daemon.service(Presence), daemon.service(Projects).served.values()
    found = {}
    for key, binding in daemon.service(Bindings).sessions.items():
        for agent in (Agent(each, binding.name) for each in served if each.name == binding.project):
            if (local_agent := presence.local_agent(agent)) and local_agent.session == key:
                found[key] = agent
    return found | {key: session.agent for key, session in daemon.service(Sessions).live.items()}


def bound_as(daemon: Daemon, word: str) -> KnownSession | None:
    """Like `bound`, but `word` is a session's id, with or without its `harness:`."""
    return bound(
        daemon, next((key for key in daemon.service(Bindings).sessions if is_id(word, key)), "")
    )


async def by_id(daemon: Daemon, word: str) -> KnownSession | None:
    """Find a session by id, among the bindings and then among the transcripts."""
    if known := bound_as(daemon, word):
        return known
    entry = await daemon.service(Catalog).find(word)
    return KnownSession.of(daemon, entry) if entry else None


def by_name(daemon: Daemon, name: str) -> list[KnownSession]:
    """Return the sessions bound to this name: live ones first, and then the latest first."""
    bindings, running = daemon.service(Bindings).sessions, live(daemon)
    keys = [key for key, binding in bindings.items() if binding.name == name]
    keys.sort(key=lambda key: (key in running, bindings[key].updated_at), reverse=True)
    return [KnownSession(key, bindings[key].project, name) for key in keys]


def successor(daemon: Daemon, key: str) -> str | None:
    """Return the key of the session that took this one's name, as after `/clear`."""
    bindings = daemon.service(Bindings).sessions
    if not (own := bindings.get(key)):
        return None
    namesakes = (
        k
        for k, binding in bindings.items()
        if (binding.name, binding.project) == (own.name, own.project)
    )
    latest = max(namesakes, key=lambda each: bindings[each].updated_at)
    return latest if latest != key else None


async def after_renames(agent: Agent) -> roster.Entry | None:
    """Return an agent's roster entry, under whatever name the agent has now."""
    for _ in range(MAX_FORWARDS):
        if not (entry := await roster.entry_of(agent)) or not entry.card.renamed_to:
            return entry
        agent = Agent(agent.project, entry.card.renamed_to)
    return None
