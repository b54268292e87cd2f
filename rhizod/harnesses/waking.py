"""Watching each session's inbox, and getting its attention when mail is worth it."""

import logging
import math
import time

import trio

from rhizoctl import desktop
from rhizod.daemon.runtime import persistently
from rhizod.harnesses import turns
from rhizod.harnesses.events import Event
from rhizod.harnesses.inbox import Item
from rhizod.harnesses.interface import Unwakeable
from rhizod.harnesses.limit import WakeLimit
from rhizod.harnesses.parcels import Parcel
from rhizod.harnesses.session import Session
from rhizod.harnesses.sessions import Sessions, accompanies
from rhizod.mail import mailbox
from rhizod.rpc.errors import RhizoError, Unavailable
from rhizod.store.project import Again

log = logging.getLogger(__name__)

FIRST_RETRY = 2
"""Seconds. Claude Code hears a bell only once the file has been still for half a second."""
LAST_RETRY = 60
ATTEMPTS_BEFORE_BANNER = 3
CONFIRMED_WITHIN = 30
"""Seconds after which a parcel that was given to an idle session counts as lost."""
LOOK_WHILE_BUSY = 1
"""Seconds between checks that a turn is still running, while mail waits for it."""


@accompanies
async def watch(session: Session) -> None:
    async def attempt() -> Again:
        try:
            return await _attend(session)
        except Unavailable:
            raise
        except RhizoError as error:
            session.problem = Unwakeable(error.message, error.hint)
        except Exception:  # one bad moment must not leave the session deaf for good
            log.exception("watching %s failed", session.key)
        return Again(FIRST_RETRY)

    if await session.harness.has_closed(session):
        await session.daemon.part(Sessions).end(session)
    topics = [mailbox.topic_of(session.agent), session.topic]
    await persistently(session.agent.project.wait, topics, attempt)


async def catch_up(session: Session) -> bool:
    """Notice a turn that ended with no event, as when the user presses Esc in Claude Code."""
    seen_at = session.active_at
    if session.busy and await session.harness.has_stopped(session) and session.active_at == seen_at:
        await turns.handle(session, Event(kind="interrupted", session=session.id))
        return True
    return False


async def _attend(session: Session) -> Again:
    if parcel := session.parcel:
        left = parcel.packed_at + CONFIRMED_WITHIN - trio.current_time()
        if session.busy or left > 0:
            return Again(math.inf if session.busy else left)
        parcel.abandon()
    limit, agent = session.daemon.part(WakeLimit), session.agent
    waiting = await session.inbox.look(agent)
    if not (rousing := limit.rousing(agent, waiting)):
        paused = {item.sender for item in waiting if item.wakes}
        return Again(min((limit.seconds_left(agent, each) for each in paused), default=math.inf))
    await catch_up(session)
    if session.busy:
        await _interrupt_for(session, rousing)
        if not session.is_working and not session.harness.wakes:
            _tell_user(session, rousing)
        return Again(LOOK_WHILE_BUSY if session.harness.wakes else math.inf)
    if not session.harness.wakes:
        _tell_user(session, rousing)
        return Again()
    if trio.current_time() >= session.next_wake_at:
        if session.wake_attempts >= ATTEMPTS_BEFORE_BANNER:
            _tell_user(session, rousing)
        delay = min(FIRST_RETRY * 2 ** min(session.wake_attempts, 10), LAST_RETRY)
        session.next_wake_at = trio.current_time() + delay
        session.wake_attempts += 1
        try:
            await _wake(session)
        except Unwakeable as reason:
            session.problem = None if session.busy else reason
    return Again(max(session.next_wake_at - trio.current_time(), 0))


async def _wake(session: Session) -> None:
    harness = session.harness
    if bell := harness.bell(session):
        try:
            bell.write_text(f"{time.time()}\n")
        except OSError as error:
            raise Unwakeable(f"Its bell cannot be rung: {error.strerror}.") from None
        if session.wake_attempts > 1:
            raise Unwakeable(f"{harness.title} does not answer its bell.", harness.how_to_reinstall)
        return
    async with session.lock:
        waiting = [] if session.busy else await session.inbox.look(session.agent)
        if not (parcel := await Parcel.pack(session, waiting, starts_turn=True)):
            return
    try:
        await harness.wake(session, parcel)
        await parcel.confirm()
    except Unwakeable:
        await parcel.give_back()
        raise
    finally:
        parcel.abandon()


async def _interrupt_for(session: Session, rousing: list[Item]) -> None:
    if not any(item.urgent and not item.has_interrupted for item in rousing):
        return
    async with session.lock:  # a hook may have delivered it meanwhile
        urgent = [item for item in await session.inbox.look(session.agent) if item.urgent]
        if not urgent or not session.busy:
            return
        for item in urgent:
            item.has_interrupted = True
        session.interrupted_at = trio.current_time()
    try:
        await session.harness.interrupt(session)
    except Unwakeable:
        session.interrupted_at = -math.inf


def _tell_user(session: Session, rousing: list[Item]) -> None:
    news = [item for item in rousing if not item.has_notified]
    for item in news:
        item.has_notified = True
    if news and session.agent.project.settings.desktop_notifications:
        title = f"Rhizo: mail waits for {session.agent.name} in {session.harness.title}"
        text = f"@{news[0].sender}: {news[0].subject}"
        session.daemon.spawn(trio.to_thread.run_sync, desktop.notify, title, text)
