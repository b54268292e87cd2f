"""The blackboard: rooms of shared values and lists."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import Field

from rhizod import names
from rhizod.agents.caller import Caller
from rhizod.coordination import sheets
from rhizod.coordination.sheets import Sheet
from rhizod.rpc.errors import Refused
from rhizod.rpc.registry import Model, Params, method
from rhizod.store.project import LONGEST_LIFETIME

Key = Annotated[str, Field(min_length=1, max_length=names.LONGEST)]
Text = Annotated[str, Field(min_length=1)]


class Note(Model):
    """A value, or one entry of a list."""

    key: str
    text: str


class Counts(Model):
    rev: int = Field(default=0, description="How often the value has been set.")
    length: int = Field(default=0, description="Entries in the list.")


class Room(Params):
    room: str

    async def sheet(self, caller: Caller) -> Sheet:
        project = await caller.project()
        return Sheet(project, f"board:{project.normalise(self.room, 'room')}")

    async def change(self, caller: Caller, decide: Callable[[Sheet], Awaitable[Counts]]) -> Counts:
        room = await self.sheet(caller)

        async def announced(sheet: Sheet) -> Counts:
            sheet.emit("blackboard.changed", room=room.name.removeprefix("board:"))
            return await decide(sheet)

        request = self.request_id
        return await sheets.change(
            caller.daemon, room.project, room.name, request, Counts, announced
        )


class Writing(Room):
    ttl: int | None = Field(
        None,
        ge=0,
        le=LONGEST_LIFETIME,
        description="Seconds that the whole room lasts; 0 is for ever. Unset means `message_ttl`.",
    )

    def write(self, sheet: Sheet, key: str, text: str, *place: str) -> None:
        settings = sheet.project.settings
        names.check_length(key, "key", settings.max_name_length)
        sheet.project.check_size(text, "value")
        sheet.put(Note(key=key, text=text), *place)
        sheet.expire_in(settings.message_ttl if self.ttl is None else self.ttl)

    def set(self, sheet: Sheet, key: str, counts: Counts, text: str) -> None:
        counts.rev += 1
        self.write(sheet, key, text, "value", key)
        sheet.put(counts, "counts", key)

    def append(self, sheet: Sheet, key: str, counts: Counts, text: str) -> None:
        counts.length += 1
        self.write(sheet, key, text, "list", key, f"{counts.length:09}")
        sheet.put(counts, "counts", key)


async def _counts(sheet: Sheet, key: str) -> Counts:
    return await sheet.get(Counts, "counts", key) or Counts()


class Set(Writing):
    key: Key
    value: Text
    if_rev: int | None = Field(None, ge=0, description="Only at this revision; 0 means unset.")


@method("blackboard.set")
async def set_value(caller: Caller, params: Set) -> Counts:
    """Set a value, and raise its revision."""

    async def decide(sheet: Sheet) -> Counts:
        counts = await _counts(sheet, params.key)
        if params.if_rev not in (None, counts.rev):
            message = f"'{params.key}' is at revision {counts.rev}, not {params.if_rev}."
            hint = "Read it again, and merge your change."
            raise Refused("revision_mismatch", message, hint, rev=counts.rev)
        params.set(sheet, params.key, counts, params.value)
        return counts

    return await params.change(caller, decide)


class Append(Writing):
    key: Key
    entry: Text


@method("blackboard.append")
async def append(caller: Caller, params: Append) -> Counts:
    """Add an entry to a list."""

    async def decide(sheet: Sheet) -> Counts:
        params.append(sheet, params.key, counts := await _counts(sheet, params.key), params.entry)
        return counts

    return await params.change(caller, decide)


class Keyed(Room):
    key: Key


class Content(Model):
    value: str | list[str] | None = Field(description="A value hides a list of the same name.")
    rev: int


@method("blackboard.get")
async def get(caller: Caller, params: Keyed) -> Content:
    """A value or a list, with the revision to give to `if_rev`."""
    sheet = await params.sheet(caller)
    # The revision is read first, so that a race can only make it too old, which `if_rev` refuses.
    rev = (await _counts(sheet, params.key)).rev
    if note := await sheet.get(Note, "value", params.key):
        return Content(value=note.text, rev=rev)
    entries = [note.text for note in await sheet.all(Note, "list", params.key)]
    return Content(value=entries or None, rev=rev)


class Snapshot(Model):
    room: str
    kv: dict[str, str]
    lists: dict[str, list[str]]


@method("blackboard.snapshot")
async def snapshot(caller: Caller, params: Room) -> Snapshot:
    """All that a room holds."""
    sheet, lists = await params.sheet(caller), defaultdict(list)
    values = {note.key: note.text for note in await sheet.all(Note, "value")}
    for note in await sheet.all(Note, "list"):
        lists[note.key].append(note.text)
    return Snapshot(room=sheet.name.removeprefix("board:"), kv=values, lists=lists)


class Load(Writing):
    kv: dict[Key, Text] = {}
    lists: dict[Key, list[Text]] = {}


@method("blackboard.load")
async def load(caller: Caller, params: Load) -> None:
    """Merge a snapshot's values into a room, and replace the lists of the same names."""

    async def decide(sheet: Sheet) -> Counts:
        for key in params.kv | params.lists:
            counts = await _counts(sheet, key)
            if key in params.lists:
                sheet.erase("list", key)
                counts.length = 0
            for entry in params.lists.get(key, ()):
                params.append(sheet, key, counts, entry)
            if key in params.kv:
                params.set(sheet, key, counts, params.kv[key])
        return Counts()

    await params.change(caller, decide)


class Delete(Room):
    key: Key | None = Field(None, description="Unset means everything in the room.")


@method("blackboard.delete")
async def delete(caller: Caller, params: Delete) -> None:
    """Remove a key's value, list and revision, or empty the room."""

    async def decide(sheet: Sheet) -> Counts:
        for kind in ("value", "list", "counts"):
            sheet.erase(kind, *filter(None, [params.key]))
        return Counts()

    await params.change(caller, decide)
