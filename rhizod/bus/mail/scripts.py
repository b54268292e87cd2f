"""Typed wrappers for mail's Lua scripts. Each `.lua` file has its contract at the top."""

from typing import Literal, NotRequired, TypedDict, Unpack

from rhizod.core.store.project import Project
from rhizod.core.store.scripts import Row, script

Index = Literal["inbox", "unsettled", "history"]
"""The lists of an agent's mail: queued, delivered and settled messages, in that order."""


class Sent(TypedDict):
    outcome: Literal["stored", "duplicate", "id_taken", "full", "unknown", "renamed"]
    card: NotRequired[str]
    alive: bool
    listening: bool
    depth: int
    crossed: int


@script("mail/send_run")
async def send_run(project: Project, /, *, agent: str, messages: list[Row]) -> int: ...


@script("mail/send")
async def send(
    project: Project,
    once: str,
    /,
    *,
    agent: str,
    id: str,
    sender: str,
    answers: str | None = None,
    record: str,
    ttl: int,
    limit: int,
    force: bool,
) -> Sent: ...


class PeekedRow(TypedDict):
    id: str
    position: str
    state: Literal["queued", "delivered", "settled"]
    attempt: int
    record: str


@script("mail/peek")
async def peek(
    project: Project,
    /,
    *,
    agent: str,
    indexes: list[Index],
    count: int,
    bytes: int,
    after: str | None,
    newest: bool,
) -> list[PeekedRow]: ...


class Summary(TypedDict):
    unread: int
    listening: bool


@script("mail/summary")
async def summary(project: Project, /, *, agents: list[str]) -> list[Summary]: ...


@script("mail/unread_from")
async def unread_from(project: Project, /, *, agent: str, sender: str, but: str | None) -> int: ...


class Traced(TypedDict):
    copies: list[Row]
    agent: NotRequired[str]
    record: NotRequired[str]


@script("mail/trace")
async def trace(project: Project, /, *, id: str, agent: str | None = None) -> Traced: ...


@script("mail/expire")
async def expire(project: Project, /) -> bool: ...


# Delivery


class Listener(TypedDict):
    pid: int | None
    force: bool
    stays: bool


class OtherListener(TypedDict):
    reader: str
    pid: NotRequired[int]
    here: bool


class Offered(TypedDict):
    id: str
    member: str
    record: str
    attempt: int


class Taken(TypedDict, total=False):
    closed: bool
    other_listener: OtherListener
    mail: list[Offered]
    retry_in: int


@script("mail/take")
async def take(
    project: Project,
    once: str | None = None,
    /,
    *,
    agent: str,
    answers: str | None,
    reader: str,
    count: int,
    bytes: int,
    listener: Listener | None,
    only: dict[str, bool] | None = None,
) -> Taken: ...


@script("mail/confirm")
async def confirm(
    project: Project, /, *, agent: str, ids: list[str], settle: bool, ack: bool
) -> list[str]: ...


class ReleaseOptions(TypedDict, total=False):
    """Which of its holds a reader releases. See release.lua."""

    listener: bool
    all: bool
    ids: list[str]
    request: str
    unseen: bool


@script("mail/release")
async def release(
    project: Project,
    /,
    *,
    agent: str,
    answers: str | None,
    reader: str,
    **what: Unpack[ReleaseOptions],
) -> None: ...


@script("mail/reject")
async def reject(project: Project, /, *, agent: str, member: str, reason: str) -> None: ...


# Departures


@script("mail/requeue")
async def requeue(project: Project, /, *, agent: str, ids: list[str]) -> None: ...


@script("mail/rename")
async def rename(project: Project, /, *, old: str, new: str, id: str, record: str) -> None: ...


class Swept(TypedDict):
    pruned: list[str]
    foreign: list[Row]


@script("mail/sweep")
async def sweep(project: Project, /, *, dry_run: bool) -> Swept: ...


# Quarantine


@script("mail/quarantine_list")
async def quarantine_list(project: Project, /, *, number: int | None = None) -> list[Row]: ...


@script("mail/quarantine_retry")
async def quarantine_retry(project: Project, /, *, number: int) -> bool: ...


@script("mail/quarantine_purge")
async def quarantine_purge(project: Project, once: str, /, *, number: int | None) -> int: ...


# Channels


@script("mail/subscribers")
async def subscribers(project: Project, /, *, channel: str) -> list[str]: ...


@script("mail/publish")
async def publish(
    project: Project, once: str, /, *, channel: str, records: dict[str, str]
) -> int: ...


@script("mail/subscribe")
async def subscribe(project: Project, /, *, slot: str) -> str | None: ...


@script("mail/unsubscribe")
async def unsubscribe(project: Project, /, *, slot: str) -> None: ...


# Reminders


@script("mail/remind_add")
async def remind_add(
    project: Project, once: str, /, *, record: str, ttl: int | None, limit: int
) -> str | None: ...


class Reminders(TypedDict):
    now: int
    reminders: dict[str, Row]


@script("mail/remind_list")
async def remind_list(project: Project, /) -> Reminders: ...


@script("mail/remind_mark")
async def remind_mark(
    project: Project,
    /,
    *,
    number: str,
    agent: str,
    what: Literal["shown_at", "acked_at"],
    forget_after: int,
) -> bool: ...


@script("mail/remind_dismiss")
async def remind_dismiss(project: Project, once: str, /, *, number: str) -> bool: ...
