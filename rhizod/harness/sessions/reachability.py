"""Reports whether mail is reaching each session's model and, if it is not, why."""

import math

from pydantic import Field

from rhizoctl.common.text import duration
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.mail.mailbox import explain_waiting
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent, Condition
from rhizod.core.agents.who import Row, annotates_roster
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.harness.sessions import wakes
from rhizod.harness.sessions.delivery.inbox import Inbox
from rhizod.harness.sessions.delivery.wake_limit import WakeLimit
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.obstacles import AFTER_OVERFLOW
from rhizod.harness.sessions.session import Session


class SessionReachability(Model):
    session: str
    agent: str
    project: str
    harness: str
    pid: int | None
    condition: Condition
    busy: bool
    quiet_seconds: int = Field(description="Since its last event.")
    waiting: int = Field(description="Messages in its inbox.")
    hears: bool = Field(description="Mail sent now would reach its model with nobody's help.")
    reason: str
    fix: str | None


def _verdict(session: Session) -> tuple[bool, str, str | None]:
    """Return whether mail reaches the session, the reason, and what to do about it."""
    harness = session.harness
    if held := _why_held(session):
        return False, *held
    if session.state.problem:
        return False, str(session.state.problem), session.state.problem.fix
    if session.state.busy and session.state.is_working:
        return True, "It is in a turn, and gets mail at its next step.", None
    if session.state.busy:
        silence = duration(session.state.quiet_for)
        fix = "Look at its window: it may be asking you something."
        return False, f"It is in a turn, and has been silent for {silence}.", fix
    if not harness.wakes:
        reason = f"{harness.title} cannot be woken, so mail waits for its next turn."
        return False, reason, "Give it any prompt."
    if session.state.awaits_background:
        return True, "It has work in the background, and mail will start a turn.", None
    return True, "It is idle, and mail will start a turn.", None


def _why_held(session: Session) -> tuple[str, str] | None:
    """Return why wakes are held back and what to do about that, or None if they are not.

    Senders on other hosts read this too, so it reveals no more than the session's condition does.
    """
    state = session.state
    left = state.wakes_held_for(urgent=False)
    if state.dialog:
        return "It is waiting for its person at a dialog.", "See `rhizoctl now`, or its window."
    if state.paused:
        return "It is paused.", f"Run `rhizoctl resume {session.agent.name}`."
    if state.has_overflowed:
        return "Its context is full, so mail stays queued.", AFTER_OVERFLOW
    if state.limit and left:
        when = "once its model answers" if left == math.inf else f"in {duration(left)}"
        reason = f"It is limited by its model's provider. Mail stays queued, and is tried {when}."
        return reason, "Wait, or give it a prompt to try now."
    if left:
        reason = f"Its person interrupted it, so for {duration(left)} only urgent mail wakes it."
        return reason, "Wait, or give it any prompt."
    return None


@method("harness.sessions")
async def hearing(caller: Caller, params: Params) -> list[SessionReachability]:
    """Every live harness session on this host, and whether it is hearing its mail."""
    found, limit = [], caller.daemon.service(WakeLimit)
    for session in list(caller.daemon.service(Sessions).live.values()):
        await wakes.catch_up(session)
        agent, waiting = session.agent, await session.service(Inbox).look()
        hears, reason, fix = _verdict(session)
        held = {i.sender for i in waiting if i.wakes and limit.seconds_left(agent, i.sender)}
        if hears and held:
            reason = f"The wake limit has paused mail from {', '.join(sorted(held))}."
            hears, fix = False, "Wait, or run `rhizoctl resume`."
        found.append(
            SessionReachability(
                session=session.key,
                agent=agent.name,
                project=agent.project.name,
                harness=session.harness.name,
                pid=session.owner.pid if session.owner else None,
                condition=session.state.condition,
                busy=session.state.busy,
                quiet_seconds=int(session.state.quiet_for),
                waiting=session.service(Inbox).count,
                hears=hears,
                reason=reason,
                fix=fix,
            )
        )
    return found


@explain_waiting.provide
def explain(daemon: Daemon, recipient: Agent, sender: str) -> str | None:
    """Tell a sender why its mail is waiting unread, if the recipient's session is the reason."""
    if not (session := daemon.service(Sessions).of(recipient)):
        return None
    if left := daemon.service(WakeLimit).seconds_left(recipient, sender):
        return (
            f"The wake limit is reached, so for {duration(left)} this waits for {recipient.name}'s "
            "next turn. `rhizoctl resume` lifts that."
        )
    hears, reason, _ = _verdict(session)
    return None if hears else f"{recipient.name} is not hearing its mail. {reason}"


@annotates_roster
async def show_sessions(daemon: Daemon, project: Project, rows: list[Row]) -> None:
    sessions = {each.agent.key: each for each in daemon.service(Sessions).live.values()}
    for row in rows:
        if row.status == "ACTIVE" and (session := sessions.get(Agent(project, row.agent).key)):
            was_occupied = session.state.is_occupied
            await wakes.catch_up(session)
            if was_occupied and not session.state.is_occupied and row.state == "BUSY":
                row.state = "IDLE"
            until = session.state.until
            row.condition, row.until = session.state.condition, math.ceil(until) if until else None
            if session.state.problem:
                row.listener = "DETACHED"
