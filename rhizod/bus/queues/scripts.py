"""Typed wrappers for the queues' Lua scripts. Each `.lua` file has its contract at the top."""

from typing import Literal, NotRequired, TypedDict

from rhizod.core.store.project import Project
from rhizod.core.store.scripts import Row, script


class Enqueued(TypedDict):
    outcome: Literal["stored", "duplicate", "full"]
    depth: int


@script("queues/enqueue")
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


@script("queues/claim", fetches=True)
async def claim(project: Project, /, *, bid: Row, job_decides: bool) -> Claimed: ...


class Job(TypedDict):
    id: str
    attempt: int
    record: str


@script("queues/peek", fetches=True)
async def peek(
    project: Project, /, *, line: str, ids: list[str] | None, count: int, bytes: int
) -> list[Job]: ...


@script("queues/queues")
async def queues(project: Project, /) -> dict[str, int]: ...


class PurgeOrRetryResult(TypedDict):
    missing: NotRequired[str]
    count: NotRequired[int]


@script("queues/sift")
async def purge_or_retry(
    project: Project, once: str, /, *, line: str, ids: list[str] | None, count: int, retry: bool
) -> PurgeOrRetryResult: ...


@script("queues/restore")
async def restore(project: Project, /, *, number: int) -> bool: ...


class News(TypedDict, total=False):
    number: str
    news: Row
    more: bool


@script("queues/news")
async def news(project: Project, /, *, told: str | None = None) -> News: ...
