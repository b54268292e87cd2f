"""Context batches: all the text that is delivered to a model at once.

A batch holds the briefing, the daemon's notes, mail and attachments. Hooks and plugins know a
batch's id as `parcel`.
"""

import secrets
from functools import cached_property, partial

import trio

from rhizoctl.common.text import escape_for_prompt, one_line
from rhizod.base.names import HUMAN
from rhizod.bus.mail.attachments import ContextAttachment, attachment_sources
from rhizod.bus.mail.message import Envelope, wakes
from rhizod.bus.mail.reader import Box, MailReader
from rhizod.core.agents.wording import Wording
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.delivery import briefing, mail_frames
from rhizod.harness.sessions.delivery.inbox import Inbox, Item
from rhizod.harness.sessions.delivery.wake_limit import WakeLimit
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session
from rhizod.harness.sessions.state import Signal


def waking_mail(session: Session, waiting: list[Item]) -> list[Item]:
    """Return the waiting messages that may start or interrupt a turn now."""
    heard = session.daemon.service(WakeLimit).may_wake(session.agent, waiting)
    return [item for item in heard if not session.state.wakes_held_for(urgent=item.urgent)]


class OpenBatches(dict[str, "ContextBatch"]):
    """The daemon's unconfirmed context batches, by id."""

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()


class BatchSlot:
    """Holds a session's unconfirmed batch. There is at most one, which keeps mail in order."""

    def __init__(self, session: Session) -> None:
        self.batch: ContextBatch | None = None
        self.wake_notice = ""
        """The notice of a batch that woke the session. The next hook's answer shows it."""
        session.on_close.callback(self._abandon)

    def _abandon(self) -> None:
        if self.batch:
            self.batch.abandon()


class ContextBatch:
    """Text for one delivery to a model. Nothing in it counts as delivered until `confirm`."""

    def __init__(self, session: Session, *, starts_turn: bool) -> None:
        self.id = secrets.token_hex(8)
        self.starts_turn = starts_turn
        self.notice = ""
        """One line that tells the person of the mail. Emptied once a hook has shown it."""
        self.packed_at = trio.current_time()
        self._session = session
        self._agent = session.agent
        self._holds = MailReader(session.daemon)
        self._sections: list[ContextAttachment] = []
        self._mail: list[str] = []
        self._wakers: list[Item] = []
        self._answered = trio.Event()
        self._error: str | None = None

    @property
    def text(self) -> str:
        return "\n".join(section.text for section in self._sections)

    @property
    def is_open(self) -> bool:
        """True until the batch is confirmed, given back or abandoned."""
        return self._session.service(BatchSlot).batch is self

    async def confirm(self) -> None:
        """Record that the harness has received the batch, so its contents are delivered."""
        session = self._session
        async with session.lock:
            if not self.is_open:
                return
            try:
                if self._mail:
                    await self._holds.confirm(self._agent, self._mail, settle=False)
                for section in self._sections:
                    if section.delivered:
                        await section.delivered()
                if self.starts_turn:
                    session.service(BatchSlot).wake_notice = self.notice
                    await session.signal(Signal.TURN_BEGAN)
                    await session.daemon.service(WakeLimit).count(self._agent, self._wakers)
            finally:
                self.abandon()
                session.daemon.service(Sessions).save(session)

    async def give_back(self) -> None:
        """Return the mail to the inbox, because the harness certainly did not receive it."""
        try:
            if self.is_open:
                await self._holds.give_back(self._mail)
        finally:
            self.abandon()

    async def answer(self, error: str | None) -> None:
        """Take a plugin's or hook's report: confirm the batch or, on an error, give it back."""
        await (self.give_back() if error else self.confirm())
        self._error = error
        self._answered.set()

    async def await_answer(self) -> str | None:
        await self._answered.wait()
        return self._error

    def abandon(self) -> None:
        """Close the batch without knowing whether the harness received it.

        Unconfirmed mail is delivered again, marked as redelivered. Does nothing to a closed batch.
        """
        if self.is_open:
            self._session.service(BatchSlot).batch = None
            del self._session.daemon.service(OpenBatches)[self.id]
            self._holds.close()
            self._session.recheck()

    @classmethod
    async def pack(
        cls,
        session: Session,
        waiting: list[Item],
        *,
        starts_turn: bool,
        always_attach: bool = False,
    ) -> "ContextBatch | None":
        """Build a batch from what waits for the session, and put it in the session's slot.

        Returns None if another batch is open, if there is nothing to say, or if `starts_turn` is
        set and no message is worth a turn. Attachments are added to any mail, and with
        `always_attach` even when there is no mail.
        """
        wakers = waking_mail(session, waiting)
        if session.service(BatchSlot).batch or (starts_turn and not wakers):
            return None
        if session.state.briefed and not (waiting or session.notes or always_attach):
            return None
        batch = session.service(BatchSlot).batch = cls(session, starts_turn=starts_turn)
        session.daemon.service(OpenBatches)[batch.id] = batch
        batch._wakers = wakers
        try:
            await batch._add_briefing_and_note()
            await batch._add_mail(waiting)
            if always_attach or batch._mail:
                await batch._add_attachments()
        except BaseException:
            batch.abandon()
            raise
        if batch._mail or (batch._sections and not starts_turn):
            return batch
        batch.abandon()
        return None

    @cached_property
    def _wording(self) -> Wording:
        return Wording.of(self._session.daemon, self._agent)

    @property
    def _room(self) -> int:
        return mail_frames.BATCH_BYTES - mail_frames.size(self.text)

    async def _add_briefing_and_note(self) -> None:
        session, notes = self._session, self._session.notes[:1]

        async def mark_delivered() -> None:
            session.state.was_briefed()
            del session.notes[: len(notes)]

        words = [self._wording(note) for note in notes]
        if not session.state.briefed:
            words.insert(0, await briefing.write(session))
        if words:
            self._sections.append(ContextAttachment("\n".join(words), mark_delivered))

    async def _add_mail(self, waiting: list[Item]) -> None:
        """Add as much mail as fits.

        Senders with an urgent message go first, then senders whose mail wakes the session. Each
        sender's messages stay in order.
        """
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
            left = max(total - len(chosen), 0)
            text = mail_frames.frame_all(self._agent.name, taken, left, self._wording)
            self._sections.append(ContextAttachment(text, partial(self._note_answers, taken)))

    async def _note_answers(self, mail: list[Envelope]) -> None:
        for message in mail:
            if message.sender == HUMAN or message.witness:
                self._session.state.person_wrote(message.sent_at)
                await self._session.publish()

    async def _add_attachments(self) -> None:
        for source in attachment_sources:
            attachment = await source(self._session.daemon, self._agent, self._room)
            if (
                attachment
                and mail_frames.size(text := escape_for_prompt(attachment.text)) <= self._room + 1
            ):
                self._sections.append(ContextAttachment(text, attachment.delivered))


def _notice_of(mail: list[Envelope]) -> str:
    more = f" (and {len(mail) - 1} more)" if len(mail) > 1 else ""
    main = next(filter(wakes, mail), mail[0])
    return f"Rhizo: mail from @{main.sender}: {one_line(main.subject)[:100]}{more}"
