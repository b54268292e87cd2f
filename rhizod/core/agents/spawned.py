"""Which agents Rhizo spawned. Those take unassigned tasks, and review landings."""

from collections.abc import Callable

from rhizod.base.extension import ExtensionPoint
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon

knows_spawned = ExtensionPoint[Callable[[Daemon, Agent], bool]]()


def is_spawned(daemon: Daemon, agent: Agent) -> bool:
    return any(knows(daemon, agent) for knows in knows_spawned)
