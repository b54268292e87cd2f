"""Events as notifications. They are read from Redis at the watcher's pace, so none is buffered."""

from contextlib import suppress
from typing import Annotated

from pydantic import Field, StringConstraints, TypeAdapter, ValidationError

from rhizod.agents.caller import Caller
from rhizod.rpc.registry import Params, method
from rhizod.store.project import Again
from rhizod.store.scripts import Script

_READ = Script("events/read")

PAGE = 200

# Scripts write events, so they carry no signature. All that is let through is single words.
_Word = Annotated[str, StringConstraints(pattern=r"^[^\s\p{C}]+$", max_length=300)]
_EVENT = TypeAdapter(dict[_Word, int | _Word])


class Subscribe(Params):
    after: int | None = Field(None, ge=0, description="The last `seq` seen. Unset means from now.")


@method("events.subscribe", waits=True)
async def subscribe(caller: Caller, params: Subscribe) -> None:
    """Send each of the project's events as an `event` notification, until cancelled.

    The first has the kind `subscribed`. One of the kind `gap` says how many were `missed`.
    """
    project = await caller.project()
    cursor = params.after if params.after is not None else (await project.run(_READ))["last"]

    async def send(seq: int, **event: object) -> None:
        await caller.connection.notify("event", {**event, "seq": seq, "project": project.name})

    async def catch_up() -> Again:
        nonlocal cursor
        found = await project.run(_READ, after=cursor, count=PAGE)
        if found["last"] < cursor:  # the server lost its data, and the numbers began again
            cursor = 0
            await send(cursor, kind="gap", missed=None)
            return Again(0)
        for seq, text in found["events"]:
            if seq > cursor + 1:
                await send(seq - 1, kind="gap", missed=seq - 1 - cursor)
            cursor = seq
            with suppress(ValidationError):
                event = _EVENT.validate_json(text)
                event.pop("seq", None)
                await send(seq, **event)
        return Again(0) if len(found["events"]) == PAGE else Again()

    await send(cursor, kind="subscribed")
    await project.wait(["events"], catch_up)
