"""Sheets: sealed state that changes atomically, with its rules written in Python.

A change reads cells and leases, decides, and commits. The commit is refused if anything that was
read has changed since, and then the decision is made again. Blackboards, tasks, ballots, workflows
and cancellations are sheets, so all of their state is authenticated, and none needs Lua of its own.
"""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar
from urllib.parse import quote
from weakref import WeakValueDictionary

import trio
from pydantic import BaseModel

from rhizod.coordination.lease import Bid, Lease, Resource, stored
from rhizod.coordination.renewal import Keeper
from rhizod.daemon.projects import chore
from rhizod.daemon.runtime import Daemon
from rhizod.store.project import Again, Project
from rhizod.store.scripts import Script

Record = TypeVar("Record", bound=BaseModel)

_SHEET = Script("coordination/sheet")
_TEND = Script("coordination/tend_sheets")

_turns: WeakValueDictionary[tuple[str, str], trio.Lock] = WeakValueDictionary()


class _Committed(Exception):
    """The request is a repeat, and this is the answer that it got before."""


class Sheet:
    """A cell's name is one or more words. Fewer words read or erase all that is under them."""

    def __init__(self, project: Project, name: str, request_id: str | None = None) -> None:
        self.project = project
        self.name = name
        self._request_id = request_id
        self._seen: dict[str, Lease] = {}
        self._commit: dict[str, Any] = {
            "tokens": {},
            "erase": [],
            "put": {},
            "events": [],
            "release": {},
            "renew": {},
        }

    async def all(self, model: type[Record], *words: str) -> list[Record]:
        """The cells under `words`, in order. A forged one counts as absent."""
        cells = (await self._run(prefix=_cell(words)))["cells"]
        found = (self.project.unseal(model, cells[c], self._place(c)) for c in sorted(cells))
        return [record for record in found if record]

    async def get(self, model: type[Record], *words: str) -> Record | None:
        return next(iter(await self.all(model, *words)), None)

    async def leases(self, *resources: Resource) -> dict[Resource, Lease]:
        rows = await stored(self.project, *resources) if resources else []
        live = [lease for row in rows if (lease := Lease.of(self.project, row))]
        self._seen |= {lease.resource: lease for lease in live}
        # A forged one counts as absent, but the commit sees its token, and must expect it.
        tokens = {row["resource"]: row.get("token") or "" for row in rows}
        self._commit["tokens"] |= dict.fromkeys(map(str, resources), "") | tokens
        return {lease.place: lease for lease in live}

    def put(self, record: BaseModel, *words: str) -> None:
        cell = _cell(words)
        self._commit["put"][cell] = self.project.seal(record, self._place(cell))

    def erase(self, *words: str) -> None:
        self._commit["erase"].append(_cell(words))

    def expire_in(self, seconds: int) -> None:
        """Set the whole sheet's lifetime. Zero is for ever."""
        self._commit["ttl"] = seconds * 1000

    def emit(self, kind: str, **fields: str) -> None:
        self._commit["events"].append([kind, fields])

    def take(self, item: str | None = None) -> None:
        """Grant the change's bid. `leases` must have shown its resource to be free."""
        self._commit |= {"bid": True, "item": item} if item else {"bid": True}

    def renew(self, lease: Lease, seconds: int) -> None:
        self._commit["renew"][lease.resource] = seconds * 1000

    def release(self, lease: Lease, why: str = "released") -> None:
        self._commit["release"][lease.resource] = why

    def _place(self, cell: str) -> str:
        return f"sheet/{self.name}/{cell}"

    async def _run(self, **arguments: Any) -> dict[str, Any]:
        found: dict[str, Any] = await self.project.run(
            _SHEET, self._request_id, sheet=self.name, **arguments
        )
        if "result" in found:
            raise _Committed(found)
        self._commit.setdefault("revision", found.get("revision"))
        return found


async def change(
    daemon: Daemon,
    project: Project,
    name: str,
    request_id: str,
    model: type[Record],
    decide: Callable[[Sheet], Awaitable[Record]],
    bid: Bid | None = None,
) -> Record:
    """Commit what `decide` does to a sheet, and return its result. To refuse, it raises.

    If it takes `bid`, the lease goes into the result's field `lease`.
    """
    keeper, place = daemon.part(Keeper), f"result/{name}/{request_id}"
    # Only so that callers on this daemon do not make each other start again.
    async with _turns.setdefault((project.key, name), trio.Lock()):
        while True:
            sheet = Sheet(project, name, request_id)
            commit = sheet._commit
            try:
                commit["result"] = project.seal(await decide(sheet), place)
                if bid and "bid" in commit:
                    commit["bid"] = bid.for_lua(keeper.highest_token)
                with keeper.ending(project, *commit["release"]):
                    await sheet._run(commit=commit)
            except _Committed as committed:
                (found,) = committed.args
                break
    for resource, why in commit["release"].items():
        if why == "released":
            keeper.forget(project, sheet._seen[resource].fencing_token)
    for resource, milliseconds in commit["renew"].items():
        keeper.renewed(project, sheet._seen[resource].fencing_token, milliseconds // 1000)
    result = project.unseal(model, found["result"], place)
    assert result, "the answer to this very request was tampered with"
    if bid and (lease := Lease.of(project, found.get("granted"))):
        keeper.keep(bid, lease)
        return result.model_copy(update={"lease": lease})
    return result


async def names(project: Project, prefix: str) -> list[str]:
    """What follows `prefix` in the names of sheets. Only reading one vouches for it."""
    return sorted(await project.run(_TEND, prefix=prefix))


@chore()
async def expire_sheets(daemon: Daemon, project: Project) -> Again:
    await project.run(_TEND)
    return Again()


def _cell(words: tuple[str, ...]) -> str:
    return "".join(f"{quote(word, safe='')}/" for word in words)
