"""Keeps background work that never ends, such as a forgotten server, from holding a session.

While a session works on a task, its background work counts for as long as it runs. The model is
asked about it once, since only the model knows whether it will end.
"""

from rhizoctl.common.text import duration
from rhizod.bus.mail import mailbox
from rhizod.bus.mail.message import ASSIGNMENT, SYSTEM, Message
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.harness.sessions.live import Sessions, runs_with_session
from rhizod.harness.sessions.session import Session
from rhizod.work.dispatch import messages
from rhizod.work.dispatch.assignments import Assignments, on_unassigned
from rhizod.work.dispatch.supervision import Assignment
from rhizod.work.landing import records
from rhizod.work.landing.records import Landings

ASKED_AFTER = 4 / 3
"""In multiples of `stalled_after`, so that the person hears first."""


class BackgroundWork:
    """Decides when one session's background work stops counting."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._asked_about = ""
        self.ended: str | None = None
        """The key of an assignment that has ended, until what it left running is dismissed."""

    async def review(self) -> Again:
        session, state = self._session, self._session.state
        if not state.awaits_background:
            self.ended = self.ended if state.busy else None
            return Again()
        assignment = session.daemon.service(Assignments).of(session.agent)
        longest = session.agent.project.settings.stalled_after
        landings = session.daemon.service(Landings).by(session.agent)
        is_submitted = any(e.task in (None, assignment and assignment.task) for e in landings)
        if assignment and assignment.key != self.ended and not is_submitted:
            self.ended = None
            if (left := longest * ASKED_AFTER - state.silent_for) > 0:
                return Again(left)
            await self._ask(assignment)
        elif (left := longest - state.silent_for) > 0 and not (is_submitted or self.ended):
            return Again(left)
        else:
            self.ended = None
            state.dismiss_background()
            session.daemon.service(Sessions).save(session)
            await session.publish()
        return Again()

    async def _ask(self, assignment: Assignment) -> None:
        agent, state = self._session.agent, self._session.state
        message_id = assignment.message_id(f"background {' '.join(state.background)}")
        if message_id == self._asked_about:
            return
        body = (
            f"You have waited {duration(state.silent_for)} for background work, and still hold "
            f"task '{assignment.task}'. If that work will end by itself, end your turn and go on "
            "waiting. If it will not, as with a server, stop it or leave it, and finish the task."
        )
        fields = {"id": message_id, "sender": SYSTEM, "to": agent.name, "type": ASSIGNMENT}
        subject = "Your background work is still running"
        tags = [agent.project.name, messages.TASK_TAG + assignment.task]
        message = Message.write(agent.project, subject=subject, body=body, tags=tags, **fields)
        await mailbox.post(agent, message, message_id, force=True)
        self._asked_about = message_id


@runs_with_session
async def review_background_work(session: Session) -> None:
    topics = [session.topic, records.TOPIC]
    await session.agent.project.wait(topics, session.service(BackgroundWork).review)


@on_unassigned
def note_end_of_task(daemon: Daemon, project: Project, assignment: Assignment) -> None:
    if session := daemon.service(Sessions).of(Agent(project, assignment.agent)):
        session.service(BackgroundWork).ended = assignment.key
        session.recheck()
