"""Reading the event log, which scripts write with `db.emit`.

The log keeps about 10,000 events for each project.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import unquote

from pydantic import AfterValidator, Field, StringConstraints, TypeAdapter, ValidationError

from rhizod.base import names
from rhizod.base.extension import ExtensionPoint
from rhizod.base.rpc.errors import did_you_mean
from rhizod.base.rpc.registry import Params, method
from rhizod.bus.mail import trace
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.core.store.scripts import Script

_READ = Script("events/read")

PAGE = 200
SUBJECTS_SHOWN = 100

_AREAS = {
    "agent": "opened changed closed died lapsed",
    "mail": "sent delivered acked returned expired rejected",
    "lease": "granted released returned passed freed died lapsed",
    "queue": "added acked requeued dead retried expired purged rejected",
    "task": "created edited dispatched started progressed yielded returned stalled completed "
    "cancelled reopened imported",
    "landing": "queued in_review landed conflict failed rejected cancelled",
    "upstream": "merged",
    "workflow": "defined step_completed step_failed",
    "run": "cancelled cleared",
    "ballot": "opened cast closed",
    "blackboard": "changed",
    "peer": "connected disconnected",
}
KINDS = [f"{area}.{verb}" for area, verbs in _AREAS.items() for verb in verbs.split()]

Event = dict[str, int | str]

adds_subjects = ExtensionPoint[Callable[[Daemon, Project, list[Event]], Awaitable[None]]]()
"""Each function adds `subject` to one feature's events, from records that it has verified."""

# Lua scripts write the events, so events are unsigned and may be forged. Accept only single words.
_Word = Annotated[str, StringConstraints(pattern=r"^[^\s\p{C}]+$", max_length=300)]
_Resource = Annotated[str, StringConstraints(pattern=r"^file:[^\s\p{C}]+$", max_length=4096)]
_FIELDS = TypeAdapter(dict[_Word, Annotated[int, Field(ge=0, lt=2**47)] | _Word | _Resource])


@dataclass(frozen=True)
class Page:
    """The result of one read of the event log."""

    newest: int
    """The number of the last event that was ever recorded."""
    entries: list[tuple[int, Event | None]]
    """Pairs of sequence number and event. A damaged event is None."""


async def read(project: Project, *, after: int | None = None, before: int | None = None) -> Page:
    """Read a page of events, forwards from `after` or backwards from `before`.

    With neither, the page has only `newest`.
    """
    found = await project.run(_READ, after=after, before=before, count=PAGE)
    return Page(found["last"], [(seq, _parse(project, seq, text)) for seq, text in found["events"]])


def _parse(project: Project, seq: int, text: str | None) -> Event | None:
    with suppress(ValidationError):
        fields = _FIELDS.validate_json(text or "")
        if "." in str(fields.get("kind")) and isinstance(at := fields.get("at"), int):
            own: Event = {"seq": seq, "at": at, "kind": fields["kind"], "project": project.name}
            return own | {name: fields[name] for name in sorted(fields.keys() - own.keys())}
    return None


def _validate_kind(kind: str) -> str:
    if (kind := kind.lower()) not in KINDS and kind not in _AREAS:
        guess = did_you_mean(kind, [*_AREAS, *KINDS])
        raise ValueError(f"no kind is called {kind!r}. {guess}The areas: {', '.join(_AREAS)}.")
    return kind


class EventFilter(Params):
    """An event must pass each filter that is given, by matching any one of its values."""

    kinds: list[Annotated[str, Field(max_length=64), AfterValidator(_validate_kind)]] = Field(
        [], max_length=100, description="Kinds such as `agent.died`, or areas such as `mail`."
    )
    agents: list[Annotated[str, Field(max_length=names.LONGEST)]] = Field(
        [], max_length=100, description="Those in the fields `agent` or `sender`."
    )
    about: Annotated[str | None, Field(max_length=names.LONGEST)] = Field(
        None, description="Text within an id, a resource, a queue or another field."
    )

    def matches(self, event: Event) -> bool:
        kind = str(event["kind"])
        if self.kinds and kind not in self.kinds and kind.partition(".")[0] not in self.kinds:
            return False
        parties = (event.get("agent"), event.get("sender"))
        if self.agents and not any(names.undecorate(a).lower() in parties for a in self.agents):
            return False
        details = (v for k, v in event.items() if k not in ("seq", "at", "kind", "project"))
        return not self.about or self.about.lower() in unquote(" ".join(map(str, details))).lower()


class RecentEventsParams(EventFilter):
    count: int = Field(50, ge=1, le=20_000)
    seconds: float | None = Field(None, gt=0, description="Go back no further than this.")
    subjects: bool = Field(
        False, description="Add `subject` to events of tasks, landings and the latest mail."
    )


@method("events.recent")
async def recent(caller: Caller, params: RecentEventsParams) -> list[Event]:
    """The project's latest events that pass the filters, oldest first."""
    project = await caller.project()
    earliest = (time.time() - params.seconds) * 1000 if params.seconds else 0
    found: list[Event] = []
    before = (await read(project)).newest + 1
    while len(found) < params.count and (entries := (await read(project, before=before)).entries):
        events = (event for _, event in entries if event and int(event["at"]) >= earliest)
        found += filter(params.matches, events)
        before = entries[-1][0]
    del found[params.count :]
    if params.subjects:
        for add in adds_subjects:
            await add(caller.daemon, project, found)
    return found[::-1]


@adds_subjects
async def _add_mail_subjects(daemon: Daemon, project: Project, events: list[Event]) -> None:
    """Add `subject` to mail events whose message is still kept and passes verification."""
    subjects: dict[str, str | None] = {}
    for event in events:
        if str(event["kind"]).startswith("mail.") and {"id", "agent"} <= event.keys():
            if (key := str(event["id"])) not in subjects and len(subjects) < SUBJECTS_SHOWN:
                message = await trace.message_to(Agent(project, str(event["agent"])), key)
                subjects[key] = message.subject if message else None
            if subject := subjects.get(key):
                event["subject"] = subject
