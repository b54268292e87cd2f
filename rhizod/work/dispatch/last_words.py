"""Keeping the words with which a model ends a turn, as the result of a `no_commit` task.

`supervision` decides whether they complete it.
"""

import trio

from rhizod.bus.mail import withdrawal
from rhizod.bus.mail.questions import Questions
from rhizod.harness.activity import visibility
from rhizod.harness.activity.redaction import redact
from rhizod.harness.sessions.delivery.context_batches import waking_mail
from rhizod.harness.sessions.delivery.inbox import Inbox
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.session import Session, observes
from rhizod.harness.sessions.turns import on_turn_end
from rhizod.work.dispatch.assignments import TOPIC, Assignments
from rhizod.work.dispatch.supervision import Assignment, EndedTurn


class LatestText:
    """All of the model's latest text. The session's state keeps only the end of a long one."""

    def __init__(self, session: Session) -> None:
        self.text = ""


@observes
def keep_latest_text(session: Session, event: Event) -> None:
    if not event.subagent and (event.text or event.kind in ("turn_start", "before_tool")):
        session.service(LatestText).text = event.text if event.kind == "said" else ""


@on_turn_end
async def note_last_words(session: Session, event: Event) -> None:
    daemon, agent = session.daemon, session.agent
    assignments = daemon.service(Assignments)
    assignment = assignments.of(agent)
    if not (assignment and assignment.no_commit and assignment.is_told) or assignment.ended_turn:
        return
    words = event.text or session.service(LatestText).text
    fits = len(words.encode()) <= agent.project.settings.max_body_bytes
    if not (words.strip() and fits) or visibility.hides(daemon, agent):
        return  # a reminder asks for the result
    if assignment.letters and await withdrawal.is_unread(agent, assignment.letters[-1]):
        return  # this turn was about something else
    turn = EndedTurn(
        last_words=await trio.to_thread.run_sync(redact, words),
        is_in_doubt=await _is_in_doubt(session, assignment),
    )
    assignments.note_ended_turn(assignment, turn)
    agent.project.ring(TOPIC)


async def _is_in_doubt(session: Session, assignment: Assignment) -> bool:
    state = session.state
    if (
        state.person_began_turn
        or state.question
        or state.awaits_background
        or session.daemon.service(Questions).of(session.agent)
    ):
        return True
    if not assignment.questions_since:
        return False
    # A question is forgotten once its answer has come, which may be before that is read.
    return bool(waking_mail(session, await session.service(Inbox).glance()))
