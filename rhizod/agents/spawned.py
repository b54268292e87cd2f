"""Which agents Rhizo started. They take tasks that name nobody, and review landings."""

from collections.abc import Callable

from rhizod.agents.roster import Agent
from rhizod.daemon.runtime import Daemon
from rhizod.extension import ExtensionPoint

knows_spawned = ExtensionPoint[Callable[[Daemon, Agent], bool]]()


def is_spawned(daemon: Daemon, agent: Agent) -> bool:
    return any(knows(daemon, agent) for knows in knows_spawned)
