"""The entry points of the leases' scripts. Each `.lua` file has its contract at the top.

A lease comes back as a `Row`, which `Lease.of` verifies.
"""

from typing import Literal, NotRequired, TypedDict

from rhizod.core.store.project import Project
from rhizod.core.store.scripts import Row, script

Proof = dict[str, str]
"""A lease's `token`, or else its `holder`. See `by_token`."""
Why = Literal["released", "returned", "passed", "freed", "died", "lapsed"]

# Leases


class Acquired(TypedDict, total=False):
    granted: Row
    holder: Row
    waiter: Row
    retry_in: int


@script("leases/acquire")
async def acquire(project: Project, /, *, bid: Row, waits: bool) -> Acquired: ...


@script("leases/withdraw")
async def withdraw(project: Project, /, *, bid: Row) -> str | None: ...


class Changed(TypedDict, total=False):
    """The lease that was found, and whether the proof was good for it."""

    lease: Row
    done: bool
    job: Literal["queued", "dead"]
    granted: Row


@script("leases/renew")
async def renew(
    project: Project, /, *, resource: str, proof: Proof, ttl: int | None = None
) -> Changed: ...


@script("leases/release")
async def release(
    project: Project, once: str | None = None, /, *, resource: str, proof: Proof | None, why: Why
) -> Changed: ...


class AckReply(TypedDict, total=False):
    token: str
    lease: Row


@script("leases/ack")
async def ack(
    project: Project,
    once: str | None = None,
    /,
    *,
    resource: str,
    proof: Proof,
    rejected: str | None = None,
) -> AckReply: ...


@script("leases/pass")
async def pass_floor(
    project: Project,
    once: str,
    /,
    *,
    bid: Row,
    proof: Proof | None,
    successor: Row | None,
    ttl: int | None,
) -> Changed: ...


@script("leases/rename")
async def rename(
    project: Project, /, *, resource: str, proof: Proof, holder: str, terms: str
) -> None: ...


@script("leases/copy")
async def copy(
    project: Project, /, *, put: list[Row], drop: list[str], events: list[Row]
) -> None: ...


@script("leases/reap")
async def reap(project: Project, /) -> int | None: ...


class Leases(TypedDict):
    leases: list[Row]
    cursor: NotRequired[str]


@script("leases/look")
async def look(
    project: Project,
    /,
    *,
    resources: list[str] | None = None,
    holder: str | None = None,
    prefix: str | None = None,
    cursor: str | None = None,
    with_lapsed: bool = False,
) -> Leases: ...


@script("leases/waiters")
async def waiters(project: Project, /, *, kind: str, scope: str) -> list[Row]: ...


@script("leases/conflicts")
async def conflicts(
    project: Project, /, *, paths: list[Row], agent: str
) -> list[Row | Literal[False]]: ...


# Collections


class TransactReply(TypedDict, total=False):
    revision: str
    records: dict[str, str]
    cursor: str
    stale: bool
    result: str
    granted: Row


@script("leases/transact", fetches=True)
async def transact(
    project: Project,
    once: str | None,
    /,
    *,
    collection: str,
    prefix: str | None = None,
    cursor: str | None = None,
    commit: Row | None = None,
) -> TransactReply: ...


@script("leases/turn")
async def turn(
    project: Project, once: str, /, *, collection: str, ttl: int | None
) -> float | None: ...


class ExpiryReply(TypedDict):
    names: list[str]
    more: bool


@script("leases/expire_collections")
async def expire_collections(project: Project, /, *, prefix: str | None = None) -> ExpiryReply: ...
