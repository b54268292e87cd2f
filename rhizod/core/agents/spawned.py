"""Which agents Rhizo spawned. Those take unassigned tasks, and review landings."""

from collections.abc import Callable
from pathlib import Path

from rhizod.base.extension import ExtensionPoint
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon

knows_spawned = ExtensionPoint[Callable[[Daemon, Agent], bool]]()
knows_sandbox = ExtensionPoint[Callable[[Daemon, Agent], Path | None]]()


def is_spawned(daemon: Daemon, agent: Agent) -> bool:
    return any(knows(daemon, agent) for knows in knows_spawned)


def sandboxed_folder(daemon: Daemon, agent: Agent) -> Path | None:
    """Return the folder that a confined agent was started in, or None for any other agent."""
    return next(filter(None, (knows(daemon, agent) for knows in knows_sandbox)), None)


def is_confined(daemon: Daemon, agent: Agent) -> bool:
    """Whether this is a spawned agent whose commands cannot reach the daemon's socket."""
    return sandboxed_folder(daemon, agent) is not None
