"""Telling a window's launcher what to run, and ending what it runs."""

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
    env: dict[str, str] = Field(default={}, description="If set, take this on, and ask again.")
    command: list[str] = []
    server: list[str] = Field(default=[], description="Run first, until `socket` exists.")
    socket: str = ""
    cwd: str = "/"
    variables: dict[str, str] = {}
    umask: int = 0o022


class LauncherChannel:
    """To one launcher. While it is open, the launcher waits for orders in place of ending."""

    def __init__(self) -> None:
        self._sender, self._receiver = trio.open_memory_channel[LauncherInstruction](math.inf)
        self._is_idle = trio.Event()
        self.exit_code: int | None = None
        """The exit code of the last command that was ordered, once it has one."""
        self._has_command = False

    def send(self, instruction: LauncherInstruction) -> None:
        self.exit_code, self._has_command = None, False
        self._sender.send_nowait(instruction)

    async def receive(self, ended: int | None) -> LauncherInstruction | None:
        if self._has_command:
            self.exit_code = ended
        self._is_idle.set()
        with suppress(trio.EndOfChannel):
            instruction = await self._receiver.receive()
            self._is_idle, self._has_command = trio.Event(), bool(instruction.command)
            return instruction
        return None

    async def end_programs(self, window: Window) -> None:
        """Return once the launcher runs nothing, and nothing is left of what it ran."""
        with suppress(trio.WouldBlock):
            while self._receiver.receive_nowait():
                pass
        while window.launcher.is_alive and not self._is_idle.is_set():
            with suppress(psutil.Error):
                await end([each.pid for each in psutil.Process(window.launcher.pid).children()])
            with trio.move_on_after(0.2):  # it may have been about to start one
                await self._is_idle.wait()
        await trio.to_thread.run_sync(process_tree.stop_marked, window.id, [window.launcher.pid])

    def close(self) -> None:
        self._sender.close()


class LauncherChannels:
    def __init__(self, daemon: Daemon) -> None:
        self.by_window: dict[str, LauncherChannel] = {}
        self.opening = 0
        """How many windows tmux is making. Their launchers may ask before it has answered."""

    @contextmanager
    def open(self, window: Window) -> Iterator[LauncherChannel]:
        channel = self.by_window[window.id] = LauncherChannel()
        try:
            yield channel
        finally:
            self.by_window.pop(window.id).close()


async def end(pids: list[int]) -> None:
    async with trio.open_nursery() as nursery:
        for pid in pids:
            nursery.start_soon(trio.to_thread.run_sync, partial(process_tree.stop, pid))


async def close(window: Window | None) -> None:
    """End a window and all that was started in it, even if the window itself has long ended."""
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
    """For the program in a spawned agent's window alone. With no order, it ends."""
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
        await trio.sleep(0.01)
