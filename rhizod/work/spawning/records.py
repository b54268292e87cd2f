"""The agents that Rhizo has started. A record outlasts its agent, so that it can be resumed."""

from pathlib import Path

import trio
from pydantic import Field

from rhizod.base.rpc.errors import Refused, did_you_mean
from rhizod.base.rpc.registry import Model
from rhizod.core.agents import ancestry
from rhizod.core.agents.person import started_by_daemon
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.spawned import ConfinedAgent, knows_spawned, lists_confined
from rhizod.core.config.team import UNATTENDED, Context, Engine
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.harness.sessions.interface import HARNESSES
from rhizod.work.dispatch import assignments
from rhizod.work.tasks.records import LossReason, StoredTask
from rhizod.work.workspace.worktrees import Worktree

CONVERSATIONS_KEPT = 50
TOPIC = "spawning"
"""Rings when something may differ from what should be running."""


class Window(Model):
    """The tmux window in which a spawned agent runs."""

    id: str
    tmux: Path
    socket: str = "tmux.sock"
    """The name of the tmux server's socket, in the daemon's run folder."""
    server: Process
    launcher: Process
    """The process that runs `rhizoctl/window.py`. It lives as long as the window."""

    def runs(self, process: Process) -> bool:
        """Whether a process is the launcher, or descends from it."""
        return self.launcher in ancestry.iter_lineage(process.pid)


class Started(Model):
    agent: str
    project: str
    harness: str
    session: str
    worktree: Path
    branch: str
    mode: str = Field(description="What it may do unasked.")
    task: str | None
    shortfalls: list[str] = Field(default=[], description="What its sandbox cannot ensure here.")
    resumed: bool = Field(description="It goes on with an earlier conversation.")


class Outage(Model):
    """Why an agent that should be running is not."""

    reason: LossReason
    since: float


class Spawned(Model):
    """The stored record of one spawned agent: what should be running, and what was last started."""

    project_key: str
    name: str
    engine: Engine
    tags: list[str] = []
    context: Context = "fresh"
    network: bool = False
    folder: Path
    has_own_worktree: bool = False
    started_by: str | None = None
    """The session that spawned the agent, if a session did."""
    should_run: bool = False
    """True from a start until `stop`, or until the person quits the harness."""
    window: Window | None = None
    running_since: float = 0
    """When it was spawned, or last came back from an outage."""
    request_id: str = ""
    started: Started | None = None
    """The result of request `request_id`. Unset while the agent is starting."""
    is_new: bool = False
    """The worktree was made for a start that has yet to succeed."""
    earlier: "Spawned | None" = None
    """The previous record, which is restored if the start fails."""
    handing_to: Engine | None = None
    """The engine that is taking over, while a handoff is in progress."""
    was_handed_off: bool = False
    """The conversation has moved to `engine`, which therefore overrides the `team` setting."""
    fell_back_on: list[str] = []
    """Ids of the tasks for which an automatic handoff was tried. An empty id means no task."""
    problem: str = ""
    """Why the automatic handoff failed."""
    problem_since: float = 0
    is_restarting: bool = False
    """The same harness is being started again, for another task or after a crash."""
    conversations: dict[str, str] = {}
    """The key of the session that last worked on each of its recent tasks, the latest last."""
    ended_in_turn: bool = False
    """Its last session ended in the middle of a turn that was for no task."""
    outage: Outage | None = None
    crashes: list[float] = []
    """When it crashed, for the latest series of quick crashes."""
    last_screen: str = ""
    """Its screen at the last crash, with secrets masked."""
    overflows: list[float] = []
    """When it was started afresh because its context was full, for the latest quick series."""

    def conversation_of(self, task: StoredTask) -> str:
        """The key of the session in which it last worked on a task that it now holds, if any."""
        return self.conversations.get(task.id, "") if len(task.attempts) > 1 else ""

    @property
    def last_task(self) -> str | None:
        return next(reversed(self.conversations), None)

    @property
    def is_running(self) -> bool:
        """Whether its window is open. That outlasts a harness that is to be started again."""
        return bool(self.window and self.window.launcher.is_alive)


class Spawns:
    """The table of spawned agents, and the locks that guard it and their worktrees."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self.table = daemon.database.table("spawned", Spawned)

    def get(self, agent: Agent) -> Spawned | None:
        return self.table.get(agent.key)

    def find(self, agent: Agent) -> Spawned:
        """Return the agent's record, or raise `not_spawned`."""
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
        """Return the lock that serialises starting, stopping and handing off an agent."""
        return self._daemon.service(Presence).lock(f"spawning {agent.key}")

    def folder_lock(self, folder: Path) -> trio.Lock:
        """Return the lock to hold while the worktree in `folder` is made or removed."""
        return self._daemon.service(Presence).lock(f"worktree {folder}")

    async def follow_move(self, worktree: Worktree) -> None:
        """Update the agents' records if the person has moved their worktree."""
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

    def note_conversation(self, agent: Agent, task_id: str, session_key: str) -> None:
        """Record the agent's latest task, and the session that works on it."""
        earlier = [each for each in self.find(agent).conversations.items() if each[0] != task_id]
        latest = [*earlier, (task_id, session_key)][-CONVERSATIONS_KEPT:]
        self.update(agent, conversations=dict(latest))

    def ring(self, record: Spawned) -> None:
        """Have the reconciler look at the record's project, and dispatch, which it may hold up."""
        if project := self._daemon.service(Projects).served.get(record.project_key):
            project.ring(TOPIC)
            project.ring(assignments.TOPIC)

    def key_of_launcher(self, process: Process | None) -> str | None:
        records = self.table.items()
        return next((key for key, r in records if r.window and r.window.launcher == process), None)

    def follow_rename(self, old: Agent, new: Agent) -> None:
        if (record := self.get(old)) and (record.is_running or record.should_run):
            self.table[new.key] = record.model_copy(update={"name": new.name})
            del self.table[old.key]


@knows_spawned
def is_running(daemon: Daemon, agent: Agent) -> bool:
    return bool((record := daemon.service(Spawns).get(agent)) and record.is_running)


@lists_confined
def confined_agents(daemon: Daemon) -> list[ConfinedAgent]:
    """During a handoff, an agent is confined if either of its engines is."""

    def engines(record: Spawned) -> list[Engine]:
        return [each for each in (record.engine, record.handing_to) if each]

    def closes_sockets(engine: Engine) -> bool:
        starter = harness.starter if (harness := HARNESSES.get(engine.harness)) else None
        return starter is not None and starter.closes_sockets(engine.mode)

    return [
        ConfinedAgent(
            key,
            record.window.launcher if record.window else None,
            record.folder,
            is_stopped=bool(record.started and not (record.handing_to or record.is_running)),
            is_unattended=engines(record)[-1].mode == UNATTENDED,
            network=record.network,
        )
        for key, record in daemon.service(Spawns).table.items()
        if any(map(closes_sockets, engines(record)))
    ]


@started_by_daemon
def is_tmux(daemon: Daemon, process: Process) -> bool:
    """Whether the process is the tmux server of a spawned agent's window."""
    records = daemon.service(Spawns).table.values()
    return any(each.window and each.window.server == process for each in records)
