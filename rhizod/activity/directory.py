"""Which session an id means, whether it lives, and what that makes of it as an address."""

from dataclasses import dataclass

from rhizod.activity.catalog import Catalog, Entry, is_id
from rhizod.agents import roster
from rhizod.agents.presence import Presence
from rhizod.agents.roster import Agent
from rhizod.agents.seats import Seats
from rhizod.daemon.projects import Projects
from rhizod.daemon.runtime import Daemon
from rhizod.harnesses.sessions import Sessions
from rhizod.mail.mailbox import MAX_FORWARDS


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
    seat = daemon.part(Seats).sessions.get(key)
    return Known(key, seat.project, seat.name) if seat else None


def live(daemon: Daemon) -> dict[str, Agent]:
    """By key: sessions with hooks, and those without that have used a command and still run."""
    presence, served = daemon.part(Presence), daemon.part(Projects).served.values()
    found = {}
    for key, seat in daemon.part(Seats).sessions.items():
        for agent in (Agent(each, seat.name) for each in served if each.name == seat.project):
            if (resident := presence.resident(agent)) and resident.session == key:
                found[key] = agent
    return found | {key: session.agent for key, session in daemon.part(Sessions).live.items()}


def bound_as(daemon: Daemon, word: str) -> Known | None:
    return bound(daemon, next((key for key in daemon.part(Seats).sessions if is_id(word, key)), ""))


async def by_id(daemon: Daemon, word: str) -> Known | None:
    if known := bound_as(daemon, word):
        return known
    entry = await daemon.part(Catalog).find(word)
    return Known.of(daemon, entry) if entry else None


def by_name(daemon: Daemon, name: str) -> list[Known]:
    """The sessions that have had this name: a live one first, and then the latest."""
    seats, running = daemon.part(Seats).sessions, live(daemon)
    keys = [key for key, seat in seats.items() if seat.name == name]
    keys.sort(key=lambda key: (key in running, seats[key].updated_at), reverse=True)
    return [Known(key, seats[key].project, name) for key in keys]


def successor(daemon: Daemon, key: str) -> str | None:
    """The session that has taken this one's place and name, as after `/clear`."""
    seats = daemon.part(Seats).sessions
    if not (own := seats.get(key)):
        return None
    namesakes = (
        k for k, seat in seats.items() if (seat.name, seat.project) == (own.name, own.project)
    )
    latest = max(namesakes, key=lambda each: seats[each].updated_at)
    return latest if latest != key else None


async def after_renames(agent: Agent) -> roster.Entry | None:
    """The entry of an agent, under whatever name it has now."""
    for _ in range(MAX_FORWARDS):
        if not (entry := await roster.entry_of(agent)) or not entry.card.renamed_to:
            return entry
        agent = Agent(agent.project, entry.card.renamed_to)
    return None
