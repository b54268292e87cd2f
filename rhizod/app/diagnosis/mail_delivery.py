"""Checks of whether mail reaches an agent, and why not."""

from contextlib import suppress

import psutil

from rhizoctl.common.findings import Check, Finding
from rhizoctl.common.text import duration
from rhizod.base.rpc.registry import Params
from rhizod.core.agents import roster, who
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.who import Row
from rhizod.core.store.scripts import Script
from rhizod.harness.sessions.interface import Harness
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.reachability import SessionReachability, hearing
from rhizod.harness.sessions.session import Session

_LISTENER = Script("diagnosis/listener")


async def of_sessions(caller: Caller) -> dict[str, Finding]:
    """Return a finding for each live harness session on this host, by session key."""
    rows, live = await hearing(caller, Params()), caller.daemon.service(Sessions).live
    return {row.session: _of_session(live[row.session], row) for row in rows if row.session in live}


def _of_session(session: Session, row: SessionReachability) -> Finding:
    check, harness = Check(row.agent), session.harness
    if stopped := _if_stopped(check, harness.title, row.pid):
        return stopped
    if row.hears:
        return check.ok(f"{harness.title} hears its mail. {row.reason}")
    there = ("--project", row.project)  # the caller may be in another project
    said, inbox = (row.reason, row.fix or ""), ("rhizoctl", "inbox", row.agent, *there)
    if session.state.has_overflowed and row.condition == "limited":
        return check.failure("context_full", *said, *inbox)
    if session.state.wakes_held_for(urgent=False):
        code = f"agent_{row.condition}" if row.condition != "idle" else "agent_interrupted"
        resume = ("rhizoctl", "resume", row.agent, *there)
        return check.warning(code, *said, *(resume if row.condition == "paused" else inbox))
    if session.state.problem and type(harness).hooks is Harness.hooks:  # a harness with no hooks
        return check.failure("wake_failed", *said, *inbox)
    if session.state.problem:
        command = ("rhizoctl", "hook", "install", f"--{harness.name}")
        fix = f"Install its hooks again, and restart {harness.title}."
        return check.failure("wake_failed", row.reason, fix, *command)
    # Being unable to hear is no failure until there is something to hear.
    found = check.failure if row.waiting else check.warning
    if session.state.busy and not session.state.is_working:
        return found("turn_stalled", *said, *inbox)
    if not session.state.busy and not harness.wakes:
        return found("not_wakeable", *said, *inbox)
    return found("wakes_paused", row.reason, "Wait, or lift it.", "rhizoctl", "resume", *there)


def _if_stopped(check: Check, what: str, pid: int | None) -> Finding | None:
    """Return a failure if the process is suspended."""
    with suppress(psutil.Error):
        if pid and psutil.Process(pid).status() == psutil.STATUS_STOPPED:
            message = f"{what} (pid {pid}) is suspended, as by Ctrl-Z."
            fix = "Enter `fg` in its terminal, or have it go on."
            return check.failure("agent_suspended", message, fix, "kill", "-CONT", pid)
    return None


async def of_agent(caller: Caller, agent: Agent) -> list[Finding]:
    """Return one finding on whether mail reaches an agent, and one on its inbox."""
    entries = await roster.entries(agent.project, agent.name)
    (row,) = await who.rows_of(caller.daemon, agent.project, entries)
    session = caller.daemon.service(Sessions).of(agent)
    verdict = session and (await of_sessions(caller)).get(session.key)
    if not verdict:
        pid = await agent.project.run(_LISTENER, agent=agent.name)
        stopped = _if_stopped(Check(agent.name), "Its listener", pid and int(pid))
        verdict = stopped or of_row(row, is_here=row.host == caller.settings.hostname)
    return [verdict, _of_inbox(row, agent.project.settings.max_inbox_messages)]


def of_row(row: Row, *, is_here: bool) -> Finding:
    """Diagnose an agent from its roster row alone."""
    check, name = Check(row.agent), row.agent.partition("@")[0]
    there = "" if is_here else f" Do that on {row.host}."
    if row.status == "STALE":
        message = f"It is offline, and last acted {duration(row.elapsed_seconds)} ago."
        fix = f"Its mail is kept. Resume its session, or open the name again.{there}"
        return check.failure("agent_offline", message, fix, "rhizoctl", "open", name, "--listen")
    if row.listener == "LISTENING":
        return check.ok("It is listening." if is_here else f"It is listening, on {row.host}.")
    found = check.failure if row.unread else check.warning
    if row.harness and not is_here:
        message, fix = "Its session cannot be woken now.", f"Ask its own daemon why.{there}"
        return found("agent_not_listening", message, fix, "rhizoctl", "doctor", name)
    if row.harness:
        message = "It runs in a harness whose hooks have never reported this session."
        fix = "Install the hooks, and restart the harness."
        return found("session_unhooked", message, fix, "rhizoctl", "setup")
    message = "It is alive, and nothing is waiting for its mail."
    return found("agent_not_listening", message, f"Listen.{there}", "rhizoctl", "listen", name)


def _of_inbox(row: Row, limit: int) -> Finding:
    check = Check("inbox")
    if row.unread >= limit:
        message = f"It holds {row.unread} messages, and refuses more."
        fix = "Have it read them, or raise max_inbox_messages."
        return check.failure("inbox_full", message, fix, "rhizoctl", "drain", row.agent)
    return check.ok(f"{row.unread} unread." if row.unread else "It is empty.")
