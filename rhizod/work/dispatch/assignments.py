"""Following each task that a session on this host holds, from its grant until its lease ends."""

import math
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from rhizod.base.extension import ExtensionPoint, Port
from rhizod.base.names import HUMAN
from rhizod.bus.leases.lease import Lease
from rhizod.bus.leases.renewal import Renewer
from rhizod.bus.mail import mailbox, withdrawal
from rhizod.bus.mail.attachments import ContextAttachment, attachment_sources
from rhizod.bus.mail.message import Message
from rhizod.bus.mail.questions import Questions
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.wording import Wording
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.harness.sessions.delivery import mail_frames
from rhizod.harness.sessions.delivery.context_batches import BatchSlot
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session, observes
from rhizod.work.dispatch import availability, board_changes, correspondence, messages, supervision
from rhizod.work.dispatch.supervision import Action, Assignment, EndedTurn, HolderStatus
from rhizod.work.landing.records import Landings
from rhizod.work.landing.setbacks import setback_of
from rhizod.work.tasks import board, completion, preparation, spawned_workers
from rhizod.work.tasks.records import StoredTask
from rhizod.work.tasks.worker_notes import WorkerNotes

TOPIC = "dispatch"
MESSAGES_KEPT = 50
RECHECKED = ("complete", "forget_turn", "remind", "take_back")
"""The actions that follow a turn, in which the holder may have changed its task."""

on_assigned = ExtensionPoint[Callable[[Session, Assignment], None]]()
"""Called when a session is first seen to hold a task, as is a new session after a handoff."""
on_unassigned = ExtensionPoint[Callable[[Daemon, Project, Assignment], None]]()
"""Called once the lease of an assignment has ended. It may be called again after a crash."""

TaskSender = Callable[[], Awaitable[bool]]
"""Prepares a worktree and mails its task. Returns False if the task is no longer held."""
in_conversation_of = Port[Callable[[Session, StoredTask, TaskSender], Awaitable[bool]]]()
"""Calls the sender, so that the task arrives in the conversation where it belongs. Returns False,
and does nothing, if that must wait for the session's turn to end."""


class Assignments:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._table = daemon.database.table("stints", Assignment)
        self._sessions = daemon.service(Sessions)
        self._questions = daemon.service(Questions)
        self._preparing: set[str] = set()

    def of(self, agent: Agent) -> Assignment | None:
        return next((each for each in self.within(agent.project) if each.agent == agent.name), None)

    def within(self, project: Project) -> list[Assignment]:
        return [each for each in self._table.values() if each.project_key == project.key]

    async def note_told(self, worker: Agent, task: StoredTask, lease: Lease) -> None:
        """Record that a task is in the first prompt of a session that has yet to begin."""
        assignment = _new_assignment(worker, "", task, lease).model_copy(update={"is_told": True})
        await self._send_setback(worker, self._save(assignment), task)

    def note_ended_turn(self, assignment: Assignment, turn: EndedTurn) -> None:
        if assignment.key in self._table:
            self._update(assignment, ended_turn=turn)

    async def follow(
        self,
        project: Project,
        known: Sequence[Assignment],
        held: Sequence[tuple[StoredTask, Lease]],
    ) -> float:
        """Act on every held task, and return the seconds until one needs another look.

        `known` are the assignments from before `held` was read. Those not in `held` have ended.
        """
        tokens = {lease.fencing_token for _, lease in held}
        for assignment in known:
            if assignment.token not in tokens and assignment.key not in self._preparing:
                await self._end(project, assignment)
        due = math.inf
        for task, lease in held:
            if session := self._sessions.of(Agent(project, lease.holder)):
                assignment = self._assignment_of(session, task, lease)
                due = min(due, await self._supervise(session, assignment, task))
        waiting = {lease.fencing_token for task, lease in held if self._is_waiting(project, task)}
        # A holder is idle while its worktree is set up, which may take longer than the lease.
        waiting |= {each.token for each in self.within(project) if each.key in self._preparing}
        self._daemon.service(Renewer).pin(project, waiting)
        return due

    def _is_waiting(self, project: Project, task: StoredTask) -> bool:
        """Whether a holder waits for a landing or for the person, however long that takes."""
        holder = Agent(project, task.worker)
        landings = self._daemon.service(Landings).by(holder)
        is_landing = any(each.task in (None, task.id) for each in landings)
        return is_landing or any(each.to == HUMAN for each in self._questions.of(holder))

    def _assignment_of(self, session: Session, task: StoredTask, lease: Lease) -> Assignment:
        assignment = _new_assignment(session.agent, session.key, task, lease)
        if not (known := self._table.get(assignment.key)):
            earlier = [q for q in self._questions.of(session.agent) if q.at < lease.acquired_at]
            self._questions.end(session.agent, earlier)
        elif known.session == session.key:
            assignment = known.model_copy(
                update={"agent": lease.holder, "no_commit": task.no_commit}
            )
        else:  # a new session, as after a handoff, has had no reminder
            kept = ("is_told", "edits", "letters", "questions_since", "ended_turn")
            assignment = assignment.model_copy(update={each: getattr(known, each) for each in kept})
        if not known or known.session != session.key:
            for listener in on_assigned:
                listener(session, assignment)
        return self._save(assignment)

    async def _supervise(self, session: Session, assignment: Assignment, task: StoredTask) -> float:
        if assignment.key in self._preparing:
            return supervision.START_TIMEOUT
        if not assignment.is_told:  # apart from the rest, since git may be slow
            self._preparing.add(assignment.key)
            self._daemon.spawn(self._begin, session, assignment, task)
            return supervision.START_TIMEOUT
        if task.landings:
            await self._drop_overtaken_question(session)
        action = await self._next_action(session, assignment, task)
        if action in RECHECKED:
            found = await board.fetch(self._daemon, session.agent.project, task.id)
            if not found.lease or found.lease.fencing_token != assignment.token:
                return 0
            action = await self._next_action(session, assignment, task := found.task)
        if not isinstance(action, str):
            return action
        await self._carry_out(action, session, assignment, task)
        return 0

    async def _next_action(
        self, session: Session, assignment: Assignment, task: StoredTask
    ) -> Action | float:
        agent, state = session.agent, session.state
        # Availability comes first: a question that was asked before the turn ended is then seen.
        free_in = await availability.free_in(session)
        since = await correspondence.catch_up(
            self._daemon, agent, self._table[assignment.key], state.prompted_at or 0
        )
        self._update(assignment, questions_since=since)
        is_unread = assignment.start_by and await withdrawal.is_unread(
            agent, assignment.message_id("start")
        )
        holder = HolderStatus(
            free_in=free_in,
            has_read_task=not is_unread,
            is_being_delivered_to=bool(session.service(BatchSlot).batch),
            is_deaf=state.condition == "deaf",
            open_questions=self._questions.of(agent),
        )
        return supervision.next_action(self._table[assignment.key], task, holder, time.time())

    async def _begin(self, session: Session, assignment: Assignment, task: StoredTask) -> None:
        send = partial(self._prepare_and_send, session, assignment, task)
        try:
            has_begun = await in_conversation_of.call(session, task, send)
        finally:
            self._preparing.discard(assignment.key)
        if has_begun:  # otherwise the end of the turn rings
            session.agent.project.ring(TOPIC)

    async def _prepare_and_send(
        self, session: Session, assignment: Assignment, task: StoredTask
    ) -> bool:
        daemon, worker = self._daemon, session.agent
        await preparation.prepare(daemon, worker, task, await session.checkout())
        found = await board.fetch(daemon, worker.project, assignment.task, with_spec=True)
        if is_held := bool(found.lease and found.lease.fencing_token == assignment.token):
            message_id, lands = assignment.message_id("start"), await self._lands(session)
            say = Wording.of(daemon, worker)
            message = messages.assignment(worker, message_id, found, say, lands=lands)
            await self._send(worker, assignment, message)
            await self._send_setback(worker, assignment, found.task)
        self._note_done(assignment, "send_task", found.task)
        return is_held

    async def _send_setback(self, worker: Agent, assignment: Assignment, task: StoredTask) -> None:
        """Say why the task's last landing did not land, if its author may have gone on by then."""
        daemon, project = self._daemon, worker.project
        landing = daemon.service(Landings).get("".join(task.ended_landings[-1:]))
        if not (landing and (news := setback_of(daemon, landing, Wording.of(daemon, worker)))):
            return
        could_go_on = spawned_workers.can_switch_branches.call(
            daemon, Agent(project, landing.agent)
        )
        if could_go_on or (landing.url and landing.agent != worker.name):
            await self._send(worker, assignment, news.to(worker, assignment.message_id("setback")))

    async def _carry_out(
        self, action: Action, session: Session, assignment: Assignment, task: StoredTask
    ) -> None:
        daemon, worker, token = self._daemon, session.agent, assignment.token
        match action:
            case "confirm_start" if task.phase == "offered":
                await board_changes.confirm_start(daemon, worker.project, task.id, token)
            case "take_back_unread":
                await board_changes.take_back(daemon, worker.project, task.id, token, "unread")
            case "send_revision":
                found = await board.fetch(daemon, worker.project, task.id, with_spec=True)
                message_id = assignment.message_id(str((task := found.task).revision))
                message = messages.revision(worker, message_id, found, Wording.of(daemon, worker))
                await self._send(worker, assignment, message)
            case "complete" if turn := self._table[assignment.key].ended_turn:
                await board_changes.complete(daemon, worker.project, task, token, turn.last_words)
            case "remind":
                message_id = assignment.message_id(f"{session.key} {task.revision}")
                lands, say = await self._lands(session), Wording.of(daemon, worker)
                message = messages.reminder(worker, message_id, task, say, lands=lands)
                await self._send(worker, assignment, message)
            case "take_back":
                await board_changes.take_back(daemon, worker.project, task.id, token, "unfinished")
                subject = f"You no longer hold task '{task.id}'"
                body = "It was still unfinished after a reminder. Leave your files as they are."
                await mailbox.tell(worker, subject, body, about=assignment.key)
        self._note_done(assignment, action, task)

    async def _end(self, project: Project, assignment: Assignment) -> None:
        daemon, worker = self._daemon, Agent(project, assignment.agent)
        for listener in on_unassigned:
            listener(daemon, project, assignment)
        await withdrawal.withdraw(worker, self._table[assignment.key].letters)
        session, found = (
            self._sessions.of(worker),
            await board.read(daemon, project, assignment.task),
        )
        if found:
            await correspondence.catch_up(daemon, worker, self._table[assignment.key])
        if found and session and session.key == assignment.session:
            await self._drop_overtaken_question(session)
            task, message_id = found.task, assignment.message_id("end")
            if recall := messages.recall(worker, message_id, task, is_busy=session.state.busy):
                await self._send(worker, assignment, recall)
            elif (
                supervision.has_declined(assignment, task)
                and session.owner
                and session.owner.is_alive
            ):
                await board_changes.note_declined(daemon, worker, task.id)
        del self._table[assignment.key]

    async def _drop_overtaken_question(self, session: Session) -> None:
        """Withdraw a question that the session has worked past: its task is submitted or over."""
        if session.state.drop_earlier_question():
            self._sessions.save(session)
            await session.publish()

    async def _lands(self, session: Session) -> bool:
        return completion.lands(self._daemon, session.agent.project, await session.checkout())

    async def _send(self, worker: Agent, assignment: Assignment, message: Message) -> None:
        sent = self._table[assignment.key].letters[-MESSAGES_KEPT:]
        self._update(assignment, letters=[*sent, message.id])
        await mailbox.post(worker, message, message.id, force=True)

    def _note_done(self, assignment: Assignment, action: Action, task: StoredTask) -> None:
        self._save(supervision.after(self._table[assignment.key], action, task, time.time()))

    def _update(self, assignment: Assignment, **changes: object) -> None:
        self._save(self._table[assignment.key].model_copy(update=changes))

    def _save(self, assignment: Assignment) -> Assignment:
        if assignment != self._table.get(assignment.key):
            self._table[assignment.key] = assignment
        return assignment


def _new_assignment(worker: Agent, session: str, task: StoredTask, lease: Lease) -> Assignment:
    return Assignment(
        project_key=worker.project.key,
        task=task.id,
        token=lease.fencing_token,
        attempt=task.last_attempt_number,
        agent=lease.holder,
        session=session,
        is_told=task.phase != "offered",
        edits=task.revision,
        no_commit=task.no_commit,
        reports_before=task.reports,
    )


@observes
def keep_last_words(session: Session, event: Event) -> None:
    if event.text and (assignment := session.daemon.service(Assignments).of(session.agent)):
        notes, words = session.daemon.service(WorkerNotes), session.state.last_words
        notes.update(session.agent.project, assignment.task, last_words=words)


@attachment_sources
async def attach_notes(daemon: Daemon, agent: Agent, room: int) -> ContextAttachment | None:
    """Give a holder its notes with its next turn. As mail, last words would leave this host."""
    notes, project = daemon.service(WorkerNotes), agent.project
    if not (assignment := daemon.service(Assignments).of(agent)):
        return None
    text, shown = f"[RHIZO] About task '{assignment.task}':", list[str]()
    for note in notes.get(project, assignment.task).notes:
        if mail_frames.size(longer := f"{text}\n  {note}") < room - mail_frames.MARK_BYTES:
            text, shown = longer, [*shown, note]

    async def delivered() -> None:
        left = [note for note in notes.get(project, assignment.task).notes if note not in shown]
        notes.update(project, assignment.task, notes=left)

    return ContextAttachment(text, delivered) if shown else None
