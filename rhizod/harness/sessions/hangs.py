"""Notices a session that has long been silent in its work, as in a tool that never returns.

Nothing is stopped, since a healthy test run looks the same. The person gets an item, and the
session goes on counting as working.
"""

from contextlib import suppress

from rhizod.base.rpc.errors import RhizoError
from rhizod.base.rpc.registry import WAITING_CALLS
from rhizod.core.agents.caller import Caller
from rhizod.core.store.project import Again
from rhizod.harness.sessions import wakes
from rhizod.harness.sessions.live import Sessions, runs_with_session
from rhizod.harness.sessions.session import Session
from rhizod.harness.sessions.state import TOOL_WORKS_FOR

LOOK_EVERY = 60
"""Seconds between looks at a session that has long been silent."""
_TRANSPORTS = ("mcp.", "harness.")
"""The methods in which a harness's hooks and MCP server wait, whatever its model does."""


@runs_with_session
async def watch_silence(session: Session) -> None:
    state = session.state

    async def attempt() -> Again:
        if not state.is_occupied:
            return Again()
        longest = session.agent.project.settings.stalled_after
        if (left := min(longest, TOOL_WORKS_FOR / 2) - state.silent_for) > 0:
            return Again(left)
        await wakes.catch_up(session)  # the turn may have ended with no event
        if _waits_in_rhizo(session):
            state.mark_active()
        elif state.silent_for >= longest and (state.tool or session.harness.wakes):
            state.stalled()
        if session.harness.wakes:  # the others do not report every end of a turn
            state.still_runs()
        session.daemon.service(Sessions).save(session)
        await session.publish()
        left = longest - state.silent_for
        return Again(min(left, LOOK_EVERY) if left > 0 else LOOK_EVERY)

    await session.agent.project.wait([session.topic], attempt)


def _waits_in_rhizo(session: Session) -> bool:
    """Whether the silence is spent in one of Rhizo's own blocking calls, such as `land`."""
    tool = session.state.tool
    since = tool.since if tool else session.state.turn_began_at
    for call in WAITING_CALLS:
        caller, is_recent = call.caller, call.since >= since
        if is_recent and isinstance(caller, Caller) and not call.method.startswith(_TRANSPORTS):
            with suppress(RhizoError):  # its settings are refused
                if caller.has_read_folder and caller.session == session.key:
                    return True
    return False
