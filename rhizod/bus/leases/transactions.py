"""Transactions on collections: named groups of sealed records that change atomically.

A change reads records and leases, decides in Python, and commits. The commit is refused if anything
that it read has changed since, and the change then waits for its turn and decides again. Tasks,
blackboards, ballots, workflows and cancellations are collections, so all of their state is
authenticated, and none needs Lua of its own. In Redis, a collection is called a `sheet`, and a
record a `cell`.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote
from weakref import WeakValueDictionary

import trio
from pydantic import BaseModel

from rhizod.bus.leases import scripts
from rhizod.bus.leases.lease import Bid, Lease, Resource, stored
from rhizod.bus.leases.renewal import Renewer
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project

Record = TypeVar("Record", bound=BaseModel)
Warn = Callable[[str], Awaitable[None]]


SHORTEST_TURN = 5
"""Seconds for which a turn keeps other daemons' changes back, should its own daemon crash."""

_locks: WeakValueDictionary[tuple[str, str], trio.Lock] = WeakValueDictionary()


class _Committed(Exception):
    """Carries the reply to a commit: this one, or an earlier one with the same request id."""


class Transaction:
    """Reads one collection, and gathers the writes that `change` commits.

    A record's name is one or more words. Fewer words read or erase all the records under them.
    """

    def __init__(
        self, project: Project, name: str, request_id: str | None = None, warn: Warn | None = None
    ) -> None:
        self.project = project
        self.name = name
        self._request_id = request_id
        self._warn = warn
        self.forged_count = 0
        """How many records have been left out because they failed verification."""
        self._seen: dict[str, Lease] = {}
        self._commit: dict[str, Any] = {
            "tokens": {},
            "erase": [],
            "put": {},
            "events": [],
            "release": {},
            "renew": {},
        }

    async def all(self, model: type[Record], *words: str, after: str | None = None) -> list[Record]:
        """The records under `words` in order, or only those whose next word sorts past `after`.

        Many are read in slices. Outside `change`, the slices may see different revisions.
        """
        records: list[Record] = []
        cursor = after and f"{self.name} {_record_name((*words, after))}"
        while True:
            some, cursor = await self._slice(model, words, cursor)
            records += some
            if not cursor:
                return records

    async def first(self, model: type[Record], *words: str) -> list[Record]:
        """As many of the first records under `words` as one round trip brings, and at least one."""
        records, cursor = await self._slice(model, words, None)
        while cursor and not records:
            records, cursor = await self._slice(model, words, cursor)
        return records

    async def _slice(
        self, model: type[Record], words: tuple[str, ...], cursor: str | None
    ) -> tuple[list[Record], str | None]:
        """Some records, and the cursor for more. A forged one counts as absent, with a warning."""
        found = await self._run(prefix=_record_name(words), cursor=cursor)
        while "stale" in found:  # an expired collection is still being cleared away
            found = await self._run(prefix=_record_name(words), cursor=cursor)
        records = []
        for name, sealed in sorted(found["records"].items()):
            if record := self.project.unseal(model, sealed, self._place(name)):
                records.append(record)
            else:
                self.forged_count += 1
                await self._warn_of_forgery()
        return records, None if found.get("cursor") == cursor else found.get("cursor")

    async def get(self, model: type[Record], *words: str) -> Record | None:
        return next(iter(await self.all(model, *words)), None)

    async def leases(self, *resources: Resource) -> dict[Resource, Lease]:
        rows = [row async for row in stored(self.project, *resources)] if resources else []
        live = [lease for row in rows if (lease := Lease.of(self.project, row))]
        self._seen |= {lease.resource: lease for lease in live}
        # A forged one counts as absent, but the commit sees its token, and must expect it.
        tokens = {row["resource"]: row.get("token") or "" for row in rows}
        self._commit["tokens"] |= dict.fromkeys(map(str, resources), "") | tokens
        return {lease.place: lease for lease in live}

    def put(self, record: BaseModel, *words: str) -> None:
        name = _record_name(words)
        self._commit["put"][name] = self.project.seal(record, self._place(name))

    def erase(self, *words: str) -> None:
        """Erase the records under `words`. If there are many, most go before the commit."""
        self._commit["erase"].append(_record_name(words))

    def expire_in(self, seconds: int) -> None:
        """Set the whole collection's lifetime. Zero is for ever."""
        self._commit["ttl"] = seconds * 1000

    def last_at_least(self, seconds: int) -> None:
        """Keep the collection at least this long after the end of any lease that it grants."""
        self._commit["least_ttl"] = seconds * 1000

    def emit(self, kind: str, **fields: str) -> None:
        self._commit["events"].append([kind, fields])

    def take(self, item: str | None = None) -> None:
        """Grant the change's bid. `leases` must have shown its resource to be free."""
        self._commit |= {"bid": True, "item": item} if item else {"bid": True}

    def renew(self, lease: Lease, seconds: int) -> None:
        self._commit["renew"][lease.resource] = seconds * 1000

    def release(self, lease: Lease, why: str = "released") -> None:
        self._commit["release"][lease.resource] = why

    async def _warn_of_forgery(self) -> None:
        warn, self._warn = self._warn, None  # once is enough
        if warn:
            await warn(f"[RHIZO SECURITY] Left out what failed verification in '{self.name}'.")

    def _place(self, record_name: str) -> str:
        return f"sheet/{self.name}/{record_name}"

    async def _run(
        self,
        *,
        prefix: str | None = None,
        cursor: str | None = None,
        commit: dict[str, Any] | None = None,
    ) -> scripts.TransactReply:
        found = await scripts.transact(
            self.project,
            self._request_id,
            collection=self.name,
            prefix=prefix,
            cursor=cursor,
            commit=commit,
        )
        if "result" in found:
            raise _Committed(found)
        if "revision" in found:
            self._commit.setdefault("revision", found["revision"])
        return found


class _Turn:
    """A place in all daemons' line for a collection. A commit or a failure gives it up."""

    def __init__(self, daemon: Daemon, project: Project, collection: str, request_id: str) -> None:
        self._daemon = daemon
        self._project = project
        self._topic = f"turn/{collection}"
        self._ask = partial(scripts.turn, project, request_id, collection=collection)
        self._began_at = trio.current_time()
        self._is_in_line = False

    async def wait(self) -> None:
        """Wait for the turn, which then lasts at least twice as long as the last try took."""
        seconds = max(SHORTEST_TURN, 2 * (trio.current_time() - self._began_at))

        async def attempt() -> bool | Again:
            pause = await self._ask(ttl=int(seconds * 1000))
            return True if pause is None else Again.in_ms(pause)

        self._is_in_line = True
        await self._project.wait([self._topic], attempt)
        self._began_at = trio.current_time()

    def __enter__(self) -> "_Turn":
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        if failure and self._is_in_line:
            self._daemon.run_with_retries(partial(self._ask, ttl=None))


async def change(
    daemon: Daemon,
    project: Project,
    name: str,
    request_id: str,
    model: type[Record],
    decide: Callable[[Transaction], Awaitable[Record]],
    bid: Bid | None = None,
) -> Record:
    """Commit what `decide` does to a collection, and return its result. It raises to refuse.

    If `decide` calls `take`, the lease for `bid` goes into the result's field `lease`.
    """
    renewer, place = daemon.service(Renewer), f"result/{name}/{request_id}"
    # Only so that callers on this daemon do not make each other start again.
    async with _locks.setdefault((project.key, name), trio.Lock()):
        with _Turn(daemon, project, name, request_id) as turn:
            while True:
                transaction = Transaction(project, name, request_id)
                commit = transaction._commit
                try:
                    commit["result"] = project.seal(await decide(transaction), place)
                    if bid and "bid" in commit:
                        commit["bid"] = bid.for_lua(renewer.highest_token)
                    with renewer.ending(project, *commit["release"]):
                        await transaction._run(commit=commit)
                except _Committed as committed:
                    (found,) = committed.args
                    break
                await turn.wait()
    for resource, why in commit["release"].items():
        if why == "released":
            renewer.forget(project, transaction._seen[resource].fencing_token)
    for resource, milliseconds in commit["renew"].items():
        renewer.renewed(project, transaction._seen[resource].fencing_token, milliseconds // 1000)
    result = project.unseal(model, found["result"], place)
    assert result, "the answer to this very request was tampered with"
    if bid and (lease := Lease.of(project, found.get("granted"))):
        renewer.keep(bid, lease)
        return result.model_copy(update={"lease": lease})
    return result


async def names(project: Project, prefix: str) -> list[str]:
    """The rest of the name of each collection that begins with `prefix`. Names are not signed."""
    return sorted((await scripts.expire_collections(project, prefix=prefix))["names"])


@reconciler()
async def expire_collections(daemon: Daemon, project: Project) -> Again:
    return Again(0) if (await scripts.expire_collections(project))["more"] else Again()


def _record_name(words: tuple[str, ...]) -> str:
    return "".join(f"{quote(word, safe='')}/" for word in words)
