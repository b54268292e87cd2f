"""Tells a window's launcher (`rhizoctl/window.py`) what to run, and ends what it runs."""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import psutil
import trio
from pydantic import Field

from rhizoctl.common import process_tree
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.process import Process
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.spawning.records import Spawned, Spawns, Window

QUIT_CODES = (0, -signal.SIGINT, 128 + signal.SIGINT)
"""The exit codes of a harness that its user has quit. Any other end is a crash."""


class LauncherInstruction(Model):
    """One step for a launcher: either restart itself in the environment `env`, or run `command`."""

    env: dict[str, str] = Field(default={}, description="If set, restart in this environment.")
    command: list[str] = []
    server: list[str] = Field(default=[], description="Run beside it, to serve `socket`.")
    socket: str = ""
    cwd: str = "/"
    variables: dict[str, str] = {}
    umask: int = 0o022


class LauncherChannel:
    """The queue of instructions for one launcher.

    While the channel is open, an idle launcher waits for an instruction instead of exiting.
    """

    def __init__(self) -> None:
        self._sender, self._receiver = trio.open_memory_channel[LauncherInstruction](math.inf)
        self._is_idle = trio.Event()
        self.exit_code: int | None = None
        """The exit code of the last command sent, once the launcher has reported it."""
        self._has_command = False

    def send(self, instruction: LauncherInstruction) -> None:
        self.exit_code, self._has_command = None, False
        self._sender.send_nowait(instruction)

    async def receive(self, ended: int | None) -> LauncherInstruction | None:
        """Record the exit code of the launcher's last command, and wait for its next instruction.

        Returns None once the channel is closed.
        """
        if self._has_command:
            self.exit_code = ended
        self._is_idle.set()
        with suppress(trio.EndOfChannel):
            instruction = await self._receiver.receive()
            self._is_idle, self._has_command = trio.Event(), bool(instruction.command)
            return instruction
        return None

    async def end_programs(self, window: Window, grace: float) -> None:
        """Drop queued instructions, and end every process that the launcher has started."""
        with suppress(trio.WouldBlock):
            while self._receiver.receive_nowait():
                pass
        while window.launcher.is_alive and not self._is_idle.is_set():
            with suppress(psutil.Error):
                await end(
                    [each.pid for each in psutil.Process(window.launcher.pid).children()], grace
                )
            with trio.move_on_after(0.2):  # the launcher may have been about to start a program
                await self._is_idle.wait()
        await trio.to_thread.run_sync(process_tree.stop_marked, window.id, [window.launcher.pid])

    def close(self) -> None:
        self._sender.close()


class LauncherChannels:
    """The open launcher channels, by window id."""

    def __init__(self, daemon: Daemon) -> None:
        self.by_window: dict[str, LauncherChannel] = {}
        self.opening = 0
        """How many windows tmux is opening. A launcher may call before its window is recorded."""
        self.unoccupied: dict[str, int | None] = {}
        """The windows whose launcher has nothing to run and no channel, with the last exit code."""
        self.opened = trio.Event()
        """Set, and replaced, whenever a channel opens."""

    @contextmanager
    def open(self, window: Window) -> Iterator[LauncherChannel]:
        channel = self.by_window[window.id] = LauncherChannel()
        self.opened.set()
        self.opened = trio.Event()
        try:
            yield channel
        finally:
            self.by_window.pop(window.id).close()


async def end(pids: list[int], grace: float = process_tree.GRACE) -> None:
    """End these processes and their descendants, in parallel."""
    async with trio.open_nursery() as nursery:
        for pid in pids:
            nursery.start_soon(
                trio.to_thread.run_sync, partial(process_tree.stop, pid, grace=grace)
            )


async def close(window: Window | None) -> None:
    """End a window's launcher and everything started in it, even if the launcher is long gone."""
    if window:
        if window.launcher.is_alive:
            await end([window.launcher.pid])
        await trio.to_thread.run_sync(process_tree.stop_marked, window.id)


def has_harness(daemon: Daemon, record: Spawned) -> bool:
    """Whether the agent's window is open, and its harness has not ended there."""
    unoccupied = daemon.service(LauncherChannels).unoccupied
    return bool(record.window and record.is_running and record.window.id not in unoccupied)


def has_programs(window: Window | None) -> bool:
    """Whether anything that was started in a window still runs."""
    return bool(window and process_tree.marked(window.id))


class NextOrderParams(Params):
    window: str
    ended: int | None = Field(None, description="The exit code of the last command.")


@method("spawn.next_order", waits=True)
async def next_order(caller: Caller, params: NextOrderParams) -> LauncherInstruction | None:
    """Return the next instruction for the launcher in a spawned agent's window.

    Only that launcher calls this. After a crash it waits here until the harness is started again.
    If the result is null, it exits.
    """
    spawns, channels = caller.daemon.service(Spawns), caller.daemon.service(LauncherChannels)
    launcher = Process.find(caller.connection.pid)
    while not (key := spawns.key_of_launcher(launcher)):
        if not channels.opening:
            return None
        await trio.sleep(0.01)  # its window is about to be recorded
    record = spawns.table[key]
    assert record.window
    window_id = record.window.id
    is_ended_by_rhizo = window_id in channels.by_window or record.handing_to or record.is_restarting
    if params.ended in QUIT_CODES and not (is_ended_by_rhizo or record.outage):
        spawns.table[key] = record.model_copy(update={"should_run": False})
        spawns.ring(record)
    while key := spawns.key_of_launcher(launcher):
        record = spawns.table[key]
        if channel := channels.by_window.get(window_id):
            if instruction := await channel.receive(params.ended):
                return instruction
        elif record.should_run or record.handing_to:
            channels.unoccupied[window_id] = params.ended
            spawns.ring(record)
            try:
                await channels.opened.wait()
            finally:
                channels.unoccupied.pop(window_id, None)
        else:
            break
    return None
