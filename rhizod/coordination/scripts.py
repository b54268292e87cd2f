"""The entry points of coordination's scripts. Each `.lua` file has its contract at the top.

A lease comes back as a `Row`, which `Lease.of` verifies.
"""

from typing import Literal, NotRequired, TypedDict

from rhizod.store.project import Project
from rhizod.store.scripts import Row, script

Proof = dict[str, str]
"""A lease's `token`, or else its `holder`. See `by_token`."""
Why = Literal["released", "returned", "passed", "freed", "died", "lapsed"]

# Leases


class Acquired(TypedDict, total=False):
    granted: Row
    holder: Row
    waiter: Row
    retry_in: int


@script("coordination/acquire")
async def acquire(project: Project, /, *, bid: Row, waits: bool) -> Acquired: ...


@script("coordination/withdraw")
async def withdraw(project: Project, /, *, bid: Row) -> str | None: ...


class Changed(TypedDict, total=False):
    """The lease that was found, and whether the proof was good for it."""

    lease: Row
    done: bool
    job: Literal["queued", "dead"]
    granted: Row


@script("coordination/renew")
async def renew(
    project: Project, /, *, resource: str, proof: Proof, ttl: int | None = None
) -> Changed: ...


@script("coordination/release")
async def release(
    project: Project, once: str | None = None, /, *, resource: str, proof: Proof | None, why: Why
) -> Changed: ...


@script("coordination/pass")
async def pass_floor(
    project: Project,
    once: str,
    /,
    *,
    bid: Row,
    proof: Proof | None,
    heir: Row | None,
    ttl: int | None,
) -> Changed: ...


@script("coordination/rename")
async def rename(
    project: Project, /, *, resource: str, proof: Proof, holder: str, terms: str
) -> None: ...


@script("coordination/copy")
async def copy(
    project: Project, /, *, put: list[Row], drop: list[str], events: list[Row]
) -> None: ...


@script("coordination/reap")
async def reap(project: Project, /) -> int | None: ...


class Leases(TypedDict):
    leases: list[Row]
    cursor: NotRequired[str]


@script("coordination/look")
async def look(
    project: Project,
    /,
    *,
    resources: list[str] | None = None,
    holder: str | None = None,
    prefix: str | None = None,
    cursor: str | None = None,
) -> Leases: ...


@script("coordination/waiters")
async def waiters(project: Project, /, *, kind: str, scope: str) -> list[Row]: ...


@script("coordination/conflicts")
async def conflicts(
    project: Project, /, *, paths: list[Row], agent: str
) -> list[Row | Literal[False]]: ...


# Queues


class Enqueued(TypedDict):
    outcome: Literal["stored", "duplicate", "full"]
    depth: int


@script("coordination/enqueue")
async def enqueue(
    project: Project,
    once: str,
    /,
    *,
    queue: str,
    id: str,
    record: str,
    ttl: int,
    lease: int | None,
    limit: int,
) -> Enqueued: ...


class Claimed(TypedDict, total=False):
    granted: Row
    record: str
    attempt: int
    again: bool


@script("coordination/claim", fetches=True)
async def claim(project: Project, /, *, bid: Row, job_decides: bool) -> Claimed: ...


@script("coordination/ack")
async def ack(
    project: Project,
    once: str | None = None,
    /,
    *,
    resource: str,
    proof: Proof,
    rejected: str | None = None,
) -> Changed: ...


class Job(TypedDict):
    id: str
    attempt: int
    record: str


@script("coordination/peek", fetches=True)
async def peek(
    project: Project, /, *, line: str, ids: list[str] | None, count: int, bytes: int
) -> list[Job]: ...


@script("coordination/queues")
async def queues(project: Project, /) -> dict[str, int]: ...


class Sifted(TypedDict):
    missing: NotRequired[str]
    count: NotRequired[int]


@script("coordination/sift")
async def sift(
    project: Project, once: str, /, *, line: str, ids: list[str] | None, count: int, retry: bool
) -> Sifted: ...


@script("coordination/restore")
async def restore(project: Project, /, *, number: int) -> bool: ...


class News(TypedDict, total=False):
    number: str
    news: Row
    more: bool


@script("coordination/news")
async def news(project: Project, /, *, told: str | None = None) -> News: ...


# Sheets


class SheetReply(TypedDict, total=False):
    revision: str
    cells: dict[str, str]
    cursor: str
    stale: bool
    result: str
    granted: Row


@script("coordination/sheet", fetches=True)
async def sheet(
    project: Project,
    once: str | None,
    /,
    *,
    sheet: str,
    prefix: str | None = None,
    cursor: str | None = None,
    commit: Row | None = None,
) -> SheetReply: ...


@script("coordination/turn")
async def turn(project: Project, once: str, /, *, sheet: str, ttl: int | None) -> float | None: ...


class Tended(TypedDict):
    names: list[str]
    more: bool


@script("coordination/tend_sheets")
async def tend_sheets(project: Project, /, *, prefix: str | None = None) -> Tended: ...
