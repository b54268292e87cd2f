"""This host as one peer may see it: the projects that it is confined to, and their agents."""

from contextlib import suppress
from dataclasses import dataclass

from rhizod.base.names import Address
from rhizod.base.rpc.errors import Refused, Unavailable, did_you_mean
from rhizod.base.rpc.registry import Params
from rhizod.bus.mail import recipients
from rhizod.core.agents import roster
from rhizod.core.agents.roster import Agent, Entry
from rhizod.core.agents.who import OFFLINE_SHOWN
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project, WrongSecret
from rhizod.harness.activity import session_lookup, visibility
from rhizod.peers.transport.hosts import Peer


@dataclass(frozen=True)
class PeerContext:
    """The context of a peer's call: which peer it is, and what it may see here.

    It serves every paired host, not only the guests of a home.
    """

    daemon: Daemon
    peer: Peer

    @property
    def viewer(self) -> visibility.Viewer:
        shared = self.peer.terms.projects
        projects = None if shared is None else frozenset(shared)
        return visibility.Viewer(
            self.daemon, self.daemon.settings(), is_peer=True, projects=projects
        )

    def request_scope(self, params: Params) -> str:
        return self.peer.id

    def projects(self) -> list[Project]:
        served = self.daemon.service(Projects).served.values()
        return [project for project in served if self.peer.terms.cover(project.name)]

    async def entries(self, project: Project) -> list[Entry]:
        """Return a project's recent agents that the peer may see, or none if the store fails."""
        with suppress(WrongSecret, Unavailable):
            entries, _ = await roster.recent(project, OFFLINE_SHOWN)
            return [each for each in entries if self._sees(each)]
        return []

    def stamp(self, name: str, project: str, seen_from: Project) -> str:
        """Return the address of one of the peer's agents, under our own name for the peer."""
        return str(Address(name, None if project == seen_from.name else project, self.peer.name))

    def check_shares(self, project: Project) -> None:
        if not self.peer.terms.cover(project.name):
            raise Refused(
                "outside_projects",
                f"Project '{project.name}' is not shared with '{self.peer.name}'.",
                f"Share it with `rhizoctl peers allow {self.peer.name} --project ...`.",
            )

    def check_may_write(self, sender: Agent) -> None:
        """Raise unless the peer can see `sender`, and so could answer it."""
        self.check_shares(sender.project)
        if visibility.hides(self.daemon, sender):
            hint = "Run `rhizoctl session visibility public` first."
            raise Refused("private_session", "A private session is hidden from peers.", hint)

    async def find(self, address: Address, home: str) -> Agent:
        """Find a local agent. A bare name is sought in the project `home`, and then in the rest.

        An agent that the peer may not see gets the same refusal as one that does not exist.
        """
        first = [each for each in self.projects() if each.name == (address.project or home)]
        rest = [] if address.project else [each for each in self.projects() if each not in first]
        found = await self._named(address.name, first) or await self._named(address.name, rest)
        if len(places := sorted({entry.agent.project.name for entry in found})) > 1:
            raise Refused(
                "ambiguous_recipient",
                f"'{address.name}' is in several projects: {', '.join(places)}.",
                "Write the address as project/name@host.",
            )
        if found := found or await self._by_alias(address):
            return min(found, key=lambda entry: (not entry.alive, entry.idle_seconds)).agent
        known = [entry.agent.name for each in first or rest for entry in await self.entries(each)]
        raise Refused(
            "unknown_recipient",
            f"No agent named '{address}' is known.",
            f"{did_you_mean(address.name, known)}`rhizoctl who -a` lists agents.",
        )

    async def _named(self, name: str, projects: list[Project]) -> list[Entry]:
        found, outage = [], None
        for project in projects:
            try:
                found += await self._current(Agent(project, name))
            except Unavailable as error:
                outage = error
        if outage and not found:
            raise outage
        return found

    async def _current(self, agent: Agent) -> list[Entry]:
        """Return the entry of an agent after any renames, if the peer may see that final agent."""
        with suppress(WrongSecret):
            if (entry := await session_lookup.after_renames(agent)) and self._sees(entry):
                return [entry]
        return []

    async def _by_alias(self, address: Address) -> list[Entry]:
        try:
            agent = await recipients.by_alias(self.daemon, address)
        except Refused as refusal:
            about = refusal.details
            if about.get("private") is False and self.peer.terms.cover(about["project"]):
                raise
            return []
        return await self._current(agent) if agent else []

    def _sees(self, entry: Entry) -> bool:
        is_shared = self.peer.terms.cover(entry.agent.project.name)
        return is_shared and visibility.peers_may_see(self.daemon, entry)
