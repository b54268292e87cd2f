"""Handles a session's events: updates its state, and decides what its model is told in answer."""

import logging
from collections.abc import Awaitable, Callable

from rhizoctl.common.text import escape_for_prompt
from rhizod.base.extension import ExtensionPoint
from rhizod.base.rpc.errors import RhizoError
from rhizod.bus.leases.lease import held_by
from rhizod.bus.mail import departures, mailbox, reader
from rhizod.bus.primitives.lock_paths import Pattern
from rhizod.harness.sessions import guard, lock_violations
from rhizod.harness.sessions.delivery.context_batches import BatchSlot, ContextBatch, waking_mail
from rhizod.harness.sessions.delivery.inbox import Inbox
from rhizod.harness.sessions.events import Answer, Event
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.obstacles import ends_on_question
from rhizod.harness.sessions.session import Session
from rhizod.harness.sessions.state import Signal

log = logging.getLogger(__name__)

on_turn_end = ExtensionPoint[Callable[[Session, Event], Awaitable[None]]]()
"""Called when the model has ended a turn, before any waiting mail continues it. Be quick."""

_STOPPED = "This call was not run, because an urgent message came. Read it, then decide."


async def handle(session: Session, event: Event) -> Answer:
    """Apply one event to a session, and return the answer for its harness."""
    sessions = session.daemon.service(Sessions)
    async with session.lock:
        if event.kind == "session_end" and not event.subagent:
            await sessions.end(session)
            return Answer()
        if event.kind != "bell":
            session.state.mark_active()
        try:
            _close_dialogs(session, event)
            edited = await guard.edited_by(session, event)
            await lock_violations.review(session, event, edited)
            if event.kind == "after_tool":
                guard.record_edits(session, edited)
            if event.subagent and session.state.stop_reason:
                answer = _stop(session, event)
            elif event.subagent:
                is_check = event.kind == "before_tool"
                answer = await _guard(session, event, edited) if is_check else Answer()
            else:
                session.learn_from(event)
                _note_model(session, event)
                answer = await _answer(session, event, edited)
                _add_notice(session, event, answer)
            if event.dialog:
                session.state.dialog_opened(event.dialog)
            if event.kind != "bell":
                session.state.time_work()
            await session.publish()
            return _with_bell(session, event, answer)
        finally:
            try:
                sessions.save(session)
            except RhizoError as error:  # a full disk must not turn a denial into an error
                log.warning("%s is not saved until its next event: %s", session.key, error.code)
            session.show_observers(event)


def _stop(session: Session, event: Event) -> Answer:
    """Answer a hook of a turn that must stop. Claude Code would still run a call not denied."""
    reason = f"[RHIZO] {escape_for_prompt(session.state.stop_reason)}"
    if event.kind == "before_tool":
        return Answer(stop=reason, denial=f"{reason} This call was not run. End your turn.")
    return Answer(stop=reason if event.kind == "after_tool" else "")


def _with_bell(session: Session, event: Event, answer: Answer) -> Answer:
    """Name the bell file in the answer to each event that resets the harness's watched files."""
    if event.kind in ("session_start", "moved", "bell"):
        bell = session.harness.bell(session.daemon.home, session.id)
        answer.bell = str(bell) if bell else None
    return answer


def _add_notice(session: Session, event: Event, answer: Answer) -> None:
    """Add the line that tells the person about delivered mail.

    A wake cannot show the person anything, so a wake's line goes with the turn's first hook.
    """
    slot = session.service(BatchSlot)
    if event.carries and event.kind in ("turn_start", "before_tool", "after_tool", "turn_end"):
        lines, slot.wake_notice = [slot.wake_notice], ""
        if answer.parcel and slot.batch:
            lines.append(slot.batch.notice)
            slot.batch.notice = ""
        answer.notice = "\n".join(filter(None, lines))


def _close_dialogs(session: Session, event: Event) -> None:
    if event.closes is not None or event.kind == "dialog_closed":
        session.state.dialog_closed(event.closes)


def _note_model(session: Session, event: Event) -> None:
    if event.text:
        session.state.said(event.text)
    if event.background is not None:
        was_interrupted = event.kind == "interrupted" and not event.failure
        session.state.background_is(event.background, was_interrupted=was_interrupted)
    if event.tokens is not None:
        session.state.total_reported(event.tokens, starts_turn=event.kind == "turn_start")
    if event.kind in ("before_tool", "turn_end") or (event.kind == "said" and event.text):
        session.state.model_answered()


async def _answer(session: Session, event: Event, edited: list[Pattern]) -> Answer:
    match event.kind:
        case "session_start":
            if not event.keeps_context:
                session.state.context_lost()
            session.retry_wake()
            batch = (
                await ContextBatch.pack(session, [], starts_turn=False) if event.carries else None
            )
            return _answer_with(batch)
        case "turn_start":
            await session.signal(Signal.TURN_BEGAN)
            if event.by_person:
                session.state.person_prompted()
            return await _deliver(session, event, always_attach=True)
        case "before_tool":
            await session.signal(Signal.TURN_BEGAN)
            session.state.reset_continuations()
            session.state.was_guarded()
            if session.state.stop_reason:
                return _stop(session, event)
            return await _before_tool(session, event, edited)
        case "after_tool":
            # Not a sign of a turn: a tool that was interrupted may report after its turn is over.
            if event.tool:
                session.state.tool_ended(event.tool)
            else:
                session.state.all_tools_ended()
            if session.state.stop_reason:
                return _stop(session, event)
            return await _deliver(session, event)
        case "turn_end":
            was_busy = session.state.busy
            asks = was_busy and await _asks_person(session)
            _end_turn(session)
            if asks:
                session.state.asked_person()
            await _settle(session)
            for listener in on_turn_end if was_busy else ():
                await listener(session, event)
            return await _continue(session, event)
        case "interrupted":
            session.state.work_stopped(event.ago)
            if event.by_person:
                session.state.person_interrupted(event.ago)
            _end_turn(session)
            if event.failure:
                session.state.model_failed(event.failure)
                await departures.return_unsettled_mail(session.daemon, session.agent, "limited")
        case "retrying" if event.failure and session.state.busy:
            session.state.model_retries(event.failure)
        case "bell":
            session.retry_wake()
            if not session.state.busy:
                session.state.reset_continuations()
                return await _deliver(session, event, starts_turn=True)
    return Answer()


async def _guard(session: Session, event: Event, edited: list[Pattern]) -> Answer:
    verdict = await guard.check(session, event, edited)
    await lock_violations.expect(session, event, edited, verdict)
    return verdict


async def _before_tool(session: Session, event: Event, edited: list[Pattern]) -> Answer:
    """Refuse a tool call to deliver urgent mail, or else let the file guard decide."""
    if not session.state.is_being_stopped:
        waiting = await session.service(Inbox).glance()
        if any(item.urgent for item in waking_mail(session, waiting)) and (
            batch := await ContextBatch.pack(session, waiting, starts_turn=False)
        ):
            return Answer(denial=f"{_STOPPED}\n{batch.text}", parcel=batch.id)
    verdict = await _guard(session, event, edited)
    if not verdict.denial:
        session.state.tool_began(event.tool)
    return verdict


async def _asks_person(session: Session) -> bool:
    """Whether the turn ends with a question for the person.

    If another agent began the turn, the question is taken to be for that agent, unless this session
    holds a task.
    """
    return ends_on_question(session.state.last_words) and (
        session.state.person_began_turn
        or any(lease.kind == "task" for lease in await held_by(session.agent))
    )


def _end_turn(session: Session) -> None:
    if (batch := session.service(BatchSlot).batch) and not batch.starts_turn:
        batch.abandon()
    session.state.receive(Signal.TURN_ENDED)


async def _settle(session: Session) -> None:
    """Mark the delivered mail as dealt with, now that the turn has ended."""
    if unsettled := await mailbox.list_messages(session.agent, ["unsettled"]):
        await reader.confirm(session.agent, [each.id for each in unsettled], settle=True)


async def _continue(session: Session, event: Event) -> Answer:
    """Continue a turn that is ending, if waiting mail is worth a turn."""
    answer = Answer()
    if session.state.may_continue:
        answer = await _deliver(session, event, starts_turn=True)
    if answer.parcel:
        session.state.continued()
    else:
        session.state.reset_continuations()
    return answer


async def _deliver(
    session: Session, event: Event, *, starts_turn: bool = False, always_attach: bool = False
) -> Answer:
    if not event.carries or session.state.is_being_stopped:
        return Answer()
    inbox = session.service(Inbox)
    waiting = await (inbox.glance() if event.kind == "after_tool" else inbox.look())
    return _answer_with(
        await ContextBatch.pack(
            session, waiting, starts_turn=starts_turn, always_attach=always_attach
        )
    )


def _answer_with(batch: ContextBatch | None) -> Answer:
    return Answer(context=batch.text, parcel=batch.id) if batch else Answer()
