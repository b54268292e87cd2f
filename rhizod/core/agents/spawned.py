"""Which agents Rhizo spawned, and which of those a sandbox confines.

Spawned agents take unassigned tasks, and review landings.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rhizod.base.extension import ExtensionPoint
from rhizod.core.agents import ancestry
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon


@dataclass(frozen=True)
class ConfinedAgent:
    """A spawned agent whose commands cannot reach the daemon's socket, so that it has only MCP."""

    key: str
    launcher: Process | None
    """The process from which everything in its window descends."""
    folder: Path
    is_stopped: bool
    is_unattended: bool
    network: bool


knows_spawned = ExtensionPoint[Callable[[Daemon, Agent], bool]]()
lists_confined = ExtensionPoint[Callable[[Daemon], list[ConfinedAgent]]]()


def is_spawned(daemon: Daemon, agent: Agent) -> bool:
    return any(knows(daemon, agent) for knows in knows_spawned)


def is_confined(daemon: Daemon, agent: Agent) -> bool:
    return confined_as(daemon, agent) is not None


def confined_as(daemon: Daemon, agent: Agent | None, pid: int = 0) -> ConfinedAgent | None:
    """Return the confined agent that is `agent`, or in whose window `agent` or `pid` runs.

    A subagent or a second conversation may have a name of its own, and is in the same sandbox.
    """
    if not (confined := [each for source in lists_confined for each in source(daemon)]):
        return None
    local_agent = daemon.service(Presence).local_agent(agent) if agent else None
    named = next((each for each in confined if agent and each.key == agent.key), None)
    if named and not (named.is_stopped and local_agent):  # else someone else has taken its name
        return named
    lineage = ancestry.lineage(pid)
    if local_agent and local_agent.owner:
        lineage += ancestry.lineage(local_agent.owner.pid)
    return next((each for each in confined if each.launcher in lineage), None)
