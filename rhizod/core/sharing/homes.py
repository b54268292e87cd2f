"""The projects in which this host is a guest, and translating agent names to and from the home."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import trio

from rhizod.base.rpc.registry import Model
from rhizod.core.agents.attention import Item, lists_items
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project

TOPIC = "home"
"""The doorbell topic that rings when a project gets or loses its home."""


class Home(Model):
    """The host that is a project's home, as this guest records it."""

    host_id: str
    host: str
    """This host's name for the home."""
    alias: str
    """The home's name for this host."""
    others: list[str] = []
    """The home's names for its other guests."""

    def to_local_name(self, name: str) -> str:
        """Translate an agent's name on the home to its name on this host.

        Another guest's `carol@pc` becomes `carol+pc@HOME`, since the home relays its mail.
        """
        agent, at, host = name.partition("@")
        if at and host == self.alias:
            return agent
        return f"{agent}+{host}@{self.host}" if at else f"{agent}@{self.host}"

    def to_home_name(self, name: str) -> str:
        """Translate an agent's name on this host to its name on the home."""
        agent, at, host = name.partition("@")
        if not at:
            return f"{agent}@{self.alias}"
        if host != self.host:
            return name
        relayed, plus, other = agent.rpartition("+")
        return f"{relayed}@{other}" if plus and other in self.others else agent


class Homes:
    """The service that records the home of each project in which this host is a guest."""

    def __init__(self, daemon: Daemon) -> None:
        self.table = daemon.database.table("homes", Home)
        """Each project's home, by project key."""
        self.troubles: dict[str, tuple[str, float]] = {}
        """By project key: why the local copy of the home's locks is stale, and since when."""
        self._waits: dict[str, set[trio.CancelScope]] = defaultdict(set)

    def of(self, project: Project) -> Home | None:
        """Return the project's home, or None if this host is not a guest in the project."""
        return self.table.get(project.key)

    def move(self, project: Project, home: Home | None) -> None:
        """Set or clear a project's home, and interrupt the calls that wait in `until_moved`."""
        if home:
            self.table[project.key] = home
        else:
            self.table.pop(project.key, None)
        self.troubles.pop(project.key, None)
        for wait in self._waits[project.key]:
            wait.cancel()
        project.ring(TOPIC)

    @contextmanager
    def until_moved(self, project: Project) -> Iterator[None]:
        """Cancel the block, without an error, if the project's home changes."""
        with trio.CancelScope() as wait:
            self._waits[project.key].add(wait)
            try:
                yield
            finally:
                self._waits[project.key].discard(wait)

    def why_stale(self, project: Project) -> str | None:
        """Explain to a user why this host's copy of the home's locks is stale.

        None if it is not.
        """
        if not ((home := self.of(project)) and (trouble := self.troubles.get(project.key))):
            return None
        return (
            f"This host knows only the locks that it last heard of from {home.host}. {trouble[0]}"
        )


@lists_items
async def stale_copy(daemon: Daemon, project: Project) -> list[Item]:
    """Report a stale copy of the home's locks as an item that needs the person's attention."""
    if not (text := daemon.service(Homes).why_stale(project)):
        return []
    since = daemon.service(Homes).troubles[project.key][1]
    return [Item(project, "broken", f"home {since}", None, text, since)]
