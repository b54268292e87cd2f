"""Everything that goes to a model at once: briefing, notes, mail and whatever rides along."""

import secrets

import trio

from rhizoctl.common.text import inert, one_line
from rhizod.bus.mail.attachments import ContextAttachment, attachment_sources
from rhizod.bus.mail.message import Envelope, wakes
from rhizod.bus.mail.reader import Box, Holds
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.delivery import briefing, mail_frames
from rhizod.harness.sessions.delivery.inbox import Inbox, Item
from rhizod.harness.sessions.delivery.wake_limit import WakeLimit
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session
from rhizod.harness.sessions.state import Signal


def wakers_among(session: Session, waiting: list[Item]) -> list[Item]:
    """The mail that may start or stop a turn now."""
    heard = session.daemon.service(WakeLimit).may_wake(session.agent, waiting)
    return [item for item in heard if not session.state.wakes_held_for(urgent=item.urgent)]


class Underway(dict[str, "ContextBatch"]):
    def __init__(self, daemon: Daemon) -> None:
        super().__init__()


class Slot:
    """A session has one parcel on its way at a time, which keeps mail in order."""

    def __init__(self, session: Session) -> None:
        self.parcel: ContextBatch | None = None
        self.unshown = ""
        """The notice of a wake, which the person sees with the next hook's answer."""
        session.on_close.callback(self._abandon)

    def _abandon(self) -> None:
        if self.parcel:
            self.parcel.abandon()


class ContextBatch:
    """Nothing in it counts as delivered until it is confirmed."""

    def __init__(self, session: Session, *, starts_turn: bool) -> None:
        self.id = secrets.token_hex(8)
        self.starts_turn = starts_turn
        self.notice = ""
        """One line for the person, until a hook's answer takes it."""
        self.packed_at = trio.current_time()
        self._session = session
        self._agent = session.agent
        self._holds = Holds(session.daemon)
        self._rides: list[ContextAttachment] = []
        self._mail: list[str] = []
        self._wakers: list[Item] = []
        self._answered = trio.Event()
        self._error: str | None = None

    @property
    def text(self) -> str:
        return "\n".join(ride.text for ride in self._rides)

    @property
    def is_open(self) -> bool:
        return self._session.service(Slot).parcel is self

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
                    session.service(Slot).unshown = self.notice
                    await session.signal(Signal.TURN_BEGAN)
                    await session.daemon.service(WakeLimit).count(self._agent, self._wakers)
            finally:
                self.abandon()
                session.daemon.service(Sessions).save(session)

    async def give_back(self) -> None:
        """The harness certainly does not have it."""
        try:
            if self.is_open:
                await self._holds.give_back(self._mail)
        finally:
            self.abandon()

    async def answer(self, error: str | None) -> None:
        """The harness says that it has it, or why not."""
        await (self.give_back() if error else self.confirm())
        self._error = error
        self._answered.set()

    async def await_answer(self) -> str | None:
        await self._answered.wait()
        return self._error

    def abandon(self) -> None:
        """Nobody knows whether the harness has it. Its mail will come again, marked as such."""
        if self.is_open:
            self._session.service(Slot).parcel = None
            del self._session.daemon.service(Underway)[self.id]
            self._holds.close()
            self._session.recheck()

    @classmethod
    async def pack(
        cls, session: Session, waiting: list[Item], *, starts_turn: bool, riders: bool = False
    ) -> "ContextBatch | None":
        """None if there is nothing to say or, for one that `starts_turn`, nothing worth a turn."""
        wakers = wakers_among(session, waiting)
        if session.service(Slot).parcel or (starts_turn and not wakers):
            return None
        if session.state.briefed and not (waiting or session.notes or riders):
            return None
        parcel = session.service(Slot).parcel = cls(session, starts_turn=starts_turn)
        session.daemon.service(Underway)[parcel.id] = parcel
        parcel._wakers = wakers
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
        return mail_frames.BATCH_BYTES - mail_frames.size(self.text)

    async def _add_own_words(self) -> None:
        session, notes = self._session, self._session.notes[:1]

        async def said() -> None:
            session.state.was_briefed()
            del session.notes[: len(notes)]

        words = notes if session.state.briefed else [await briefing.write(session), *notes]
        if words:
            self._rides.append(ContextAttachment("\n".join(words), said))

    async def _add_mail(self, waiting: list[Item]) -> None:
        """Senders with something urgent go first, then those who wake. Each keeps its order."""
        urgent = {item.sender for item in self._wakers if item.urgent}
        waking = {item.sender for item in self._wakers}
        room = min(self._room - mail_frames.WRAPPING_BYTES, mail_frames.MAIL_BYTES)
        chosen: list[str] = []
        total = self._session.service(Inbox).count
        for item in sorted(waiting, key=lambda i: (i.sender not in urgent, i.sender not in waking)):
            if (room := room - item.size - mail_frames.MARK_BYTES) < 0 and chosen:
                break
            chosen.append(item.id)
        if chosen and (taken := await self._holds.take(Box(self._agent), len(chosen), chosen)):
            self._mail = [message.id for message in taken]
            self.notice = _notice_of(taken)
            text = mail_frames.frame_all(self._agent.name, taken, max(total - len(chosen), 0))
            self._rides.append(ContextAttachment(text))

    async def _add_riders(self) -> None:
        for rider in attachment_sources:
            ride = await rider(self._session.daemon, self._agent, self._room)
            if ride and mail_frames.size(text := inert(ride.text)) <= self._room + 1:
                self._rides.append(ContextAttachment(text, ride.delivered))


def _notice_of(mail: list[Envelope]) -> str:
    more = f" (and {len(mail) - 1} more)" if len(mail) > 1 else ""
    main = next(filter(wakes, mail), mail[0])
    return f"Rhizo: mail from @{main.sender}: {one_line(main.subject)[:100]}{more}"
