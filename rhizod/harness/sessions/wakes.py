"""Watches each session's inbox, and wakes or interrupts the session when mail calls for it."""

import logging
import math
import time

import trio

from rhizoctl.common import desktop
from rhizod.base.rpc.errors import RhizoError, Unavailable
from rhizod.bus.mail import mailbox
from rhizod.core.store.project import Again
from rhizod.harness.sessions import turns
from rhizod.harness.sessions.delivery.context_batches import BatchSlot, ContextBatch, waking_mail
from rhizod.harness.sessions.delivery.inbox import Inbox, Item
from rhizod.harness.sessions.delivery.wake_limit import WakeLimit
from rhizod.harness.sessions.live import Sessions, runs_with_session
from rhizod.harness.sessions.session import Session
from rhizod.harness.sessions.state import FIRST_RETRY, Signal, Unwakeable
from rhizod.harness.sessions.view import View

log = logging.getLogger(__name__)

ATTEMPTS_BEFORE_BANNER = 3
CONFIRMED_WITHIN = 30
"""Seconds after which an unconfirmed batch that was given to an idle session counts as lost."""
LOOK_WHILE_BUSY = 1
"""Seconds between checks that a turn is still running, while mail waits for it."""


@runs_with_session
async def watch(session: Session) -> None:
    """Watch a session's inbox for as long as the session lives."""

    async def attempt() -> Again:
        try:
            again = await _check_inbox(session)
            await session.publish()
            until = session.state.limit and session.state.limit.until
            return Again(min(again.after, until - time.time())) if until else again
        except Unavailable:
            raise
        except RhizoError as error:
            session.state.inbox_failed(Unwakeable(error.message, error.hint))
        except Exception:  # one failure must not leave the session deaf for good
            log.exception("watching %s failed", session.key)
        return Again(FIRST_RETRY)

    if await session.harness.has_closed(View(session)):
        await session.daemon.service(Sessions).end(session)
    topics = [mailbox.topic_of(session.agent), session.topic]
    await session.agent.project.wait(topics, attempt)


@runs_with_session
async def follow_background(session: Session) -> None:
    """Notice the end of background work in a harness that has no event for it."""

    async def attempt() -> Again:
        harness, view = session.harness, View(session)
        while session.state.awaits_background and await harness.await_background_change(view):
            await catch_up(session)
        return Again()

    await session.agent.project.wait([session.topic], attempt)


async def catch_up(session: Session) -> bool:
    """Handle what the harness did not report, such as Esc in Claude Code.

    Returns whether a turn ended.
    """
    state = session.state
    was_busy, seen_at = state.busy, state.active_at
    if state.is_occupied or state.dialog or state.is_due_a_retry:
        event = await session.harness.unreported(View(session))
        if event and state.active_at == seen_at:
            await turns.handle(session, event)
    return was_busy and not state.busy


async def _check_inbox(session: Session) -> Again:
    """Wake, interrupt or notify as the waiting mail requires, and return when to look again."""
    if batch := session.service(BatchSlot).batch:
        left = batch.packed_at + CONFIRMED_WITHIN - trio.current_time()
        if session.state.busy or left > 0:
            return Again(math.inf if session.state.busy else left)
        batch.abandon()
    waiting = await session.service(Inbox).look()
    if session.state.is_due_a_retry or any(item.wakes for item in waiting):
        await catch_up(session)
    if not (wakers := waking_mail(session, waiting)):
        if session.state.dialog and session.harness.wakes and any(i.wakes for i in waiting):
            return Again(LOOK_WHILE_BUSY)  # the dialog may close with no event
        return Again(_held_for(session, waiting))
    if session.state.busy:
        await _interrupt_for(session, wakers)
        if not session.state.is_working and not session.harness.wakes:
            _notify_desktop(session, wakers)
        return Again(LOOK_WHILE_BUSY if session.harness.wakes else math.inf)
    if not session.harness.wakes:
        _notify_desktop(session, wakers)
        return Again()
    if not session.state.next_wake_in:
        if session.state.wake_attempts >= ATTEMPTS_BEFORE_BANNER:
            _notify_desktop(session, wakers)
        session.state.wake_began()
        try:
            await _wake(session)
        except Unwakeable as reason:
            session.state.wake_failed(reason)
    return Again(session.state.next_wake_in)


def _held_for(session: Session, waiting: list[Item]) -> float:
    """Seconds until some of this mail may wake the session."""
    limit = session.daemon.service(WakeLimit)
    holds = (
        max(limit.seconds_left(session.agent, sender), session.state.wakes_held_for(urgent=urgent))
        for sender, urgent in {(item.sender, item.urgent) for item in waiting if item.wakes}
    )
    return min(holds, default=math.inf)


async def _wake(session: Session) -> None:
    """Start a turn by ringing the bell or through the adapter, or raise `Unwakeable`."""
    harness = session.harness
    if bell := harness.bell(session.daemon.home, session.id):
        try:
            bell.write_text(f"{time.time()}\n")
        except OSError as error:
            raise Unwakeable(f"Its bell cannot be rung: {error.strerror}.") from None
        if session.state.wake_attempts > 1:
            raise Unwakeable(f"{harness.title} does not answer its bell.", harness.how_to_reinstall)
        return
    async with session.lock:
        waiting = [] if session.state.busy else await session.service(Inbox).look()
        if not (batch := await ContextBatch.pack(session, waiting, starts_turn=True)):
            return
    try:
        await harness.wake(View(session), batch)
        await batch.confirm()
    except Unwakeable:
        await batch.give_back()
        raise
    finally:
        batch.abandon()


async def _interrupt_for(session: Session, wakers: list[Item]) -> None:
    """Interrupt the running turn for urgent mail, at most once for each message."""
    if not any(item.urgent and not item.has_interrupted for item in wakers):
        return
    async with session.lock:  # a hook may have delivered it meanwhile
        urgent = [item for item in await session.service(Inbox).look() if item.urgent]
        if not urgent or not session.state.busy:
            return
        for item in urgent:
            item.has_interrupted = True
        await session.signal(Signal.STOP_ASKED)
    try:
        await session.harness.interrupt(View(session))
    except Unwakeable:
        await session.signal(Signal.STOP_FAILED)


def _notify_desktop(session: Session, wakers: list[Item]) -> None:
    """Show a desktop notification about waiting mail, at most once for each message."""
    news = [item for item in wakers if not item.has_notified]
    for item in news:
        item.has_notified = True
    if news and session.agent.project.settings.desktop_notifications:
        title = f"Rhizo: mail waits for {session.agent.name} in {session.harness.title}"
        text = f"@{news[0].sender}: {news[0].subject}"
        session.daemon.spawn(trio.to_thread.run_sync, desktop.notify, title, text)
