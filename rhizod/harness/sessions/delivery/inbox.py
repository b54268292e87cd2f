"""A session's cached view of its inbox: which messages wait, and which are worth a turn.

A slip is a message's entry in the inbox in Redis. Slips sort in the order of delivery.
"""

from collections import OrderedDict
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import Literal, TypedDict

import trio

from rhizod.bus.mail import mailbox
from rhizod.bus.mail.mailbox import StoredMessage
from rhizod.bus.mail.message import wakes
from rhizod.core.agents.roster import Agent
from rhizod.core.store.project import Project
from rhizod.core.store.scripts import script
from rhizod.core.store.slices import SLICE
from rhizod.harness.sessions.delivery import mail_frames
from rhizod.harness.sessions.session import Session

FRONT = 40
"""How many of a group's oldest messages are looked at. More than fit in one context batch."""
FETCHED_AT_ONCE = 50


@dataclass
class Item:
    """A waiting message without its body. If it failed verification, only its id and position."""

    id: str
    position: str
    sender: str = ""
    subject: str = ""
    size: int = 0
    wakes: bool = False
    urgent: bool = False
    by_name: bool = True
    """The message was addressed to this agent by name, not to a tag or to everyone."""
    from_user: bool = False
    has_interrupted: bool = False
    has_notified: bool = False

    @property
    def group(self) -> object:
        return self.sender, self.wakes, self.urgent, self.by_name

    @classmethod
    def of(cls, shelved: StoredMessage) -> "Item":
        if not (message := shelved.message):
            return cls(shelved.id, shelved.position)
        return cls(
            shelved.id,
            shelved.position,
            message.sender,
            message.subject,
            size=mail_frames.size(mail_frames.frame(shelved.shown())),
            wakes=wakes(message),
            urgent=message.urgency == "immediate",
            by_name=not message.to.startswith(("*", "@")),
            from_user=bool(message.witness),
        )


SlipStatus = Literal["free", "held", "gone"]
"""Whether a slip is free to take, held for a request that awaits it, or gone from the inbox."""


class _InboxChanges(TypedDict, total=False):
    on_offer: bool
    depth: int
    checked: list[SlipStatus]
    fresh: list[tuple[str, SlipStatus, str, str]]


@script("sessions/waiting")
async def _changes(
    project: Project, /, *, agent: str, check: list[str], after: str | None
) -> _InboxChanges: ...


class _Backlog:
    """The inbox as it was last seen, by slip.

    Messages are grouped by sender and by how they wake the session.
    """

    def __init__(self) -> None:
        self.items: dict[str, Item] = {}
        self.newest: str | None = None
        self._groups: dict[object, OrderedDict[str, None]] = {}

    def add(self, slip: str, item: Item) -> None:
        self.items[slip], self.newest = item, slip
        self._groups.setdefault(item.group, OrderedDict())[slip] = None

    def remove(self, slip: str) -> None:
        group = self.items.pop(slip).group
        del self._groups[group][slip]
        if not self._groups[group]:
            del self._groups[group]

    def front(self) -> list[str]:
        """Return each group's oldest slips, which may be delivered next, and its newest slip."""
        ends = ([*islice(group, FRONT), next(reversed(group))] for group in self._groups.values())
        return sorted({slip for slips in ends for slip in slips})


class Inbox:
    """One session's inbox, kept up to date incrementally.

    Hooks look at the inbox on every tool call. So each message is fetched and verified only once,
    and a look costs the same however many messages wait.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        session.on_close.callback(self._stop_listening)
        self.count = 0
        """How many messages were waiting at the last look."""
        self._name = ""
        self._backlog = _Backlog()
        self._earlier: dict[str, Item] = {}
        self._lock = trio.Lock()
        self._listening = ExitStack()
        self._rung = trio.Event()
        self._was_empty = False

    def _stop_listening(self) -> None:
        self._listening.close()
        self._was_empty = False

    async def glance(self) -> list[Item]:
        """Like `look`, but assume that an empty inbox stays empty until the doorbell rings."""
        return [] if self._was_empty and not self._rung.is_set() else await self.look()

    async def look(self) -> list[Item]:
        """Return waiting messages, oldest first: enough to fill a batch and decide on a wake."""
        async with self._lock:
            self._stop_listening()
            agent = self._session.agent
            doorbell, space = agent.project.server.doorbell, agent.project.space
            listening = doorbell.listening(space, [mailbox.topic_of(agent)])
            self._rung = self._listening.enter_context(listening)
            if agent.name != self._name:
                self._name, self._backlog = agent.name, _Backlog()
            statuses = await self._catch_up(agent)
            items = self._backlog.items
            front = [items[each] for each in self._backlog.front() if statuses.get(each) == "free"]
            if self._session.processes.are_scripted:
                front = [item for item in front if item.by_name]
            self.count = len(items) - [*statuses.values()].count("held") if front else 0
            self._was_empty = not front
            return front

    async def _catch_up(self, agent: Agent) -> dict[str, SlipStatus]:
        """Bring the backlog up to date, and return the status of each slip at its front."""
        statuses: dict[str, SlipStatus] = {}
        has_started_over = False
        while True:
            backlog, after = self._backlog, self._backlog.newest
            check = [slip for slip in backlog.front() if slip not in statuses][:SLICE]
            found = await _changes(agent.project, agent=agent.name, check=check, after=after)
            if "on_offer" in found:
                return {}
            for slip, status in zip(check, found["checked"], strict=True):
                statuses[slip] = status
                if status == "gone":
                    backlog.remove(slip)
            await self._add(agent, found["fresh"])
            statuses |= {slip: status for slip, status, *_ in found["fresh"]}
            if len(check) == SLICE or (len(found["fresh"]) == SLICE and backlog.newest != after):
                continue
            if found["depth"] != len(backlog.items) and not has_started_over:
                # Mail was put back at the front, or was removed from behind the front.
                self._earlier, self._backlog = backlog.items, _Backlog()
                has_started_over, statuses = True, {}
            elif statuses.keys() >= set(backlog.front()):
                self._earlier = {}
                return statuses

    async def _add(self, agent: Agent, fresh: list[tuple[str, SlipStatus, str, str]]) -> None:
        fetched: dict[tuple[str, str], StoredMessage] = {}
        for slip, _, position, message_id in fresh:
            if not (item := self._earlier.get(slip)):
                if position and (position, message_id) not in fetched:
                    before = f"{max(int(position[:14]) - 1, 0):014d}"
                    page = await mailbox.peek(agent, ["inbox"], FETCHED_AT_ONCE, after=before)
                    fetched = {(each.position, each.id): each for each in page}
                shelved = fetched.get((position, message_id))
                item = Item.of(shelved) if shelved else Item(message_id, position)
            self._backlog.add(slip, item)
