"""The agents that Rhizo has started. A record outlasts its agent, so that it can be resumed."""

from pathlib import Path

import trio
from pydantic import Field

from rhizod.base.rpc.errors import Refused, did_you_mean
from rhizod.base.rpc.registry import Model
from rhizod.core.agents.person import started_by_daemon
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.spawned import knows_spawned
from rhizod.core.config.team import Engine
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.work.workspace.worktrees import Worktree


class Window(Model):
    id: str
    tmux: Path
    socket: str = "tmux.sock"
    """The name of its server's socket, in the daemon's run folder."""
    server: Process
    launcher: Process
    """It runs `rhizoctl/window.py`, and ends with the window."""


class Started(Model):
    agent: str
    project: str
    harness: str
    session: str
    worktree: Path
    branch: str
    mode: str = Field(description="What it may do unasked.")
    task: str | None
    resumed: bool = Field(description="It goes on with an earlier conversation.")


class Spawned(Model):
    project_key: str
    name: str
    engine: Engine
    tags: list[str] = []
    folder: Path
    has_own_worktree: bool = False
    started_by: str | None = None
    """The session that spawned it, if one did."""
    window: Window | None = None
    request_id: str = ""
    started: Started | None = None
    """The answer to that request. While it is unset and there is a window, it is starting."""
    is_new: bool = False
    """Its worktree was made for a start that has yet to succeed."""
    earlier: "Spawned | None" = None
    """What to put back if that start fails."""
    handing_to: Engine | None = None
    was_handed_off: bool = False
    """Its conversation is then in this engine, whichever the team names."""
    fell_back_on: list[str] = []
    """Tasks. An empty id stands for a time in which it had none."""
    problem: str = ""
    """Why it could not be handed off by itself."""
    problem_since: float = 0

    @property
    def is_running(self) -> bool:
        return bool(self.window and self.window.launcher.is_alive)


class Spawns:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self.table = daemon.database.table("spawned", Spawned)

    def get(self, agent: Agent) -> Spawned | None:
        return self.table.get(agent.key)

    def find(self, agent: Agent) -> Spawned:
        if record := self.get(agent):
            return record
        guess = did_you_mean(agent.name, (each.name for each in self.within(agent.project)))
        message = f"Rhizo has spawned no '{agent.name}' in project '{agent.project.name}'."
        hint = f"{guess}One that you started yourself is in its own window."
        raise Refused("not_spawned", message, hint)

    def within(self, project: Project) -> list[Spawned]:
        return [each for each in self.table.values() if each.project_key == project.key]

    def running(self) -> list[Spawned]:
        return [each for each in self.table.values() if each.is_running]

    def update(self, agent: Agent, **changes: object) -> Spawned:
        record = self.table[agent.key] = self.table[agent.key].model_copy(update=changes)
        return record

    def lock(self, agent: Agent) -> trio.Lock:
        return self._daemon.service(Presence).lock(f"spawning {agent.key}")

    def folder_lock(self, folder: Path) -> trio.Lock:
        """Held while a worktree is made or removed."""
        return self._daemon.service(Presence).lock(f"worktree {folder}")

    async def follow_move(self, worktree: Worktree) -> None:
        """If the person has moved a worktree, its agents go on in the new place."""
        old = worktree.folder
        await worktree.follow_move()
        for key, record in self.table.items():
            if record.folder == old != worktree.folder:
                self.table[key] = record.model_copy(update={"folder": worktree.folder})

    def forget_folder(self, folder: Path) -> None:
        """Forget the stopped agents of a worktree that was removed."""
        for key, record in self.table.items():
            if record.folder == folder and record.started and not record.is_running:
                del self.table[key]

    def follow_rename(self, old: Agent, new: Agent) -> None:
        if (record := self.get(old)) and record.is_running:
            self.table[new.key] = record.model_copy(update={"name": new.name})
            del self.table[old.key]


@knows_spawned
def is_running(daemon: Daemon, agent: Agent) -> bool:
    return bool((record := daemon.service(Spawns).get(agent)) and record.is_running)


@started_by_daemon
def is_tmux(daemon: Daemon, process: Process) -> bool:
    records = daemon.service(Spawns).table.values()
    return any(each.window and each.window.server == process for each in records)
