"""Asks Codex's app-server which commands and subagents outlast a turn, because no hook says."""

from contextlib import suppress
from typing import TYPE_CHECKING

import psutil
import trio

from rhizod.core.agents.process import Process
from rhizod.harness.sessions.interface import SessionView
from rhizod.harness.sessions.payload import Payload
from rhizod.harness.sessions.state import Unwakeable

if TYPE_CHECKING:
    from rhizod.harness.adapters._codex_server import AppServer

NOTICED_WITHIN = 0.3
"""Seconds within which Codex notices that a command has ended."""
WITHOUT_PROCESS = 5
"""Seconds between looks at a command whose process cannot be found."""


async def running(server: "AppServer", thread: str) -> list[str]:
    """Return the ids of a thread's running commands and of its subagents that are in a turn."""
    found = [each.text("itemId") for each in await _commands(server, thread)]
    for other in (await server.call("thread/loaded/list")).get("data", []):
        with suppress(Unwakeable):  # it has just been unloaded
            if other != thread and (await server.status_of(other)).text("type") == "active":
                found += [other] if await is_within(server, other, thread) else []
    return sorted(found)


async def is_within(server: "AppServer", thread: str, main: str) -> bool:
    """Whether a thread is `main`, or that of one of its subagents."""
    while thread and thread != main:
        read = await server.call("thread/read", threadId=thread)
        thread = read.text("thread", "parentThreadId")
    return bool(thread)


async def await_change(server: "AppServer", session: SessionView, codex: Process) -> None:
    """Wait until a command ends, or the status of the thread or of a subagent changes.

    Only subscribers hear of a command's end, and a subscription would keep the thread loaded after
    its window has closed. So the command's process is watched.
    """

    async def await_exit(command: Payload) -> None:
        if process := await trio.to_thread.run_sync(_process_of, command, codex):
            await process.wait_for_exit()
        else:
            await trio.sleep(WITHOUT_PROCESS)
        nursery.cancel_scope.cancel()

    commands, threads = await _commands(server, session.id), {session.id, *session.background}
    if await running(server, session.id) == list(session.background):
        async with trio.open_nursery() as nursery:
            for command in commands:
                nursery.start_soon(await_exit, command)
            with suppress(OSError, trio.BrokenResourceError):  # the server has ended
                while not _is_status_of(await server.next_message(), threads):
                    pass
            nursery.cancel_scope.cancel()
    await trio.sleep(NOTICED_WITHIN)


def _is_status_of(message: Payload, threads: set[str]) -> bool:
    is_status = message.text("method") == "thread/status/changed"
    return is_status and message.text("params", "threadId") in threads


async def _commands(server: "AppServer", thread: str) -> list[Payload]:
    with suppress(Unwakeable):  # the method is experimental, and an older Codex lacks it
        return (await server.call("thread/backgroundTerminals/list", threadId=thread)).parts("data")
    return []


def _process_of(command: Payload, codex: Process) -> Process | None:
    with suppress(psutil.Error):
        for child in psutil.Process(codex.pid).children():
            with suppress(psutil.Error):
                if child.environ().get("CODEX_TOOL_CALL_ID") == command.text("itemId"):
                    return Process.find(child.pid)
    return None
