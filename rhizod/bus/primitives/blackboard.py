"""The blackboard: rooms of shared values and lists."""

import shlex
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Annotated, Literal, NamedTuple

import trio
from pydantic import Field

from rhizod.base import names
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases import transactions
from rhizod.bus.leases.forgery import StrictReader
from rhizod.bus.leases.transactions import Transaction
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import shared_method
from rhizod.core.store.project import LONGEST_LIFETIME, Project
from rhizod.core.store.slices import slices

Key = Annotated[str, Field(min_length=1, max_length=names.LONGEST)]
Text = Annotated[str, Field(min_length=1)]


class StoredText(Model):
    """A stored value, or one stored entry of a list."""

    key: str
    text: str


class KeyCounts(Model):
    rev: int = Field(default=0, description="How often the value has been set.")
    length: int = Field(default=0, description="Entries in the list.")


class RoomParams(Params):
    room: str

    async def transaction(self, holder: Holder) -> Transaction:
        project = await holder.project()
        return Transaction(
            project, f"board:{project.normalise(self.room, 'room')}", warn=holder.warn
        )

    async def change(
        self, holder: Holder, decide: Callable[[Transaction], Awaitable[KeyCounts]], part: int = 0
    ) -> KeyCounts:
        """Commit a change to the room, and emit `blackboard.changed`.

        `part` tells apart the commits of one request, so that each takes effect once.
        """
        room = await self.transaction(holder)

        async def announced(transaction: Transaction) -> KeyCounts:
            transaction.emit("blackboard.changed", room=room.name.removeprefix("board:"))
            return await decide(transaction)

        request = f"{self.request_id}.{part}"
        return await transactions.change(
            holder.daemon, room.project, room.name, request, KeyCounts, announced
        )


class WriteParams(RoomParams):
    ttl: int | None = Field(
        None,
        ge=0,
        le=LONGEST_LIFETIME,
        description="Seconds that the whole room lasts; 0 is for ever. Unset means `message_ttl`.",
    )

    def write(self, transaction: Transaction, key: str, text: str, *place: str) -> None:
        settings = transaction.project.settings
        _check(transaction.project, key, text)
        transaction.put(StoredText(key=key, text=text), *place)
        transaction.expire_in(settings.message_ttl if self.ttl is None else self.ttl)

    def set(self, transaction: Transaction, key: str, counts: KeyCounts, text: str) -> None:
        counts.rev += 1
        self.write(transaction, key, text, "value", key)
        transaction.put(counts, "counts", key)

    def append(self, transaction: Transaction, key: str, counts: KeyCounts, text: str) -> None:
        counts.length += 1
        self.write(transaction, key, text, "list", key, f"{counts.length:09}")
        transaction.put(counts, "counts", key)


def _check(project: Project, key: str, text: str) -> None:
    names.check_length(key, "key", project.settings.max_name_length)
    project.check_size(text, "value")


async def _counts(transaction: Transaction, key: str) -> KeyCounts:
    return await transaction.get(KeyCounts, "counts", key) or KeyCounts()


def _strict(transaction: Transaction, key: str) -> StrictReader:
    room = transaction.name.removeprefix("board:")
    command = shlex.join(["rhizoctl", "blackboard", "delete", room, key])
    fix = f"Remove it with `{command}`, and write it again."
    return StrictReader(transaction, f"Key '{key}' in room '{room}'", fix)


async def _verified_counts(transaction: Transaction, key: str) -> KeyCounts:
    """Read counts for a write that would overwrite data if forged counts passed for zero."""
    return await _strict(transaction, key).get(KeyCounts, "counts", key) or KeyCounts()


class SetValueParams(WriteParams):
    key: Key
    value: Text
    if_rev: int | None = Field(None, ge=0, description="Only at this revision; 0 means unset.")


@shared_method("blackboard.set")
async def set_value(holder: Holder, params: SetValueParams) -> KeyCounts:
    """Set a value, and raise its revision."""

    async def decide(transaction: Transaction) -> KeyCounts:
        read = _counts if params.if_rev is None else _verified_counts
        counts = await read(transaction, params.key)
        if params.if_rev not in (None, counts.rev):
            message = f"'{params.key}' is at revision {counts.rev}, not {params.if_rev}."
            hint = "Read it again, and merge your change."
            raise Refused("revision_mismatch", message, hint, rev=counts.rev)
        params.set(transaction, params.key, counts, params.value)
        return counts

    return await params.change(holder, decide)


class AppendEntryParams(WriteParams):
    key: Key
    entry: Text


@shared_method("blackboard.append")
async def append(holder: Holder, params: AppendEntryParams) -> KeyCounts:
    """Add an entry to a list."""

    async def decide(transaction: Transaction) -> KeyCounts:
        counts = await _verified_counts(transaction, params.key)
        params.append(transaction, params.key, counts, params.entry)
        return counts

    return await params.change(holder, decide)


class GetValueParams(RoomParams):
    key: Key


class Content(Model):
    value: str | list[str] | None = Field(description="A value hides a list of the same name.")
    rev: int


@shared_method("blackboard.get")
async def get(holder: Holder, params: GetValueParams) -> Content:
    """A value or a list, with the revision to give to `if_rev`."""
    reader = _strict(await params.transaction(holder), params.key)
    # The revision is read first, so that a race can only make it too old, which `if_rev` refuses.
    rev = (await reader.get(KeyCounts, "counts", params.key) or KeyCounts()).rev
    if stored := await reader.get(StoredText, "value", params.key):
        return Content(value=stored.text, rev=rev)
    entries = [stored.text for stored in await reader.all(StoredText, "list", params.key)]
    return Content(value=entries or None, rev=rev)


class Snapshot(Model):
    room: str
    kv: dict[str, str]
    lists: dict[str, list[str]]


@shared_method("blackboard.snapshot")
async def snapshot(holder: Holder, params: RoomParams) -> Snapshot:
    """All that a room holds."""
    transaction, lists = await params.transaction(holder), defaultdict(list)
    values = {stored.key: stored.text for stored in await transaction.all(StoredText, "value")}
    for stored in await transaction.all(StoredText, "list"):
        lists[stored.key].append(stored.text)
    return Snapshot(room=transaction.name.removeprefix("board:"), kv=values, lists=lists)


class _LoadStep(NamedTuple):
    """One write of a `blackboard.load`."""

    action: Literal["set", "clear", "append"]
    key: str
    text: str


class LoadSnapshotParams(WriteParams):
    kv: dict[Key, Text] = {}
    lists: dict[Key, list[Text]] = {}

    def steps(self) -> Iterator[list[_LoadStep]]:
        """Yield the writes that load the snapshot, in slices that each fit one commit."""

        def each() -> Iterator[_LoadStep]:
            yield from (_LoadStep("set", key, value) for key, value in self.kv.items())
            for key, entries in self.lists.items():
                yield _LoadStep("clear", key, "")
                yield from (_LoadStep("append", key, entry) for entry in entries)

        return slices(each(), lambda step: len(step.text))


@shared_method("blackboard.load")
async def load(holder: Holder, params: LoadSnapshotParams) -> None:
    """Merge a snapshot's values into a room, and replace the lists of the same names.

    A large one is checked whole, and then written in parts, between which others may read or write.
    """
    project = await holder.project()

    async def decide(steps: list[_LoadStep], transaction: Transaction) -> KeyCounts:
        counts = {key: await _counts(transaction, key) for key in {step.key for step in steps}}
        for action, key, text in steps:
            if action == "set":
                params.set(transaction, key, counts[key], text)
            elif action == "append":
                params.append(transaction, key, counts[key], text)
            else:
                transaction.erase("list", key)
                if counts[key].length:  # store the reset, as no append may follow in this part
                    counts[key].length = 0
                    transaction.put(counts[key], "counts", key)
        return KeyCounts()

    for steps in params.steps():
        for step in steps:
            _check(project, step.key, step.text)
        await trio.lowlevel.checkpoint()
    for part, steps in enumerate(params.steps()):
        await params.change(holder, partial(decide, steps), part)


class DeleteKeyParams(RoomParams):
    key: Key | None = Field(None, description="Unset means everything in the room.")


@shared_method("blackboard.delete")
async def delete(holder: Holder, params: DeleteKeyParams) -> None:
    """Remove a key's value, list and revision, or empty the room."""

    async def decide(transaction: Transaction) -> KeyCounts:
        for kind in ("value", "list", "counts"):
            transaction.erase(kind, *filter(None, [params.key]))
        return KeyCounts()

    await params.change(holder, decide)
