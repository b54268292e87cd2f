"""The handoffs that Rhizo makes by itself. The caller of each must hold the agent's lock."""

import time

from rhizod.base.names import HUMAN
from rhizod.base.rpc.errors import Refused
from rhizod.bus.mail import mailbox
from rhizod.core.agents import attention
from rhizod.core.agents.attention import Item, lists_items
from rhizod.core.agents.checkout import Checkout
from rhizod.core.agents.roster import Agent
from rhizod.core.config.team import Engine
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.harness.activity.redaction import redact
from rhizod.harness.sessions.live import Sessions
from rhizod.work.spawning import failed_starts, member_state
from rhizod.work.spawning.environment import Environments
from rhizod.work.spawning.handoff import hand_off
from rhizod.work.spawning.records import Spawns
from rhizod.work.spawning.spawn import StartTimeoutParams, members_of
from rhizod.work.tasks import board
from rhizod.work.workspace.trusted_settings import TrustedSettingsStore

TASKS_REMEMBERED = 100


async def finish_interrupted(daemon: Daemon, agent: Agent) -> None:
    """Finish the start or handoff that an earlier daemon left incomplete."""
    spawns = daemon.service(Spawns)
    await failed_starts.recover(daemon, agent)
    if (record := spawns.get(agent)) and (engine := record.handing_to):
        what = f"handed off to {engine.harness} as the daemon restarted"
        await _hand_off_and_report(daemon, agent, engine, what)
        spawns.update(agent, handing_to=None)


async def fall_back(daemon: Daemon, agent: Agent) -> None:
    """Hand the agent off to its fallback harness, if it has one. Tries once for each task."""
    spawns = daemon.service(Spawns)
    record = spawns.find(agent)
    repository = checkout.repository if (checkout := await Checkout.read(record.folder)) else None
    member = members_of(daemon.service(TrustedSettingsStore).of(repository)).get(agent.name)
    if not (member and member.fallback):
        return
    engine = record.engine.succeeded_by(member.fallback)
    task = lease.name if (lease := await board.lease_of(agent)) else ""
    if record.engine != engine and task not in record.fell_back_on:
        tried = [*record.fell_back_on, task][-TASKS_REMEMBERED:]
        spawns.update(agent, fell_back_on=tried, request_id="")
        await _hand_off_and_report(
            daemon, agent, engine, f"handed off to {engine.harness} at a limit"
        )


async def start_afresh(daemon: Daemon, agent: Agent) -> None:
    """Replace a conversation that has outgrown its model's context with one that has a brief."""
    spawns = daemon.service(Spawns)
    record, session = spawns.find(agent), daemon.service(Sessions).of(agent)
    assert session and session.state.limit
    overflows = [*member_state.overflows_before(record, session.state.limit), time.time()]
    spawns.update(agent, overflows=overflows, request_id="")
    what = "started afresh from a brief, since its context was full"
    await _hand_off_and_report(daemon, agent, record.engine, what)


async def _hand_off_and_report(daemon: Daemon, agent: Agent, engine: Engine, what: str) -> None:
    """Hand the agent off in the environment that it has, and tell the person.

    Success is reported by mail, and failure as an item that needs attention. `what` follows "was".
    """
    record = daemon.service(Spawns).find(agent)
    request = StartTimeoutParams.model_validate(
        {"request_id": record.request_id} if record.request_id else {}
    )
    try:
        if not (env := await daemon.service(Environments).of(record.window)):
            raise Refused("no_environment", "The keys that it was started with are gone.", "")
        started = await hand_off(daemon, agent, engine, env, request)
    except Refused as refusal:
        command = f"rhizoctl handoff {agent.name} --to {engine.harness}"
        problem = f"It was to be {what}. {refusal.message}\n{refusal.hint}"
        problem += f" To try again: `{command}`."
        daemon.service(Spawns).update(agent, problem=redact(problem), problem_since=time.time())
        attention.changed(agent.project)
    else:
        subject = f"{agent.name} was {what}"
        body = f"{subject}. What it may do unasked: {started.mode}."
        await mailbox.tell(Agent(agent.project, HUMAN), subject, body, about=started.session)


@lists_items
async def failed_handoffs(daemon: Daemon, project: Project) -> list[Item]:
    """List the automatic handoffs that failed. An item goes once its agent works or is stopped."""
    spawns, items = daemon.service(Spawns), []
    for record in (each for each in spawns.within(project) if each.problem):
        session = daemon.service(Sessions).of(agent := Agent(project, record.name))
        if session and session.state.busy and not session.state.limit:
            spawns.update(agent, problem="")
        else:
            since = record.problem_since
            items.append(
                Item(project, "stalled", f"{agent.name} {since}", agent.name, record.problem, since)
            )
    return items
