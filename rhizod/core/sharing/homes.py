"""The projects in which this host is a guest, and how its names and the home's translate."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import trio

from rhizod.base.rpc.registry import Model
from rhizod.core.agents.attention import Item, lists_items
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project

TOPIC = "home"
"""It rings when a project gets or loses its home."""


class Home(Model):
    host_id: str
    host: str
    """What it is called here."""
    alias: str
    """What it calls this host."""
    others: list[str] = []
    """What it calls its other guests."""

    def seen_here(self, name: str) -> str:
        """Another guest's `carol@pc` is `carol+pc@HOME`, since the home relays its mail."""
        agent, at, host = name.partition("@")
        if at and host == self.alias:
            return agent
        return f"{agent}+{host}@{self.host}" if at else f"{agent}@{self.host}"

    def seen_at_home(self, name: str) -> str:
        agent, at, host = name.partition("@")
        if not at:
            return f"{agent}@{self.alias}"
        if host != self.host:
            return name
        relayed, plus, other = agent.rpartition("+")
        return f"{relayed}@{other}" if plus and other in self.others else agent


class Homes:
    def __init__(self, daemon: Daemon) -> None:
        self.table = daemon.database.table("homes", Home)
        """By project key."""
        self.troubles: dict[str, tuple[str, float]] = {}
        """Why a project's copy is not kept current, and since when."""
        self._waits: dict[str, set[trio.CancelScope]] = defaultdict(set)

    def of(self, project: Project) -> Home | None:
        return self.table.get(project.key)

    def move(self, project: Project, home: Home | None) -> None:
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
        with trio.CancelScope() as wait:
            self._waits[project.key].add(wait)
            try:
                yield
            finally:
                self._waits[project.key].discard(wait)

    def why_stale(self, project: Project) -> str | None:
        """In whole sentences, for whoever relies on this host's copy of the home's locks."""
        if not ((home := self.of(project)) and (trouble := self.troubles.get(project.key))):
            return None
        return (
            f"This host knows only the locks that it last heard of from {home.host}. {trouble[0]}"
        )


@lists_items
async def stale_copy(daemon: Daemon, project: Project) -> list[Item]:
    if not (text := daemon.service(Homes).why_stale(project)):
        return []
    since = daemon.service(Homes).troubles[project.key][1]
    return [Item(project, "broken", f"home {since}", None, text, since)]
