"""Everything that goes to a model at once: briefing, notes, mail and whatever rides along."""

import secrets

import trio

from rhizoctl.text import inert
from rhizod.daemon.runtime import Daemon
from rhizod.harnesses import briefing, framing
from rhizod.harnesses.inbox import Item
from rhizod.harnesses.limit import WakeLimit
from rhizod.harnesses.session import Session
from rhizod.harnesses.sessions import Sessions
from rhizod.mail.reading import Box, Holds
from rhizod.mail.riders import Ride, rides_along


class Underway(dict[str, "Parcel"]):
    def __init__(self, daemon: Daemon) -> None:
        super().__init__()


class Parcel:
    """Nothing in it counts as delivered until it is confirmed."""

    def __init__(self, session: Session, *, starts_turn: bool) -> None:
        self.id = secrets.token_hex(8)
        self.starts_turn = starts_turn
        self.packed_at = trio.current_time()
        self._session = session
        self._agent = session.agent
        self._holds = Holds(session.daemon)
        self._rides: list[Ride] = []
        self._mail: list[str] = []
        self._rousing: list[Item] = []

    @property
    def text(self) -> str:
        return "\n".join(ride.text for ride in self._rides)

    @property
    def is_open(self) -> bool:
        return self._session.parcel is self

    async def confirm(self) -> None:
        """The harness has it."""
        session = self._session
        async with session.lock:
            if not self.is_open:
                return
            try:
                if self._mail:
                    await self._holds.confirm(self._agent, self._mail, settle=False)
                for ride in self._rides:
                    if ride.delivered:
                        await ride.delivered()
                if self.starts_turn:
                    await session.set_busy(True)
                    await session.daemon.part(WakeLimit).count(self._agent, self._rousing)
            finally:
                self.abandon()
                session.daemon.part(Sessions).save(session)

    async def give_back(self) -> None:
        """The harness certainly does not have it."""
        try:
            if self.is_open:
                await self._holds.give_back(self._mail)
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Nobody knows whether the harness has it. Its mail will come again, marked as such."""
        if self.is_open:
            self._session.parcel = None
            del self._session.daemon.part(Underway)[self.id]
            self._holds.close()
            self._session.nudge()

    @classmethod
    async def pack(
        cls, session: Session, waiting: list[Item], *, starts_turn: bool, riders: bool = False
    ) -> "Parcel | None":
        """None if there is nothing to say or, for one that `starts_turn`, nothing worth a turn."""
        rousing = session.daemon.part(WakeLimit).rousing(session.agent, waiting)
        if session.parcel or (starts_turn and not rousing):
            return None
        if session.briefed and not (waiting or session.notes or riders):
            return None
        parcel = session.parcel = cls(session, starts_turn=starts_turn)
        session.daemon.part(Underway)[parcel.id] = parcel
        parcel._rousing = rousing
        try:
            await parcel._add_own_words()
            await parcel._add_mail(waiting)
            if riders or parcel._mail:
                await parcel._add_riders()
        except BaseException:
            parcel.abandon()
            raise
        if parcel._mail or (parcel._rides and not starts_turn):
            return parcel
        parcel.abandon()
        return None

    @property
    def _room(self) -> int:
        return framing.PARCEL_BYTES - framing.size(self.text)

    async def _add_own_words(self) -> None:
        session, notes = self._session, self._session.notes[:1]

        async def said() -> None:
            session.briefed = True
            del session.notes[: len(notes)]

        words = notes if session.briefed else [await briefing.write(session), *notes]
        if words:
            self._rides.append(Ride("\n".join(words), said))

    async def _add_mail(self, waiting: list[Item]) -> None:
        """Senders with something urgent go first, then those who wake. Each keeps its order."""
        urgent = {item.sender for item in self._rousing if item.urgent}
        waking = {item.sender for item in self._rousing}
        room = min(self._room - framing.WRAPPING_BYTES, framing.MAIL_BYTES)
        chosen: list[str] = []
        for item in sorted(waiting, key=lambda i: (i.sender not in urgent, i.sender not in waking)):
            if (room := room - item.size - framing.MARK_BYTES) < 0 and chosen:
                break
            chosen.append(item.id)
        if chosen and (taken := await self._holds.take(Box(self._agent), len(chosen), chosen)):
            self._mail = [message.id for message in taken]
            text = framing.frame_all(self._agent.name, taken, len(waiting) - len(chosen))
            self._rides.append(Ride(text))

    async def _add_riders(self) -> None:
        for rider in rides_along:
            ride = await rider(self._session.daemon, self._agent, self._room)
            if ride and framing.size(text := inert(ride.text)) <= self._room + 1:
                self._rides.append(Ride(text, ride.delivered))
