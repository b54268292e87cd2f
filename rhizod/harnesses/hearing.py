"""Whether each session is hearing its mail and, if it is not, why."""

import time

from pydantic import Field

from rhizoctl.text import duration
from rhizod.agents.caller import Caller
from rhizod.agents.listing import Row, annotates_roster
from rhizod.agents.roster import Agent
from rhizod.daemon.runtime import Daemon
from rhizod.harnesses import waking
from rhizod.harnesses.limit import WakeLimit
from rhizod.harnesses.session import Session
from rhizod.harnesses.sessions import Sessions
from rhizod.mail.mailbox import explains_waiting
from rhizod.rpc.registry import Model, Params, method
from rhizod.store.project import Project


class Hearing(Model):
    session: str
    agent: str
    project: str
    harness: str
    pid: int | None
    busy: bool
    quiet_seconds: int = Field(description="Since its last event.")
    waiting: int = Field(description="Messages in its inbox.")
    hears: bool = Field(description="Mail sent now would reach its model with nobody's help.")
    reason: str
    fix: str | None


def _verdict(session: Session) -> tuple[bool, str, str | None]:
    harness = session.harness
    if session.problem:
        return False, str(session.problem), session.problem.fix
    if session.is_working:
        return True, "It is in a turn, and gets mail at its next step.", None
    if session.busy:
        silence = duration(time.time() - session.active_at)
        fix = "Look at its window: it may be asking you something."
        return False, f"It is in a turn, and has been silent for {silence}.", fix
    if not harness.wakes:
        reason = f"{harness.title} cannot be woken, so mail waits for its next turn."
        return False, reason, "Give it any prompt."
    return True, "It is idle, and mail will start a turn.", None


@method("harness.sessions")
async def hearing(caller: Caller, params: Params) -> list[Hearing]:
    """Every live harness session on this host, and whether it is hearing its mail."""
    found, limit = [], caller.daemon.part(WakeLimit)
    for session in list(caller.daemon.part(Sessions).live.values()):
        await waking.catch_up(session)
        agent, waiting = session.agent, await session.inbox.look(session.agent)
        hears, reason, fix = _verdict(session)
        held = {i.sender for i in waiting if i.wakes and limit.seconds_left(agent, i.sender)}
        if hears and held:
            reason = f"The wake limit has paused mail from {', '.join(sorted(held))}."
            hears, fix = False, "Wait, or run `rhizoctl resume`."
        found.append(
            Hearing(
                session=session.key,
                agent=agent.name,
                project=agent.project.name,
                harness=session.harness.name,
                pid=session.owner.pid if session.owner else None,
                busy=session.busy,
                quiet_seconds=int(time.time() - session.active_at),
                waiting=len(waiting),
                hears=hears,
                reason=reason,
                fix=fix,
            )
        )
    return found


@explains_waiting
def explain(daemon: Daemon, recipient: Agent, sender: str) -> str | None:
    if not (session := daemon.part(Sessions).of(recipient)):
        return None
    if left := daemon.part(WakeLimit).seconds_left(recipient, sender):
        return (
            f"The wake limit is reached, so for {duration(left)} this waits for {recipient.name}'s "
            "next turn. `rhizoctl resume` lifts that."
        )
    hears, reason, _ = _verdict(session)
    return None if hears else f"{recipient.name} is not hearing its mail. {reason}"


@annotates_roster
async def show_sessions(daemon: Daemon, project: Project, rows: list[Row]) -> None:
    sessions = {each.agent.key: each for each in daemon.part(Sessions).live.values()}
    for row in rows:
        if row.status == "ACTIVE" and (session := sessions.get(Agent(project, row.agent).key)):
            if await waking.catch_up(session) and row.state == "BUSY":
                row.state = "IDLE"
            if session.problem:
                row.listener = "DETACHED"
