"""The agents that a person has paused. It goes by name, so it outlasts a session and the daemon."""

from rhizod.base.rpc.registry import Model
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project


class ProjectPause(Model):
    """One project's pause."""

    everyone: bool = False
    """It also holds for agents that come later."""
    names: set[str] = set()
    """Those who are paused or, with `everyone`, those who are not."""


class Pauses:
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
        """The old name stays as it was, so that this can run twice."""
        self.set_one(new, paused=old in self)
