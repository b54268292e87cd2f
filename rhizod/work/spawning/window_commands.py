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


class Order(Model):
    env: dict[str, str] = Field(default={}, description="If set, take this on, and ask again.")
    command: list[str] = []
    server: list[str] = Field(default=[], description="Run first, until `socket` exists.")
    socket: str = ""
    cwd: str = "/"
    variables: dict[str, str] = {}
    umask: int = 0o022


class Line:
    """To one launcher. While it is open, the launcher waits for orders in place of ending."""

    def __init__(self) -> None:
        self._send, self._orders = trio.open_memory_channel[Order](math.inf)
        self._is_idle = trio.Event()
        self.ended: int | None = None
        """The exit code of the last command that was ordered, once it has one."""
        self._has_command = False

    def give(self, order: Order) -> None:
        self.ended, self._has_command = None, False
        self._send.send_nowait(order)

    async def take(self, ended: int | None) -> Order | None:
        if self._has_command:
            self.ended = ended
        self._is_idle.set()
        with suppress(trio.EndOfChannel):
            order = await self._orders.receive()
            self._is_idle, self._has_command = trio.Event(), bool(order.command)
            return order
        return None

    async def end_programs(self, window: Window) -> None:
        """Return once the launcher runs nothing, and nothing is left of what it ran."""
        with suppress(trio.WouldBlock):
            while self._orders.receive_nowait():
                pass
        while window.launcher.is_alive and not self._is_idle.is_set():
            with suppress(psutil.Error):
                await end([each.pid for each in psutil.Process(window.launcher.pid).children()])
            with trio.move_on_after(0.2):  # it may have been about to start one
                await self._is_idle.wait()
        await trio.to_thread.run_sync(process_tree.stop_marked, window.id, [window.launcher.pid])

    def close(self) -> None:
        self._send.close()


class Lines:
    def __init__(self, daemon: Daemon) -> None:
        self.by_window: dict[str, Line] = {}
        self.opening = 0
        """How many windows tmux is making. Their launchers may ask before it has answered."""

    @contextmanager
    def open(self, window: Window) -> Iterator[Line]:
        line = self.by_window[window.id] = Line()
        try:
            yield line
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


class Asking(Params):
    window: str
    ended: int | None = Field(None, description="The exit code of the last command.")


@method("spawn.next_order", waits=True)
async def next_order(caller: Caller, params: Asking) -> Order | None:
    """For the program in a spawned agent's window alone. With no order, it ends."""
    lines, asker = caller.daemon.service(Lines), Process.find(caller.connection.pid)
    while True:
        records = caller.daemon.service(Spawns).table.values()
        own = next((r for r in records if r.window and r.window.launcher == asker), None)
        if own and own.window and (line := lines.by_window.get(own.window.id)):
            return await line.take(params.ended)
        if not (own.handing_to if own else lines.opening):
            return None
        await trio.sleep(0.01)
