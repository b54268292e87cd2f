"""Following each task that a session on this host holds, from its grant until its lease ends."""

import math
import time

from rhizod.base import names
from rhizod.base.rpc.registry import Model
from rhizod.bus.leases.lease import Lease
from rhizod.bus.leases.renewal import Renewer
from rhizod.bus.mail import mailbox, withdrawal
from rhizod.bus.mail.attachments import ContextAttachment, attachment_sources
from rhizod.bus.mail.message import Message, derive_id
from rhizod.bus.mail.questions import Questions
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor
from rhizod.core.store.project import Project
from rhizod.harness.sessions.delivery import mail_frames
from rhizod.harness.sessions.delivery.context_batches import Slot
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session, observes
from rhizod.work.dispatch import availability, board_changes, messages
from rhizod.work.landing.records import Landings
from rhizod.work.tasks import board, outcome, preparation
from rhizod.work.tasks.preparation import Handovers
from rhizod.work.tasks.records import StoredTask

TOPIC = "dispatch"
START_TIMEOUT = 60
ANSWER_TIMEOUT = 10 * 60
"""Seconds for which a holder may wait for another agent. For a person, there is no limit."""
RECENT_MAIL = 50


class Stint(Model):
    project_key: str
    task: str
    token: int
    agent: str
    session: str
    is_told: bool
    """It has been sent the task, or it claimed the task itself."""
    start_by: float | None = None
    edits: int
    reminded_after: int | None = None
    """How many reports the task had had when its holder was reminded."""
    letters: list[str] = []

    @property
    def key(self) -> str:
        return f"{self.project_key} {self.token}"

    def message_id(self, purpose: str) -> str:
        return derive_id("task", self.key, purpose)


class Stints:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._table = daemon.database.table("stints", Stint)
        self._sessions = daemon.service(Sessions)
        self._preparing: set[str] = set()

    def of(self, agent: Agent) -> Stint | None:
        return next((each for each in self.within(agent.project) if each.agent == agent.name), None)

    def within(self, project: Project) -> list[Stint]:
        return [each for each in self._table.values() if each.project_key == project.key]

    def update(self, stint: Stint, **changes: object) -> None:
        if now := self._table.get(stint.key):
            self._table[stint.key] = now.model_copy(update=changes)

    def note_told(self, worker: Agent, task: StoredTask, token: int) -> None:
        """For a task that is in the first prompt of a session which has yet to begin."""
        stint = Stint(
            project_key=worker.project.key,
            task=task.id,
            token=token,
            agent=worker.name,
            session="",
            is_told=True,
            edits=task.edits,
        )
        self._table[stint.key] = stint

    async def follow(self, project: Project, held: list[tuple[StoredTask, Lease]]) -> float:
        """Returns the seconds until one needs another look."""
        tokens = {lease.fencing_token for _, lease in held}
        for stint in self.within(project):
            if stint.token not in tokens and stint.key not in self._preparing:
                await self._end(project, stint)
        waiting = (lease for _, lease in held if self._waits(Agent(project, lease.holder)))
        self._daemon.service(Renewer).pin(project, {lease.fencing_token for lease in waiting})
        due = math.inf
        for task, lease in held:
            if session := self._sessions.of(Agent(project, lease.holder)):
                due = min(due, await self._step(session, self._stint(session, task, lease), task))
        return due

    def _waits(self, holder: Agent) -> bool:
        asked = self._daemon.service(Questions).last_of(holder)
        return bool(
            self._daemon.service(Landings).by(holder) or (asked and asked.to == names.HUMAN)
        )

    def _stint(self, session: Session, task: StoredTask, lease: Lease) -> Stint:
        stint = Stint(
            project_key=session.project_key,
            task=task.id,
            token=lease.fencing_token,
            agent=lease.holder,
            session=session.key,
            is_told=not task.offered,
            edits=task.edits,
        )
        if (known := self._table.get(stint.key)) and known.session == session.key:
            stint = known.model_copy(update={"agent": lease.holder})
        elif known:  # it was handed off, and the new session has had no reminder
            stint.is_told, stint.letters = known.is_told, known.letters
        if stint != known:
            self._table[stint.key] = stint
        return stint

    async def _step(self, session: Session, stint: Stint, task: StoredTask) -> float:
        if not stint.is_told:
            if stint.key not in self._preparing:
                self._preparing.add(stint.key)
                self._daemon.spawn(self._begin, session, stint)
            return START_TIMEOUT
        if stint.start_by and (left := await self._await_start(session, stint, stint.start_by)):
            return left
        if not task.creator:
            return math.inf
        if task.edits != stint.edits:
            whole, _ = await board.fetch(self._daemon, session.agent.project, task.id)
            letter = messages.revision(session.agent, stint.message_id(str(whole.edits)), whole)
            await self._send(session.agent, stint, letter)
            self.update(stint, edits=whole.edits)
        if left := await availability.free_in(session) or await self._await_answer(session, stint):
            return left
        await self._nudge(session, stint, task)
        return math.inf

    async def _begin(self, session: Session, stint: Stint) -> None:
        """It runs apart, since git may be slow."""
        worker = session.agent
        try:
            checkout = await session.checkout()
            await preparation.prepare(self._daemon, worker, stint.task, checkout)
            task, lease = await board.fetch(self._daemon, worker.project, stint.task)
            if lease and lease.fencing_token == stint.token:
                message_id, lands = stint.message_id("start"), await self._lands(session)
                letter = messages.assignment(worker, message_id, task, lands=lands)
                await self._send(worker, stint, letter)
            self.update(stint, is_told=True, edits=task.edits, start_by=time.time() + START_TIMEOUT)
        finally:
            self._preparing.discard(stint.key)
        worker.project.ring(TOPIC)

    async def _await_start(self, session: Session, stint: Stint, deadline: float) -> float:
        """Zero once a turn has had the task. If none does, the task goes back."""
        agent, message_id = session.agent, stint.message_id("start")
        if session.service(Slot).parcel:
            return 1
        if not await withdrawal.is_unread(agent, message_id):
            self.update(stint, start_by=None)
            return 0
        if (left := deadline - time.time()) > 0 and session.state.condition != "deaf":
            return left
        await board_changes.take_back(
            self._daemon, agent.project, stint.task, stint.token, "unread"
        )
        return math.inf

    async def _await_answer(self, session: Session, stint: Stint) -> float:
        """Seconds for which it still counts as waiting for the one that it last wrote to."""
        if not (asked := self._daemon.service(Questions).last_of(session.agent)):
            return 0
        had = await mailbox.peek(session.agent, ["history"], RECENT_MAIL, newest=True)
        left = math.inf if asked.to == names.HUMAN else asked.at + ANSWER_TIMEOUT - time.time()
        is_answered = (session.state.prompted_at or 0) > asked.at or any(
            letter.sender == asked.to and letter.sent_at >= int(asked.at) and letter.type != "ack"
            for letter in filter(None, (each.letter for each in had))
        )
        if left > 0 and not is_answered:
            return left
        self._daemon.service(Questions).forget(session.agent)
        return await availability.free_in(session)

    async def _nudge(self, session: Session, stint: Stint, task: StoredTask) -> None:
        """It is at rest with its task unfinished. After a report, the lease runs its course."""
        worker = session.agent
        now, lease = await board.fetch(self._daemon, worker.project, task.id)
        if not lease or lease.fencing_token != stint.token or await availability.free_in(session):
            return
        if stint.reminded_after is None:
            message_id, lands = stint.message_id(session.key), await self._lands(session)
            await self._send(worker, stint, messages.reminder(worker, message_id, now, lands=lands))
            self.update(stint, reminded_after=now.reports)
        elif stint.reminded_after == now.reports:
            await board_changes.take_back(
                self._daemon, worker.project, now.id, stint.token, "stalled"
            )
            body = "It was still unfinished after a reminder. Leave your files as they are."
            await mailbox.tell(worker, f"You no longer hold task '{now.id}'", body, about=stint.key)

    async def _end(self, project: Project, stint: Stint) -> None:
        worker = Agent(project, stint.agent)
        await withdrawal.withdraw(worker, stint.letters)
        session, found = (
            self._sessions.of(worker),
            await board.read(self._daemon, project, stint.task),
        )
        task = found.task if found else None
        if task and session and session.key == stint.session:
            is_recalled = task.cancelled or (task.stalled and task.worker == worker.name)
            if is_recalled and (session.state.busy or task.failed_landings):
                await self._send(
                    worker, stint, messages.recall(worker, stint.message_id("end"), task)
                )
            elif task.is_open and stint.reminded_after is not None:
                await board_changes.note_declined(
                    DaemonActor(self._daemon, worker), board.Named(id=task.id)
                )
        del self._table[stint.key]

    async def _lands(self, session: Session) -> bool:
        return outcome.lands(self._daemon, session.agent.project, await session.checkout())

    async def _send(self, worker: Agent, stint: Stint, letter: Message) -> None:
        self.update(stint, letters=[*self._table[stint.key].letters[-RECENT_MAIL:], letter.id])
        await mailbox.post(worker, letter, letter.id, force=True)


@observes
def keep_last_words(session: Session, event: Event) -> None:
    if event.text and (stint := session.daemon.service(Stints).of(session.agent)):
        words = session.state.last_words
        session.daemon.service(Handovers).update(
            session.agent.project, stint.task, last_words=words
        )


@attachment_sources
async def handover_notes(daemon: Daemon, agent: Agent, room: int) -> ContextAttachment | None:
    """They are not mail, since last words stay on this host."""
    handovers, project = daemon.service(Handovers), agent.project
    if not (stint := daemon.service(Stints).of(agent)):
        return None
    text, shown = f"[RHIZO] About task '{stint.task}':", list[str]()
    for note in handovers.get(project, stint.task).notes:
        if mail_frames.size(longer := f"{text}\n  {note}") < room - mail_frames.MARK_BYTES:
            text, shown = longer, [*shown, note]

    async def delivered() -> None:
        left = [note for note in handovers.get(project, stint.task).notes if note not in shown]
        handovers.update(project, stint.task, notes=left)

    return ContextAttachment(text, delivered) if shown else None
