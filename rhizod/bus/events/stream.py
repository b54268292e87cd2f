"""Streaming events to a client as notifications.

Events are read from Redis at the client's pace, so the daemon buffers none.
"""

import trio
from pydantic import Field

from rhizod.base.rpc.registry import method
from rhizod.bus.events import event_log
from rhizod.bus.events.event_log import EventFilter
from rhizod.core.agents.caller import Caller
from rhizod.core.store.project import Again

READ_INTERVAL = 0.02
"""Seconds between reads, so that a subscriber costs few round trips even in a busy project."""


class WatchEventsParams(EventFilter):
    after: int | None = Field(
        None, ge=0, lt=10**14, description="The last `seq` seen. Unset means from now."
    )


@method("events.subscribe", waits=True)
async def subscribe(caller: Caller, params: WatchEventsParams) -> None:
    """Send each of the project's events as an `event` notification, until cancelled.

    The first has the kind `subscribed`. One of the kind `gap` says how many were `missed`.
    """
    project, notify = await caller.project(), caller.connection.notify
    cursor = params.after if params.after is not None else (await event_log.read(project)).newest

    async def notify_status(kind: str, **fields: int | None) -> None:
        await notify("event", {"seq": cursor, "kind": kind, "project": project.name, **fields})

    async def catch_up() -> Again:
        nonlocal cursor
        page = await event_log.read(project, after=cursor)
        if page.newest < cursor:  # the server lost its data, and the numbers began again
            cursor = 0
            await notify_status("gap", missed=None)
            return Again(0)
        for seq, event in page.entries:
            if seq > page.newest:  # forged: no script has issued this number
                return Again()
            missed, cursor = seq - 1 - cursor, seq - 1
            if missed > 0:
                await notify_status("gap", missed=missed)
            cursor = seq
            if event and params.matches(event):
                await notify("event", event)
        if len(page.entries) == event_log.PAGE:
            return Again(0)
        await trio.sleep(READ_INTERVAL if page.entries else 0)
        return Again()

    await notify_status("subscribed")
    await project.wait(["events"], catch_up)
