"""Runs a harness in an agent's tmux window, and waits for its session to register as the agent.

Each window runs a launcher (`rhizoctl/window.py`), which starts harnesses at the daemon's
instruction and outlives them.
"""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

import trio

from rhizoctl.common.process_tree import GRACE
from rhizod.base import disk
from rhizod.base.rpc.errors import Refused
from rhizod.core.agents import ancestry
from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.environment import environment_of_process
from rhizod.core.agents.pauses import Pauses
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions import process_exit
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.interface import HARNESSES, Harness
from rhizod.harness.sessions.launch import Launch, Start
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.processes import Member
from rhizod.harness.sessions.session import Session, observes
from rhizod.work.dispatch import board_changes
from rhizod.work.spawning import prompts, sandboxed_start, window_commands
from rhizod.work.spawning.environment import Environments
from rhizod.work.spawning.installed_harness import InstalledHarness
from rhizod.work.spawning.records import Spawns, Started, Window
from rhizod.work.spawning.tmux import Tmux
from rhizod.work.spawning.window_commands import (
    LauncherChannel,
    LauncherChannels,
    LauncherInstruction,
)
from rhizod.work.tasks import board
from rhizod.work.workspace import settings_links
from rhizod.work.workspace.worktrees import Worktree

TIMEOUT = 90
SCREEN_POLL_INTERVAL = 0.5
"""Seconds between reads of the screen. Startup dialogs appear before any hook has run."""
SCREEN_DRAWN_WITHIN = 3
"""Seconds after its first hook by which a harness has drawn its screen."""


class AwaitedSession:
    """Recognises the session of a harness that Rhizo is starting, and tracks its first turn.

    While this object is in `Sessions.awaited`, `Sessions` asks it about each session that
    registers, and gives a matching session the agent's name. See the `Awaited` protocol.
    """

    def __init__(self, agent: Agent, launcher: Process) -> None:
        self.agent = agent
        self.launcher = launcher
        """The window's launcher, which keeps the session alive while no harness runs."""
        self.changed = trio.Event()
        """Set when the session registers or reports an event. The waiter then replaces it."""
        self.expect(None)

    def expect(self, harness: Harness | None) -> None:
        """Forget any session seen so far, and wait for one of `harness`. None matches nothing."""
        self._harness = harness
        self.has_started_turn = False
        self.session: Session | None = None

    def is_for(self, harness: Harness, event: Event, owner: Process) -> bool:
        """Whether the event is from a new session of the expected harness, in this window.

        Until a turn starts, a later session may replace the first. OpenCode does this.
        """
        is_known = self.session and (self.has_started_turn or self.session.id == event.session)
        return (
            harness is self._harness
            and not is_known
            and self.launcher in ancestry.iter_lineage(owner.pid)
        )

    def arrived(self, session: Session) -> None:
        self.session = session
        session.state.set_paused(paused=True)
        self.changed.set()


@observes
def note_turn(session: Session, event: Event) -> None:
    """Wake any start that is waiting for this session, and record whether a turn has started."""
    for awaited_session in session.daemon.service(Sessions).awaited:
        if isinstance(awaited_session, AwaitedSession) and awaited_session.session is session:
            awaited_session.has_started_turn |= event.kind in (
                "turn_start",
                "before_tool",
                "turn_end",
            )
            awaited_session.changed.set()


class WindowController:
    """Starts and ends the programs in an agent's window. Get one from `control_window`.

    While the controller is in use, the launcher counts as one of the session's processes, and the
    session is paused. So the agent keeps its name and leases even with no harness running, and is
    given no work.
    """

    def __init__(
        self, daemon: Daemon, agent: Agent, window: Window, channel: LauncherChannel
    ) -> None:
        self._daemon, self._agent, self._channel = daemon, agent, channel
        self._sessions = daemon.service(Sessions)
        self.window = window
        self.awaited_session = AwaitedSession(agent, window.launcher)

    async def end_programs(self, grace: float = GRACE) -> None:
        """End everything that the launcher has started, and leave the window open."""
        self.awaited_session.expect(None)
        with self._daemon.progress.step(self._agent.key, "Stopping its harness"):
            await self._channel.end_programs(self.window, grace)
        if session := self._sessions.of(self._agent):
            self._sessions.stopped.add(session.key)
            for process in [each.process for each in session.processes.members]:
                if process != self.window.launcher:
                    process_exit.leave(session, process)

    async def restart(self, installed: InstalledHarness, prompt: str, resume: str | None) -> None:
        """Like `run`, for a record with `is_restarting`, which is cleared if the start succeeds."""
        started = await self.run(installed, prompt, resume)
        self._daemon.service(Spawns).update(self._agent, started=started, is_restarting=False)

    async def close(self, why: Literal["stopped", "unread"]) -> None:
        """End the harness, return the agent's task to the board, and end its session and window.

        The harness ends first, so that no other agent gets the task or a lease while it still runs.
        `why` is recorded as the reason for releasing the task: "stopped" if the agent was stopped,
        or "unread" if it never started on the task, which then does not count as an attempt.
        """
        daemon, agent = self._daemon, self._agent
        try:
            await self.end_programs()
            if lease := await board.lease_of(agent):
                await board_changes.take_back(
                    daemon, agent.project, lease.name, lease.fencing_token, why
                )
            if session := self._sessions.of(agent):
                await self._sessions.end(session)
        finally:
            await window_commands.close(self.window)

    async def run(
        self,
        installed: InstalledHarness,
        prompt: str,
        resume: str | None,
        timeout: float | None = None,
    ) -> Started:
        """Start a harness in the window and wait until it is ready, or raise `start_failed`.

        `resume` is the id of an earlier conversation to continue.
        """
        record, starter = self._daemon.service(Spawns).find(self._agent), installed.starter
        checkout = await Checkout.read(record.folder)
        env = sandboxed_start.without_credentials(installed.env, installed.engine.mode)
        worktree, umask = None, 0o022
        if checkout:
            worktree = await Worktree.of_checkout(self._daemon, checkout)
            # Keep every harness on the PATH: an automatic handoff reuses this environment.
            harnesses = [each.starter.program for each in HARNESSES.values() if each.starter]
            env, umask = await worktree.environment(env, harnesses), worktree.team.umask
        start = Start(
            program=installed.program,
            name=self._agent.name,
            folder=record.folder,
            checkout=checkout.main if checkout else None,
            env=env,
            prompt=prompt or (prompts.NO_WORK if starter.needs_prompt else ""),
            model=installed.engine.model,
            mode=installed.engine.mode,
            resume=resume,
            confinement=None,
            socket=Path(self._daemon.home.run, f"{self.window.id}.s"),
            has_own_worktree=record.has_own_worktree,
            is_restart=record.is_restarting,
        )
        start = await sandboxed_start.confine(start, installed, record, worktree)
        if checkout and record.has_own_worktree:
            names = starter.found_in_parents
            await disk.read(record.folder, settings_links.make, checkout.main, record.folder, names)
        try:
            launch = await starter.launch(start)
        except OSError as error:
            message = f"Cannot run {start.program}: {error.strerror}."
            raise Refused(
                "start_failed", message, f"Install {installed.harness.title} again."
            ) from None
        self.awaited_session.expect(installed.harness)
        await self._send_instructions(start, launch, env, umask)
        with self._daemon.progress.step(self._agent.key, f"Starting {installed.harness.title}"):
            session, mode = await self._await_session(installed, start, launch, timeout or TIMEOUT)
        if record.outage or not record.should_run:
            running = {"should_run": True, "running_since": time.time(), "outage": None}
            self._daemon.service(Spawns).update(self._agent, **running)
        tags = sorted({self._agent.project.name, *record.tags})
        await self._daemon.service(Presence).edit(self._agent, lambda card: {"tags": tags})
        lease = await board.lease_of(self._agent)
        return Started(
            agent=self._agent.name,
            project=self._agent.project.name,
            harness=installed.harness.name,
            session=session.key,
            worktree=record.folder,
            branch=(checkout and checkout.branch) or "",
            mode=mode,
            task=lease.name if lease else None,
            shortfalls=launch.shortfalls,
            resumed=bool(resume),
        )

    async def _send_instructions(
        self, start: Start, launch: Launch, env: Mapping[str, str], umask: int
    ) -> None:
        """Tell the launcher to take on the agent's environment, and then to run the harness.

        The first instruction has only `env`, and makes the launcher re-execute itself in that
        environment. The daemon stores no API keys, so an automatic handoff later reads them back
        from the launcher's process. A confined start's own environment differs a little from that.
        """
        identity = {"RHIZO_AGENT_NAME": start.name, "PWD": str(start.folder)}
        own = dict(start.env.items() - env.items())
        instruction = LauncherInstruction(
            command=[*launch.prefix, start.program, *launch.arguments],
            server=[*launch.prefix, start.program, *launch.server] if launch.server else [],
            socket=str(start.socket),
            cwd=str(start.folder),
            variables=own | launch.variables | identity,
            umask=umask,
        )
        present = await environment_of_process(self.window.launcher.pid)
        if not (start.is_restart and env.items() <= present.items()):
            self._channel.send(LauncherInstruction(env=dict(env)))
        self._channel.send(instruction)

    async def _await_session(
        self, installed: InstalledHarness, start: Start, launch: Launch, timeout: float
    ) -> tuple[Session, str]:
        """Wait until the session has registered and, if it was given a prompt, started its turn.

        Returns the session and its permission mode. Raises `start_failed` if the harness shows a
        startup dialog, exits, is logged out or times out.
        """
        awaited_session, starter, began = (
            self.awaited_session,
            installed.starter,
            trio.current_time(),
        )
        ready_at = None

        def failure(what: str, step: str) -> Refused:
            shown = f" Its screen:\n{screen}" if screen else ""
            hint = f"Run `{starter.program}` in this repository yourself, {step}, and try again."
            message = f"{installed.harness.title} {what}, so '{start.name}' did not start.{shown}"
            return Refused("start_failed", message, hint)

        while True:
            with trio.move_on_after(SCREEN_POLL_INTERVAL if ready_at is None else 0.1):
                await awaited_session.changed.wait()
            awaited_session.changed, exit_code = trio.Event(), self._channel.exit_code
            screen, now = await self._daemon.service(Tmux).screen(self.window), trio.current_time()
            screen_text, prompt = " ".join(screen.split()), " ".join(start.prompt.split())
            # Dialogs are recognised by their text. An old conversation or a task's mail may contain
            # the same text, so stop looking once a session that may show those has registered.
            may_show_text = awaited_session.session and (start.resume or start.is_restart)
            dialogs = {} if may_show_text else starter.dialogs
            for text, step in dialogs.items():
                if text in screen_text and text not in prompt:
                    raise failure("is waiting for its user", step)
            if exit_code is not None:
                raise failure(f"ended with exit code {exit_code}", "fix what it reports")
            if not self.window.launcher.is_alive:
                raise failure("lost its tmux window", "check that it starts")
            if (session := awaited_session.session) and (
                awaited_session.has_started_turn or not start.prompt
            ):
                ready_at = ready_at or now
                mode = await starter.mode_in_force(start, screen)
                is_late = now > ready_at + SCREEN_DRAWN_WITHIN
                if launch.is_logged_out and is_late:
                    raise failure("is not logged in", "log in")
                if (mode or is_late) and not launch.is_logged_out:
                    return session, mode or start.mode or "unknown"
            elif now > began + timeout:
                what = "begin its turn" if awaited_session.session else "report to Rhizo"
                step = "see what it waits for or what `rhizoctl doctor` says"
                raise failure(f"did not {what} in {timeout:g} seconds", step)


@asynccontextmanager
async def control_window(
    daemon: Daemon, agent: Agent, env: Mapping[str, str] | None = None
) -> AsyncIterator[WindowController]:
    """Yield a controller for the agent's window, and keep the agent's session paused meanwhile.

    If the agent has no running window, one is opened, using `env`. If the block raises and the
    agent's start has not completed, the window is closed. A daemon that is stopping leaves the
    window and the session as they are, for the next daemon to recover.
    """
    spawns, channels, sessions = (
        daemon.service(Spawns),
        daemon.service(LauncherChannels),
        daemon.service(Sessions),
    )
    if not ((record := spawns.find(agent)).is_running and (window := record.window)):
        channels.opening += 1
        try:
            window = await daemon.service(Tmux).open(agent.name, env or {"PATH": ""})
            spawns.update(agent, window=window)
        finally:
            channels.opening -= 1
    if env:
        daemon.service(Environments).by_window[window.id] = env
    with channels.open(window) as channel:
        controller = WindowController(daemon, agent, window, channel)
        sessions.awaited.append(controller.awaited_session)
        if session := sessions.of(agent):
            session.processes.add(Member(process=window.launcher))
            session.state.set_paused(paused=True)
            sessions.save(session)
        try:
            yield controller
        except BaseException:
            if not (daemon.stopping.is_set() or record.started):
                with trio.CancelScope(shield=True):
                    await controller.close("unread")
            raise
        finally:
            sessions.awaited.remove(controller.awaited_session)
            if (session := sessions.of(agent)) and not daemon.stopping.is_set():
                release_session(session, window)
            spawns.ring(record)


def release_session(session: Session, window: Window) -> None:
    """Return a session to normal life once Rhizo has finished changing what its window runs.

    The launcher stops counting as one of the session's processes (unless no other is alive), so the
    session will end when its harness exits. The session is unpaused, unless the agent itself has
    been paused.
    """
    session.daemon.service(Sessions).release(session, window.launcher)
    session.state.set_paused(paused=session.agent in session.daemon.service(Pauses))
    session.daemon.run_with_retries(session.publish)
