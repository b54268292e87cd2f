"""Ends a session's turn on Rhizo's own decision, as at a budget or in a loop.

The harness is asked to interrupt the turn. Until it has, every tool call is refused, and each hook
is told to stop, which is all that Claude Code offers. No file is touched.
"""

import time
from contextlib import suppress

import psutil
import trio

from rhizoctl.common import process_tree
from rhizod.core.agents.process import Process
from rhizod.core.agents.spawned import is_spawned
from rhizod.core.store.project import Again
from rhizod.harness.sessions import wakes
from rhizod.harness.sessions.live import Sessions, runs_with_session
from rhizod.harness.sessions.session import Session
from rhizod.harness.sessions.state import Unwakeable
from rhizod.harness.sessions.view import View

LOOK_EVERY = 0.2
"""Seconds between looks at a turn that must stop. Claude Code does not report that it has."""
TOOL_ENDS_WITHIN = 3
"""Seconds that a running tool has to end by itself, before its processes are ended."""
ROUNDS = 5
"""How often that is tried before a spawned agent's harness is killed."""
KILLED_AFTER = 5 * 60
"""Seconds until it is killed in any case. It may be running none of Rhizo's hooks."""
ENDS_WITHIN = 10


async def stop_turn(session: Session, reason: str) -> bool:
    """End the running turn, and return whether it was over within `ENDS_WITHIN` seconds.

    If not, it still ends: the order is stored, and holds until the next turn. `reason` is a
    sentence for the model and the person.
    """
    async with session.lock:
        session.state.order_stop(reason)
        session.daemon.service(Sessions).save(session)
    session.recheck()
    with trio.move_on_after(ENDS_WITHIN):
        while _must_stop(session):
            await trio.sleep(LOOK_EVERY / 4)
    return not _must_stop(session)


def _must_stop(session: Session) -> bool:
    state = session.state
    return (
        state.busy and bool(state.stop_reason) and session.daemon.service(Sessions).is_live(session)
    )


@runs_with_session
async def enforce_stops(session: Session) -> None:
    async def attempt() -> Again:
        await _enforce(session)
        return Again()

    await session.agent.project.wait([session.topic], attempt)


async def _enforce(session: Session) -> None:
    """Use ever stronger means until the turn has ended."""
    rounds_in_tool, deadline = 0, trio.current_time() + KILLED_AFTER
    while _must_stop(session):
        with suppress(Unwakeable):
            await session.harness.interrupt(View(session))
        with trio.move_on_after(TOOL_ENDS_WITHIN) as patience:
            while _must_stop(session):
                await trio.sleep(LOOK_EVERY)
                with trio.CancelScope(shield=True):
                    await wakes.catch_up(session)
        tool, harness = session.state.tool, _own_process(session)
        if not (patience.cancelled_caught and _must_stop(session) and harness):
            continue
        if tool:
            rounds_in_tool += 1
            await trio.to_thread.run_sync(_end_children, harness, tool.since)
        # A tool may have no process to end, as in a remote MCP server.
        is_hopeless = rounds_in_tool > ROUNDS or trio.current_time() > deadline
        if is_hopeless and is_spawned(session.daemon, session.agent):
            with suppress(psutil.Error):
                psutil.Process(harness.pid).kill()


def _own_process(session: Session) -> Process | None:
    """Return the process in which the turn runs, unless other sessions run in it too."""
    process, live = session.processes.speaker, session.daemon.service(Sessions).live.values()
    is_shared = any(process in each.processes for each in live if each is not session)
    return process if process and process.is_alive and not is_shared else None


def _end_children(harness: Process, since: float) -> None:
    """End the children that a harness has started since then, which leaves its MCP servers."""
    with suppress(psutil.Error):
        for child in psutil.Process(harness.pid).children():
            if (found := Process.find(child.pid)) and found.age <= time.time() - since:
                process_tree.stop(child.pid)
