"""Which session an id means, whether it lives, and what that makes of it as an address."""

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
class Known:
    key: str
    project: str
    name: str | None
    """The agent that it is or was. A session that never used Rhizo has none."""

    @classmethod
    def of(cls, daemon: Daemon, entry: Entry) -> "Known":
        return bound(daemon, entry.key) or cls(entry.key, entry.project, None)


def bound(daemon: Daemon, key: str) -> Known | None:
    binding = daemon.service(Bindings).sessions.get(key)
    return Known(key, binding.project, binding.name) if binding else None


def live(daemon: Daemon) -> dict[str, Agent]:
    """By key: sessions with hooks, and those without that have used a command and still run."""
    presence, served = daemon.service(Presence), daemon.service(Projects).served.values()
    found = {}
    for key, binding in daemon.service(Bindings).sessions.items():
        for agent in (Agent(each, binding.name) for each in served if each.name == binding.project):
            if (local_agent := presence.local_agent(agent)) and local_agent.session == key:
                found[key] = agent
    return found | {key: session.agent for key, session in daemon.service(Sessions).live.items()}


def bound_as(daemon: Daemon, word: str) -> Known | None:
    return bound(
        daemon, next((key for key in daemon.service(Bindings).sessions if is_id(word, key)), "")
    )


async def by_id(daemon: Daemon, word: str) -> Known | None:
    if known := bound_as(daemon, word):
        return known
    entry = await daemon.service(Catalog).find(word)
    return Known.of(daemon, entry) if entry else None


def by_name(daemon: Daemon, name: str) -> list[Known]:
    """The sessions that have had this name: a live one first, and then the latest."""
    bindings, running = daemon.service(Bindings).sessions, live(daemon)
    keys = [key for key, binding in bindings.items() if binding.name == name]
    keys.sort(key=lambda key: (key in running, bindings[key].updated_at), reverse=True)
    return [Known(key, bindings[key].project, name) for key in keys]


def successor(daemon: Daemon, key: str) -> str | None:
    """The session that has taken this one's place and name, as after `/clear`."""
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
    """The entry of an agent, under whatever name it has now."""
    for _ in range(MAX_FORWARDS):
        if not (entry := await roster.entry_of(agent)) or not entry.card.renamed_to:
            return entry
        agent = Agent(agent.project, entry.card.renamed_to)
    return None
