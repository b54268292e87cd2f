"""Tells a window's launcher (`rhizoctl/window.py`) what to run, and ends what it runs."""

import math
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
from rhizod.work.spawning.records import Spawns, Window


class LauncherInstruction(Model):
    """One step for a launcher: either restart itself in the environment `env`, or run `command`."""

    env: dict[str, str] = Field(default={}, description="If set, restart in this environment.")
    command: list[str] = []
    server: list[str] = Field(default=[], description="Run first, until `socket` exists.")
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

    async def end_programs(self, window: Window) -> None:
        """Drop queued instructions, and end every process that the launcher has started."""
        with suppress(trio.WouldBlock):
            while self._receiver.receive_nowait():
                pass
        while window.launcher.is_alive and not self._is_idle.is_set():
            with suppress(psutil.Error):
                await end([each.pid for each in psutil.Process(window.launcher.pid).children()])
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

    @contextmanager
    def open(self, window: Window) -> Iterator[LauncherChannel]:
        channel = self.by_window[window.id] = LauncherChannel()
        try:
            yield channel
        finally:
            self.by_window.pop(window.id).close()


async def end(pids: list[int]) -> None:
    """End these processes and their descendants, in parallel."""
    async with trio.open_nursery() as nursery:
        for pid in pids:
            nursery.start_soon(trio.to_thread.run_sync, partial(process_tree.stop, pid))


async def close(window: Window | None) -> None:
    """End a window's launcher and everything started in it, even if the launcher is long gone."""
    if window:
        if window.launcher.is_alive:
            await end([window.launcher.pid])
        await trio.to_thread.run_sync(process_tree.stop_marked, window.id)


def has_programs(window: Window | None) -> bool:
    """Whether anything that was started in a window still runs."""
    return bool(window and process_tree.marked(window.id))


class NextOrderParams(Params):
    window: str
    ended: int | None = Field(None, description="The exit code of the last command.")


@method("spawn.next_order", waits=True)
async def next_order(caller: Caller, params: NextOrderParams) -> LauncherInstruction | None:
    """Return the next instruction for the launcher in a spawned agent's window.

    Only that launcher calls this. If the result is null, it exits.
    """
    channels, launcher_process = (
        caller.daemon.service(LauncherChannels),
        Process.find(caller.connection.pid),
    )
    while True:
        records = caller.daemon.service(Spawns).table.values()
        record = next(
            (r for r in records if r.window and r.window.launcher == launcher_process), None
        )
        if record and record.window and (channel := channels.by_window.get(record.window.id)):
            return await channel.receive(params.ended)
        if not (record.handing_to if record else channels.opening):
            return None
        await trio.sleep(0.01)  # a channel is about to open for this launcher
