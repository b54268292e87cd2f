"""Charges each attempt with its sessions' working time and tokens, and reports them to the board.

A meter starts when a session gets a task. It stops when the session ends or gets another task, or
once both the lease and the turn have ended. It stays in local.db until the board has its figures.
"""

import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass

from rhizod.base.rpc.errors import RhizoError, is_transient
from rhizod.bus.leases.renewal import Renewer
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.harness.activity.usage import READ_EVERY, WRITTEN_WITHIN, Usage
from rhizod.harness.activity.usage_reader import UsageReader
from rhizod.harness.sessions import wakes
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.interface import HARNESSES
from rhizod.harness.sessions.live import Sessions, runs_with_session
from rhizod.harness.sessions.session import Session, observes, on_change
from rhizod.work.dispatch.assignments import Assignments, on_assigned, on_unassigned
from rhizod.work.dispatch.meter import Meter, MeterReading
from rhizod.work.dispatch.supervision import Assignment
from rhizod.work.landing.records import Landings
from rhizod.work.tasks import costs
from rhizod.work.tasks.records import SessionUsage

log = logging.getLogger(__name__)

TOPIC = "usage"
REPORT_EVERY = 60
"""Seconds between reports during a turn."""
COUNTED_WITHIN = 3
"""Seconds after a turn within which its last tokens have been written or reported."""


@dataclass
class _Progress:
    """How far this run of the daemon has got with a meter. Times are on the monotonic clock."""

    reader: UsageReader
    reported: SessionUsage | None = None
    read_at: float = 0
    report_at: float = 0
    is_final: bool = False
    """The meter has stopped, and was read long enough after that."""


class Meters:
    """This host's meters."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._table = daemon.database.table("usage_meters", Meter)
        self._sessions = daemon.service(Sessions)
        self._progress: dict[str, _Progress] = {}

    # Starting and stopping. A hook may be waiting, so this only notes the session's counters.

    def start(self, session: Session, assignment: Assignment, first: MeterReading) -> None:
        meter = Meter(
            project_key=assignment.project_key,
            task=assignment.task,
            attempt=assignment.attempt,
            token=assignment.token,
            agent=assignment.agent,
            harness=session.kind,
            session=session.key,
            session_began_at=session.started_at,
            transcript=session.transcript,
            first=first,
            last=first,
            is_in_turn=session.state.busy,
        )
        if meter.key not in self._table and assignment.attempt:
            self.stop(session, first)
            self._save(session.agent.project, meter)

    def stop(self, session: Session, last: MeterReading) -> None:
        if meter := self.running_in(session):
            stopped = meter.advanced_to(last).changed(is_stopped=True)
            self._save(session.agent.project, stopped.changed(transcript=session.transcript))

    def release(self, project: Project, token: int) -> None:
        for meter in self._within(project):
            if meter.token == token:
                self._save(project, meter.changed(is_released=True))

    def follow_turn(self, session: Session) -> None:
        meter, project = self.running_in(session), session.agent.project
        if not meter or meter.is_in_turn == session.state.busy:
            return
        if session.state.busy and (meter.is_released or not _is_held(session, meter.token)):
            self.stop(session, _reading_of(session))
        else:
            self._save(project, meter.changed(is_in_turn=session.state.busy))

    def _save(self, project: Project, meter: Meter) -> None:
        self._table[meter.key] = meter
        if progress := self._progress.get(meter.key):
            progress.read_at = progress.report_at = 0
        project.ring(TOPIC)

    # Reading and reporting.

    async def follow(self, project: Project) -> float:
        """Read and report a project's meters, and return the seconds until the next reading."""
        self._sessions.restore(project)  # the daemon may have only just started
        for meter in self._within(project):
            await self._read_if_due(meter.key)
        for meter in self._within(project):
            await self._report_if_due(project, meter.key)
        readings = (self._progress_of(each).read_at for each in self._within(project))
        return max(min(readings, default=math.inf) - time.monotonic(), 0)

    async def _read_if_due(self, key: str) -> None:
        progress = self._progress_of(self._table[key])
        if time.monotonic() < progress.read_at:
            return
        if session := self._session_of(self._table[key]):
            await wakes.catch_up(session)  # Esc, or the end of a dialog
        progress.read_at = time.monotonic() + self._advance(self._table[key])
        meter = self._table[key]
        progress.is_final = meter.is_stopped and abs(time.time() - meter.last.at) > COUNTED_WITHIN
        await progress.reader.read(meter.transcript)
        if progress.reader.tokens():
            self._table[key] = self._table[key].with_logged(progress.reader.tokens)
        if session:
            session.agent.project.ring(topic_of(session))

    def _advance(self, meter: Meter) -> float:
        """Bring a meter up to its session's counters, and return when to do that again."""
        if meter.is_stopped:
            return WRITTEN_WITHIN
        if not (session := self._session_of(meter)):
            last = meter.last.model_copy(update={"at": time.time()})
            self._table[meter.key] = meter.changed(last=last, is_stopped=True)
            return WRITTEN_WITHIN
        state = session.state
        is_at_rest = not state.busy and state.quiet_for > COUNTED_WITHIN
        advanced = meter.advanced_to(_reading_of(session), is_waiting=_awaits_landing(session))
        self._table[meter.key] = advanced.changed(
            transcript=session.transcript, is_stopped=is_at_rest and meter.is_released
        )
        if is_at_rest and not meter.is_released:
            # Not every harness says that a subagent is working in the background.
            return READ_EVERY if state.awaits_background else REPORT_EVERY
        return READ_EVERY if state.busy else WRITTEN_WITHIN

    async def _report_if_due(self, project: Project, key: str) -> None:
        meter = self._table[key]
        progress, usage = self._progress_of(meter), meter.usage
        is_first_count = (
            usage and usage.tokens and not (progress.reported and progress.reported.tokens)
        )
        is_due = is_first_count or time.monotonic() >= progress.report_at
        if usage and usage != progress.reported and is_due:
            await self._report(Agent(project, meter.agent), meter, usage)
            progress.reported = usage
            if meter.is_in_turn and not meter.is_stopped and meter is self._table[key]:
                progress.report_at = time.monotonic() + REPORT_EVERY
        if progress.is_final and usage == progress.reported:
            del self._table[key], self._progress[key]

    async def _report(self, agent: Agent, meter: Meter, usage: SessionUsage) -> None:
        try:
            await costs.report_usage(self._daemon, agent, meter.task, meter.attempt, usage)
        except RhizoError as error:
            if is_transient(error):
                raise
            log.info("the usage of task %s is not stored: %s", meter.task, error.code)

    def _progress_of(self, meter: Meter) -> _Progress:
        if meter.key not in self._progress:
            session = self._session_of(meter)
            reader = (
                session.service(Usage).reader if session else UsageReader(HARNESSES[meter.harness])
            )
            self._progress[meter.key] = _Progress(reader)
        return self._progress[meter.key]

    def _session_of(self, meter: Meter) -> Session | None:
        session = self._sessions.live.get(meter.session)
        return session if session and _is_of(meter, session) else None

    def _within(self, project: Project) -> list[Meter]:
        return [each for each in self._table.values() if each.project_key == project.key]

    def running_in(self, session: Session) -> Meter | None:
        running = (each for each in self._table.values() if not each.is_stopped)
        return next((each for each in running if _is_of(each, session)), None)


def topic_of(session: Session) -> str:
    """Return the topic that rings whenever a session's meter has been read."""
    return f"{TOPIC}/{session.key}"


def _awaits_landing(session: Session) -> bool:
    landings = session.daemon.service(Landings)
    return any(landings.waiters[each.id] for each in landings.by(session.agent))


def _is_of(meter: Meter, session: Session) -> bool:
    return (meter.session, meter.session_began_at) == (session.key, session.started_at)


def _is_held(session: Session, token: int) -> bool:
    """Whether a lease lasts. The renewer knows of its end before dispatch does."""
    return session.daemon.service(Renewer).get(session.agent.project, token) is not None


def _reading_of(session: Session) -> MeterReading:
    state = session.state
    return MeterReading(at=time.time(), seconds=state.seconds_worked, tokens=state.tokens_reported)


@on_assigned
def start_with_task(session: Session, assignment: Assignment) -> None:
    session.daemon.service(Meters).start(session, assignment, _reading_of(session))


@runs_with_session
async def start_with_session(session: Session) -> None:
    """Charge all of a session that begins with a task, as after `spawn --task` or `/clear`."""
    assignment = session.daemon.service(Assignments).of(session.agent)
    if assignment and _is_held(session, assignment.token):
        session.daemon.service(Meters).start(
            session, assignment, MeterReading(at=session.started_at)
        )


@on_unassigned
def release(daemon: Daemon, project: Project, assignment: Assignment) -> None:
    daemon.service(Meters).release(project, assignment.token)


@on_change
def follow_turn(session: Session) -> None:
    with suppress(RhizoError):  # a full disk must not fail a hook
        session.daemon.service(Meters).follow_turn(session)


@observes
def stop_with_session(session: Session, event: Event) -> None:
    if event.kind == "session_end" and not session.daemon.service(Sessions).is_live(session):
        session.daemon.service(Meters).stop(session, _reading_of(session))


@reconciler(TOPIC)
async def report_usage(daemon: Daemon, project: Project) -> Again:
    return Again(await daemon.service(Meters).follow(project))
