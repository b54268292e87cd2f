"""Which agents the person has paused. A pause is stored by name, and outlives its session."""

from rhizod.base.rpc.registry import Model
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project


class ProjectPause(Model):
    """Who is paused in one project."""

    everyone: bool = False
    """The whole project is paused, including agents that open later."""
    names: set[str] = set()
    """The paused agents or, with `everyone`, the exceptions."""


class Pauses:
    """This host's pauses. `agent in pauses` tells whether an agent is paused."""

    def __init__(self, daemon: Daemon) -> None:
        self._projects = daemon.database.table("pauses", ProjectPause)

    def __contains__(self, agent: Agent) -> bool:
        paused = self._projects.get(agent.project.key)
        return paused is not None and (agent.name in paused.names) != paused.everyone

    def any_in(self, project: Project) -> bool:
        return self._projects.get(project.key, ProjectPause()) != ProjectPause()

    def set_one(self, agent: Agent, *, paused: bool) -> None:
        if (agent in self) != paused:
            now = self._projects.get(agent.project.key, ProjectPause())
            names = now.names ^ {agent.name}
            self._projects[agent.project.key] = ProjectPause(everyone=now.everyone, names=names)

    def set_all(self, project: Project, *, paused: bool) -> None:
        self._projects[project.key] = ProjectPause(everyone=paused)

    def follow_rename(self, old: Agent, new: Agent) -> None:
        """Copy a pause to the new name. The old name keeps its own, so a repeat is harmless."""
        self.set_one(new, paused=old in self)
