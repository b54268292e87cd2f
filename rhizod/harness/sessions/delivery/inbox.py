"""What waits for a session, and which of it is worth a turn."""

from collections import OrderedDict
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import Literal, TypedDict

import trio

from rhizod.bus.mail import mailbox
from rhizod.bus.mail.mailbox import Shelved
from rhizod.bus.mail.message import wakes
from rhizod.core.agents.roster import Agent
from rhizod.core.store.project import Project
from rhizod.core.store.scripts import script
from rhizod.core.store.slices import SLICE
from rhizod.harness.sessions.delivery import mail_frames
from rhizod.harness.sessions.session import Session

FRONT = 40
"""More messages than fit in one parcel."""
FETCHED_AT_ONCE = 50


@dataclass
class Item:
    """A waiting message without its body. One that failed verification has only its place."""

    id: str
    position: str
    sender: str = ""
    subject: str = ""
    size: int = 0
    wakes: bool = False
    urgent: bool = False
    by_name: bool = True
    from_user: bool = False
    has_interrupted: bool = False
    has_notified: bool = False

    @property
    def group(self) -> object:
        return self.sender, self.wakes, self.urgent, self.by_name

    @classmethod
    def of(cls, shelved: Shelved) -> "Item":
        if not (letter := shelved.letter):
            return cls(shelved.id, shelved.position)
        return cls(
            shelved.id,
            shelved.position,
            letter.sender,
            letter.subject,
            size=mail_frames.size(mail_frames.frame(shelved.shown())),
            wakes=wakes(letter),
            urgent=letter.urgency == "immediate",
            by_name=not letter.to.startswith(("*", "@")),
            from_user=bool(letter.witness),
        )


Standing = Literal["free", "held", "gone"]


class _Changes(TypedDict, total=False):
    on_offer: bool
    depth: int
    checked: list[Standing]
    fresh: list[tuple[str, Standing, str, str]]


@script("sessions/waiting")
async def _changes(
    project: Project, /, *, agent: str, check: list[str], after: str | None
) -> _Changes: ...


class _Backlog:
    """An inbox as it was last seen, by slip. Mail from one sender that wakes alike is a group."""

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
        """The oldest of each group, which may go next, and its newest, which may be news."""
        ends = ([*islice(group, FRONT), next(reversed(group))] for group in self._groups.values())
        return sorted({slip for slips in ends for slip in slips})


class Inbox:
    """Hooks look on every tool call, so each letter is fetched and verified only once, and a look
    costs the same however many wait."""

    def __init__(self, session: Session) -> None:
        self._session = session
        session.on_close.callback(self._stop_listening)
        self.count = 0
        """How many waited at the last look."""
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
        """Like `look`, but an empty inbox is taken to stay so until the doorbell rings."""
        return [] if self._was_empty and not self._rung.is_set() else await self.look()

    async def look(self) -> list[Item]:
        """The front of what waits, oldest first: enough to fill a parcel and decide on a wake."""
        async with self._lock:
            self._stop_listening()
            agent = self._session.agent
            doorbell, space = agent.project.server.doorbell, agent.project.space
            listening = doorbell.listening(space, [mailbox.topic_of(agent)])
            self._rung = self._listening.enter_context(listening)
            if agent.name != self._name:
                self._name, self._backlog = agent.name, _Backlog()
            standings = await self._catch_up(agent)
            items = self._backlog.items
            front = [items[each] for each in self._backlog.front() if standings.get(each) == "free"]
            if self._session.processes.are_scripted:
                front = [item for item in front if item.by_name]
            self.count = len(items) - [*standings.values()].count("held") if front else 0
            self._was_empty = not front
            return front

    async def _catch_up(self, agent: Agent) -> dict[str, Standing]:
        """Bring the backlog up to date, and say how each slip at its front stands."""
        standings: dict[str, Standing] = {}
        has_started_over = False
        while True:
            backlog, after = self._backlog, self._backlog.newest
            check = [slip for slip in backlog.front() if slip not in standings][:SLICE]
            found = await _changes(agent.project, agent=agent.name, check=check, after=after)
            if "on_offer" in found:
                return {}
            for slip, standing in zip(check, found["checked"], strict=True):
                standings[slip] = standing
                if standing == "gone":
                    backlog.remove(slip)
            await self._add(agent, found["fresh"])
            standings |= {slip: standing for slip, standing, *_ in found["fresh"]}
            if len(check) == SLICE or (len(found["fresh"]) == SLICE and backlog.newest != after):
                continue
            if found["depth"] != len(backlog.items) and not has_started_over:
                # Mail has come back to the front, or has left from further behind.
                self._earlier, self._backlog = backlog.items, _Backlog()
                has_started_over, standings = True, {}
            elif standings.keys() >= set(backlog.front()):
                self._earlier = {}
                return standings

    async def _add(self, agent: Agent, fresh: list[tuple[str, Standing, str, str]]) -> None:
        fetched: dict[tuple[str, str], Shelved] = {}
        for slip, _, position, message_id in fresh:
            if not (item := self._earlier.get(slip)):
                if position and (position, message_id) not in fetched:
                    before = f"{max(int(position[:14]) - 1, 0):014d}"
                    page = await mailbox.peek(agent, ["inbox"], FETCHED_AT_ONCE, after=before)
                    fetched = {(each.position, each.id): each for each in page}
                shelved = fetched.get((position, message_id))
                item = Item.of(shelved) if shelved else Item(message_id, position)
            self._backlog.add(slip, item)
