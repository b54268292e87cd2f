"""The `handoff` command: replaces an agent's harness, while the agent keeps all that it holds."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import trio
from pydantic import Field

from rhizod.base.rpc.errors import Refused, did_you_mean
from rhizod.base.rpc.registry import method
from rhizod.core.agents import person
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent, entry_of
from rhizod.core.config.team import Engine, Option
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.activity.catalog import Catalog
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session
from rhizod.harness.sessions.state import Unwakeable
from rhizod.harness.sessions.view import View
from rhizod.work.spawning import brief, environment, sandboxed_start, window_commands
from rhizod.work.spawning.installed_harness import InstalledHarness
from rhizod.work.spawning.launch import WindowController, control_window
from rhizod.work.spawning.records import Spawned, Spawns, Started
from rhizod.work.spawning.spawn import StartTimeoutParams

INTERRUPTED = "[RHIZO] Your turn was stopped for a hand-off, which failed. Go on with your work."


class HandoffParams(StartTimeoutParams):
    name: str
    to: str = Field(max_length=64, description="The harness.")
    model: Option | None = None
    mode: Option | None = None


@method("spawn.handoff")
async def handoff(caller: Caller, params: HandoffParams) -> Started:
    """Stop an agent's session, and start another harness with its name, mail, leases and worktree.

    If that fails to start, the old session is resumed. No session may call this.
    """
    daemon, project, spawns = caller.daemon, await caller.project(), caller.daemon.service(Spawns)
    person.require_outside_sessions(caller, "hand an agent off")
    agent = Agent(project, project.normalise(params.name, "agent"))
    engine = Engine(harness=params.to, model=params.model, mode=params.mode)
    env = await environment.for_agent_of(caller)
    async with spawns.lock(agent):
        record = spawns.get(agent)
        is_repeat = record and record.request_id == params.request_id and not record.handing_to
        if record and is_repeat and record.started:
            return record.started
        if record and record.is_running:
            engine = record.engine.succeeded_by(engine)
        with caller.following(agent.key, label=agent.name):
            return await hand_off(daemon, agent, engine, env, params)


async def hand_off(
    daemon: Daemon,
    agent: Agent,
    engine: Engine,
    env: Mapping[str, str],
    request: StartTimeoutParams,
) -> Started:
    """Replace the agent's harness with `engine`. The caller must hold the agent's lock.

    If the new harness fails to start, this tries to bring the old one back, and raises the failure.
    """
    spawns, session = daemon.service(Spawns), _session_of(daemon, agent)
    record = spawns.get(agent)
    if not (record and record.is_running):
        record = await _record_for_unspawned(session)
    if not await trio.Path(record.folder).is_dir():
        raise Refused(
            "folder_gone",
            f"'{agent.name}' works in {record.folder}, which is gone, so it was left as it is.",
            "Stop it, and spawn its name with the other harness.",
        )
    new = await InstalledHarness.find(daemon, engine, env, record.folder)
    await sandboxed_start.require_possible(daemon, new, record)
    tags = entry.card.tags if (entry := await entry_of(agent)) else record.tags
    under_way = {"handing_to": engine, "tags": tags, "request_id": request.request_id}
    spawns.table[agent.key] = record.model_copy(update=under_way)
    was_busy = session.state.busy
    try:
        async with control_window(daemon, agent, env) as controller:
            await _end_if_outside_window(session, controller)
            await controller.end_programs()
            try:
                prompt = await brief.write(session, record.folder)
                started = await controller.run(new, prompt, None, request.timeout)
            except Refused as refusal:
                spawns.update(agent, request_id="")
                prompt = INTERRUPTED if was_busy else ""
                outcome = await _restore_old_harness(controller, session, record, env, prompt)
                raise Refused(refusal.code, refusal.message, f"{outcome} {refusal.hint}") from None
            has_moved = record.was_handed_off or engine != record.engine
            spawns.update(
                agent, engine=engine, started=started, problem="", was_handed_off=has_moved
            )
    finally:
        if not daemon.stopping.is_set():  # otherwise the next daemon finishes the handoff
            spawns.update(agent, handing_to=None)
    return started


def _session_of(daemon: Daemon, agent: Agent) -> Session:
    """Return the agent's session on this host, or raise `not_running`."""
    (sessions := daemon.service(Sessions)).restore(agent.project)
    if session := sessions.of(agent):
        return session
    guess = did_you_mean(agent.name, (each.agent.name for each in sessions.within(agent.project)))
    message = f"No session on this host has the name '{agent.name}'."
    hint = f"{guess}To go on with one that has stopped, spawn it with the other harness."
    raise Refused("not_running", message, hint)


async def _record_for_unspawned(session: Session) -> Spawned:
    """Build a spawn record for a session that the person started, so that it can be handed off.

    Refuses a harness that Rhizo cannot resume, since a failed handoff could not be undone.
    """
    checkout = await session.checkout()
    folder = Path(session.origin or session.cwd or "/")
    if checkout and not folder.is_relative_to(checkout.repository.worktree):
        folder = checkout.repository.worktree
    started = Started(
        agent=session.agent.name,
        project=session.agent.project.name,
        harness=session.kind,
        session=session.key,
        worktree=folder,
        branch=(checkout and checkout.branch) or "",
        mode="unknown",
        task=None,
        resumed=False,
    )
    if not session.harness.starter or not session.harness.starter.resumes:
        message = f"A session of {session.harness.title} that you started cannot be handed off."
        raise Refused("cannot_hand_off", message, "Quit it, and spawn its name with --here.")
    engine = Engine(harness=session.kind)
    return Spawned(
        project_key=session.project_key,
        name=started.agent,
        engine=engine,
        folder=folder,
        started=started,
    )


async def _end_if_outside_window(session: Session, controller: WindowController) -> None:
    """End the session's harness if it runs outside Rhizo's window.

    Refuses if that would also end another session in the same process.
    """
    members = [each.process for each in session.processes.members if not each.guest]
    if not (outside := [each for each in members if not controller.window.runs(each)]):
        return
    with suppress(Unwakeable):
        if session.state.busy:
            await session.harness.interrupt(View(session))
    try:
        if await session.harness.end_in_server(View(session)):
            return
    except Unwakeable as reason:
        raise Refused("cannot_hand_off", str(reason), "Quit it, and spawn its name.") from None
    for other in session.daemon.service(Sessions).live.values():
        if other is not session and any(process in other.processes for process in outside):
            message = f"Its process also runs '{other.agent.name}', which would end with it."
            raise Refused("cannot_hand_off", message, "Close that session first.")
    await window_commands.end([process.pid for process in outside])


async def _restore_old_harness(
    controller: WindowController,
    session: Session,
    record: Spawned,
    env: Mapping[str, str],
    prompt: str,
) -> str:
    """Restart the previous harness after a failed handoff, resuming its conversation if possible.

    Returns a sentence that tells the person what became of the agent.
    """
    daemon, title = session.daemon, session.harness.title
    await controller.end_programs()
    try:
        old = await InstalledHarness.find(daemon, record.engine, env, record.folder)
        can_resume = old.starter.resumes and await daemon.service(Catalog).find(session.key)
        await controller.run(old, prompt, session.id if can_resume else None)
    except Refused as refusal:
        await controller.close("stopped")
        cause = refusal.message.partition("\n")[0].removesuffix(" Its screen:")
        return f"{title} did not come back either, and its work is kept: {cause}"
    return f"Its session in {title} was resumed."
