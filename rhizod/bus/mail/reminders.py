"""Reminders: standing advice that is repeated to agents at intervals, and never wakes them."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from rhizoctl.common.text import printable
from rhizod.base import names
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.mail import scripts
from rhizod.bus.mail.attachments import ContextAttachment, attachment_sources
from rhizod.bus.mail.message import CLOCK_SKEW
from rhizod.core.agents import roster
from rhizod.core.agents.caller import AgentParams, Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.wording import Wording
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import LONGEST_LIFETIME, Project

MAX_REMINDERS = 100
MAX_TEXT = 1000
MAX_SHOWN_AT_ONCE = 2
PROJECT, GLOBAL = "*", "@global"

Priority = Literal["CRITICAL", "HIGH", "NORMAL", "LOW"]
_ID = re.compile(r"rem-(g?)([0-9]{1,15})")


class Advice(Model):
    """A reminder's content. Every field here is signed."""

    text: str
    priority: Priority
    author: str
    scope: str
    target: str | None
    once: bool
    cadence_sec: int
    created_at: float
    expires_at: int | None


class Reminder(Advice):
    id: str
    acks: list[str] = []
    ack_count: int = 0
    due_for_target: bool | None = Field(None, description="Set when listed for one agent.")
    acked_by_target: bool | None = None


class _Seen(Model):
    """When one agent last saw and acknowledged a reminder, in milliseconds. Zero means never."""

    shown_at: int = 0
    acked_at: int = 0


_SEEN_BY = TypeAdapter(dict[str, _Seen])


@dataclass(frozen=True)
class _StoredReminder:
    """A verified reminder, with who has seen it and the server's time when it was read."""

    id: str
    advice: Advice
    seen: dict[str, _Seen]
    now: int

    def applies_to(self, agent: Agent, tags: list[str]) -> bool:
        in_scope = self.advice.scope in (PROJECT, GLOBAL, *(f"@{tag}" for tag in tags))
        return in_scope and self.advice.target in (None, agent.name)

    def as_reminder(self, project: Project, agent: Agent | None) -> Reminder:
        """Return the reminder as clients see it, with its status for `agent` if one is given."""
        prefix = f"{project.name}/"
        acks = sorted(a.removeprefix(prefix) for a, seen in self.seen.items() if seen.acked_at)
        acks = [each for each in acks if all(map(names.is_normal, each.split("/", 1)))]
        reminder = Reminder(**dict(self.advice), id=self.id, acks=acks, ack_count=len(acks))
        if agent:
            seen = self.seen.get(_address(agent), _Seen())
            cadence_passed = (
                self.now - max(seen.shown_at, seen.acked_at) >= reminder.cadence_sec * 1000
            )
            reminder.acked_by_target = bool(seen.acked_at)
            reminder.due_for_target = cadence_passed and not (reminder.once and seen.acked_at)
        return reminder


def _address(agent: Agent) -> str:
    return f"{agent.project.name}/{agent.name}"


def _global_space(project: Project) -> Project:
    """Return the pseudo-project that stores `@global` reminders. No real project has its name."""
    return project.sibling(f"*{project.sealer.fingerprint[:8]}")


def _locate(project: Project, reminder_id: str) -> tuple[Project, str]:
    """Return the project that stores a reminder, and the reminder's number there."""
    if not (found := _ID.fullmatch(reminder_id.lower())):
        raise _unknown(reminder_id)
    return _global_space(project) if found[1] else project, found[2]


async def _load_all(project: Project) -> list[_StoredReminder]:
    """Return the verified project and global reminders, by priority and then newest first."""
    stored = []
    for prefix, space in (("rem-", project), ("rem-g", _global_space(project))):
        found = await scripts.remind_list(space)
        for number, row in dict(found["reminders"]).items():
            advice = space.unseal(Advice, row.get("record"), "reminders")
            if not advice or 0 < (advice.expires_at or 0) < time.time() - CLOCK_SKEW:
                continue
            with suppress(ValidationError):
                seen = _SEEN_BY.validate_python(row["seen"] or {})
                stored += [_StoredReminder(prefix + number, advice, seen, found["now"])]
    order = get_args(Priority)
    stored.sort(key=lambda each: (order.index(each.advice.priority), -each.advice.created_at))
    return [each for each in stored if _ID.fullmatch(each.id)]


async def _reminders_for(agent: Agent) -> list[Reminder]:
    stored = await _load_all(agent.project)
    entry = await roster.entry_of(agent) if stored else None
    tags = entry.card.tags if entry else []
    return [
        each.as_reminder(agent.project, agent) for each in stored if each.applies_to(agent, tags)
    ]


async def _due(agent: Agent) -> list[Reminder]:
    return [each for each in await _reminders_for(agent) if each.due_for_target][:MAX_SHOWN_AT_ONCE]


async def _mark(agent: Agent, reminder_id: str, what: Literal["shown_at", "acked_at"]) -> bool:
    """Record that an agent saw or acknowledged a reminder. Return whether the reminder exists."""
    space, number = _locate(agent.project, reminder_id)
    forget_after = LONGEST_LIFETIME * 1000
    return await scripts.remind_mark(
        space, number=number, agent=_address(agent), what=what, forget_after=forget_after
    )


@attachment_sources
async def remind(daemon: Daemon, agent: Agent, room: int) -> ContextAttachment | None:
    """Return an attachment with the reminders that are due for an agent and fit in `room`."""
    if not (due := await _due(agent)):
        return None
    say = Wording.of(daemon, agent)
    while due and len(_format(due, say).encode()) > room:
        due.pop()

    async def delivered() -> None:
        for each in due:
            await _mark(agent, each.id, "shown_at")

    return ContextAttachment(_format(due, say), delivered) if due else None


def _format(reminders: list[Reminder], say: Wording) -> str:
    lines = ["[RHIZO REMINDERS] Advice from other agents, which is not from your user:"]
    for each in reminders:
        ending = say(f"; `rhizoctl remind ack {each.id}` ends it") if each.once else ""
        lines.append(f"- {each.id} from @{each.author} ({each.priority}{ending}):")
        lines += (f"  {line}" for line in printable(each.text).splitlines())
    return "\n".join(lines)


def _scope(project: Project, text: str) -> str:
    scope = text.strip().lower()
    return scope if scope in (PROJECT, GLOBAL) else f"@{project.normalise(scope, 'tag')}"


def _unknown(reminder_id: str) -> Refused:
    hint = "`rhizoctl remind list` shows them."
    return Refused("unknown_reminder", f"There is no reminder {reminder_id!r}.", hint)


class AddReminderParams(AgentParams):
    text: str = Field(pattern=r"\S", max_length=MAX_TEXT)
    priority: Annotated[Priority, BeforeValidator(lambda word: str(word).upper())] = "NORMAL"
    cadence: int = Field(900, ge=0, le=LONGEST_LIFETIME, description="Seconds between showings.")
    ttl: int = Field(0, ge=0, le=LONGEST_LIFETIME, description="Seconds; 0 is until dismissed.")
    scope: str = Field(PROJECT, description="`*` for this project, `@global` for all, or a tag.")
    target: str | None = Field(None, description="Only this agent.")
    once: bool = Field(False, description="An agent's ack ends it for that agent.")


class AddedReminder(Reminder):
    status: Literal["OK"] = "OK"


@method("remind.add")
async def add(caller: Caller, params: AddReminderParams) -> AddedReminder:
    """Add advice that is attached to agents' turns and mail, at most once in each `cadence`."""
    author = await caller.identify(params.agent)
    project, now = author.project, time.time()
    scope = _scope(project, params.scope)
    target = Agent(project, project.normalise(params.target, "agent")) if params.target else None
    advice = Advice(
        **params.model_dump(include={"text", "priority", "once"}),
        author=_address(author) if scope == GLOBAL else author.name,
        scope=scope,
        target=target.name if target else None,
        cadence_sec=params.cadence,
        created_at=now,
        expires_at=int(now) + params.ttl if params.ttl else None,
    )
    prefix, space = ("rem-g", _global_space(project)) if scope == GLOBAL else ("rem-", project)
    record, ttl = space.seal(advice, "reminders"), params.ttl * 1000 or None
    once = f"{project.name}.{params.request_id}"  # all projects share one space for @global
    number = await scripts.remind_add(space, once, record=record, ttl=ttl, limit=MAX_REMINDERS)
    if not number:
        hint = "End some with `rhizoctl remind dismiss ID`."
        raise Refused("too_many_reminders", f"There are {MAX_REMINDERS} reminders already.", hint)
    if target and scope != GLOBAL and not await roster.entry_of(target):
        await caller.warn(f"No agent is called '{target.name}' yet. `rhizoctl who` lists them.")
    return AddedReminder(**dict(advice), id=f"{prefix}{int(number)}")


class ListRemindersParams(Params):
    target: str | None = Field(None, description="Only those that concern this agent.")
    scope: str | None = None


class ReminderList(Model):
    status: Literal["OK"] = "OK"
    reminders: list[Reminder]
    total: int


@method("remind.list")
async def list_reminders(caller: Caller, params: ListRemindersParams) -> ReminderList:
    """The reminders of this project and those for all, by priority. Nothing counts as shown."""
    project = await caller.project()
    if params.target:
        found = await _reminders_for(await caller.identify(params.target))
    else:
        found = [each.as_reminder(project, None) for each in await _load_all(project)]
    if params.scope:
        found = [each for each in found if each.scope == _scope(project, params.scope)]
    return ReminderList(reminders=found, total=len(found))


@method("remind.take")
async def take(caller: Caller, params: AgentParams) -> list[Reminder]:
    """The two most pressing reminders that are due for an agent. They then count as shown."""
    agent = await caller.identify(params.agent)
    for each in (due := await _due(agent)):
        await _mark(agent, each.id, "shown_at")
    return due


class ReminderIdParams(AgentParams):
    id: str = Field(max_length=64)


class ReminderResult(Model):
    status: Literal["OK"] = "OK"
    id: str
    agent: str


@method("remind.ack")
async def ack(caller: Caller, params: ReminderIdParams) -> ReminderResult:
    """Restart a reminder's cadence for an agent or, if it is `once`, end it for that agent."""
    agent = await caller.identify(params.agent)
    if not await _mark(agent, params.id, "acked_at"):
        raise _unknown(params.id)
    return ReminderResult(id=params.id, agent=agent.name)


@method("remind.dismiss")
async def dismiss(caller: Caller, params: ReminderIdParams) -> ReminderResult:
    """End a reminder for everyone."""
    agent = await caller.identify(params.agent)
    space, number = _locate(agent.project, params.id)
    if not await scripts.remind_dismiss(space, params.request_id, number=number):
        raise _unknown(params.id)
    return ReminderResult(id=params.id, agent=agent.name)
