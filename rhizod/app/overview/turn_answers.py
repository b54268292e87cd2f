"""Mail the last text of a turn as the answer to an `ask` that got no reply in that turn.

The text always travels as mail, whether or not the asker still waits. So it is neither lost nor
delivered twice when the asker times out or hangs up, or the daemon restarts.
"""

import time

from rhizod.base.rpc.errors import Refused, is_transient
from rhizod.base.rpc.registry import Model
from rhizod.bus.mail import mailbox, send_methods, trace
from rhizod.bus.mail.message import Message, derive_id
from rhizod.core.agents import roster
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.live import runs_with_session
from rhizod.harness.sessions.session import Session, observes

NO_TEXT = "[The turn ended with no text that Rhizo could see.]"


class OpenQuestion(Model):
    """A question sent by `ask`, to which no answer is known to have been mailed."""

    project: str
    """The name of the asker's project."""
    asker: str
    subject: str
    asked_at: float
    expires_at: int
    is_sent: bool = False
    """The question is known to be in its recipient's inbox."""
    answer: str | None = None
    """The turn's last text, kept until the asker's inbox has accepted it."""


class OpenQuestions:
    """This host's open questions, by message id."""

    def __init__(self, daemon: Daemon) -> None:
        self.table = daemon.database.table("open_questions", OpenQuestion)

    def update(self, question_id: str, **changes: object) -> None:
        if question := self.table.get(question_id):
            self.table[question_id] = question.model_copy(update=changes)

    def close(self, question_id: str) -> None:
        self.table.pop(question_id, None)

    def unexpired(self) -> dict[str, OpenQuestion]:
        """Close the questions that have expired, and return the rest."""
        for question_id, question in self.table.items():
            if question.expires_at < time.time():
                self.close(question_id)
        return dict(self.table)


class TurnAnswers:
    """Matches the ends of one session's turns to the open questions that those turns had."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._questions = session.daemon.service(OpenQuestions)
        self._endings: list[str] = []
        """The last text of each turn that has ended since the last check."""
        self._for_others: set[str] = set()
        """Ids of the open questions that were sent to other agents."""
        self._topic = f"turn_answers/{session.key}"

    def note_turn_end(self) -> None:
        if self._questions.table:
            self._endings.append(self._session.state.last_words)
            self._session.agent.project.ring(self._topic)

    async def run(self) -> None:
        self._for_others.clear()  # the session's agent may have changed
        await self._session.agent.project.wait([self._topic], self.check)

    async def check(self) -> Again:
        """Mail the answer to each open question that this session has finished with."""
        session, questions, seen = self._session, self._questions.unexpired(), len(self._endings)
        self._for_others.intersection_update(questions)
        for question_id, question in questions.items():
            if question_id in self._for_others or (text := self._answer_to(question)) is None:
                continue
            _, copy = await trace.copy_of(session.daemon, session.agent, question_id)
            if len(self._endings) != seen:  # a later turn may be the one that had the question
                return Again(0)
            if not copy and question.is_sent:
                self._for_others.add(question_id)
            elif copy and copy.state == "settled":
                self._questions.update(question_id, answer=text)
                await self._mail(question_id, question, text)
        del self._endings[:seen]
        return Again()

    def _answer_to(self, question: OpenQuestion) -> str | None:
        """Return the answer, should this session have had the question. None if no turn ended."""
        if question.answer is not None:
            return question.answer
        if self._endings:
            return self._endings[-1]
        # The turn may have ended just before the daemon restarted.
        state = self._session.state
        return state.last_words if not state.busy and state.active_at > question.asked_at else None

    async def _mail(self, question_id: str, question: OpenQuestion, text: str) -> None:
        sender = self._session.agent
        asker = await _follow_renames(
            Agent(sender.project.sibling(question.project), question.asker)
        )
        try:
            if not await _has_reply(asker, question_id):
                answer = Message.write(
                    sender.project,
                    id=answer_id(question_id),
                    sender=sender.name,
                    to=asker.name,
                    type="reply",
                    reply_to=question_id,
                    subject=send_methods.reply_subject(question.subject),
                    body=text or NO_TEXT,
                )
                await send_methods.post_from(sender, asker, answer, answer.id, force=True)
        except Refused as refusal:  # as by a full inbox: the next check tries again
            if is_transient(refusal):
                raise
        else:
            self._questions.close(question_id)


def answer_id(question_id: str) -> str:
    """Return the id of the message that carries a turn's text. A repeated id is delivered once."""
    return derive_id("answer", question_id)


async def _follow_renames(agent: Agent) -> Agent:
    for _ in range(mailbox.MAX_FORWARDS):
        if not ((entry := await roster.entry_of(agent)) and entry.card.renamed_to):
            break
        agent = Agent(agent.project, entry.card.renamed_to)
    return agent


async def _has_reply(asker: Agent, question_id: str) -> bool:
    mail = mailbox.iterate_messages(asker, ["inbox", "unsettled", "history"])
    return question_id in {each.message.reply_to async for each in mail if each.message}


@observes
def follow_session(session: Session, event: Event) -> None:
    if event.kind == "turn_end" and not event.subagent:
        session.service(TurnAnswers).note_turn_end()
    elif event.kind == "session_end" and not event.subagent:
        # A session may end right after its turn, which cancels a check that is under way.
        session.daemon.run_with_retries(session.service(TurnAnswers).check)


@runs_with_session
async def mail_turn_answers(session: Session) -> None:
    await session.service(TurnAnswers).run()
