"""What each event means for a session, and what its model is told in answer."""

import time

import trio

from rhizod.harnesses import guard
from rhizod.harnesses.events import Answer, Event
from rhizod.harnesses.limit import WakeLimit
from rhizod.harnesses.parcels import Parcel
from rhizod.harnesses.session import Session, observes
from rhizod.harnesses.sessions import Sessions
from rhizod.mail import mailbox, reading

MAX_CONTINUATIONS = 5
"""In a row, with no tool call between. Harnesses drop more unread, or never stop at all."""
INTERRUPT_TAKES = 5
"""Seconds for which mail is kept from a turn that is being stopped, since it would go unread."""

_STOPPED = "This call was not run, because an urgent message came. Read it, then decide."


async def handle(session: Session, event: Event) -> Answer:
    sessions = session.daemon.part(Sessions)
    async with session.lock:
        if event.kind == "session_end" and not event.subagent:
            await sessions.end(session)
            return Answer()
        if event.kind != "bell":
            session.active_at = time.time()
        try:
            if event.subagent:
                return await _guard_subagent(session, event)
            session.cwd = event.cwd or session.cwd
            session.transcript = event.transcript or session.transcript
            session.details |= event.details
            return await _answer(session, event)
        finally:
            sessions.save(session)
            for observer in observes:
                observer(session, event)


async def _answer(session: Session, event: Event) -> Answer:
    match event.kind:
        case "session_start":
            session.briefed = False
            session.stir()
            parcel = await Parcel.pack(session, [], starts_turn=False) if event.carries else None
            bell = session.harness.bell(session)
            return _carrying(parcel).model_copy(update={"bell": bell and str(bell)})
        case "turn_start":
            await session.set_busy(True)
            return await _deliver(session, event, riders=True)
        case "before_tool":
            await session.set_busy(True)
            session.continuations = 0
            return await _before_tool(session, event)
        case "after_tool":
            # Not a sign of a turn: a tool that was interrupted may report after its turn is over.
            session.tools_running = max(session.tools_running - 1, 0) if event.tool else 0
            guard.note_changes(session, event)
            return await _deliver(session, event)
        case "turn_end":
            await _end_turn(session)
            await _settle(session)
            return await _continue(session, event)
        case "interrupted":
            await _end_turn(session)
        case "bell":
            session.stir()
            if not session.busy:
                session.continuations = 0
                return await _deliver(session, event, starts_turn=True)
    return Answer()


async def _guard_subagent(session: Session, event: Event) -> Answer:
    if event.kind == "after_tool":
        guard.note_changes(session, event)
    return await guard.check(session, event) if event.kind == "before_tool" else Answer()


async def _before_tool(session: Session, event: Event) -> Answer:
    if not _is_being_stopped(session):
        waiting = await session.inbox.glance(session.agent)
        rousing = session.daemon.part(WakeLimit).rousing(session.agent, waiting)
        if any(item.urgent for item in rousing) and (
            parcel := await Parcel.pack(session, waiting, starts_turn=False)
        ):
            return Answer(denial=f"{_STOPPED}\n{parcel.text}", parcel=parcel.id)
    verdict = await guard.check(session, event)
    session.tools_running += not verdict.denial
    return verdict


async def _end_turn(session: Session) -> None:
    if session.parcel and not session.parcel.starts_turn:
        session.parcel.abandon()
    await session.set_busy(False)


async def _settle(session: Session) -> None:
    if had := await mailbox.everything_on(session.agent, ["unsettled"]):
        await reading.confirm(session.agent, [each.id for each in had], settle=True)


async def _continue(session: Session, event: Event) -> Answer:
    answer = Answer()
    if session.continuations < MAX_CONTINUATIONS:
        answer = await _deliver(session, event, starts_turn=True)
    session.continuations = session.continuations + 1 if answer.parcel else 0
    return answer


async def _deliver(
    session: Session, event: Event, *, starts_turn: bool = False, riders: bool = False
) -> Answer:
    if not event.carries or _is_being_stopped(session):
        return Answer()
    see = session.inbox.glance if event.kind == "after_tool" else session.inbox.look
    waiting = await see(session.agent)
    return _carrying(await Parcel.pack(session, waiting, starts_turn=starts_turn, riders=riders))


def _is_being_stopped(session: Session) -> bool:
    return trio.current_time() - session.interrupted_at < INTERRUPT_TAKES


def _carrying(parcel: Parcel | None) -> Answer:
    return Answer(context=parcel.text, parcel=parcel.id) if parcel else Answer()
