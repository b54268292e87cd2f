"""The RPC methods behind `stop` and `attach`."""

from pathlib import Path

import trio
from pydantic import Field

from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents import person
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions.live import Sessions
from rhizod.work.spawning import cleanup, window_commands
from rhizod.work.spawning.launch import control_window
from rhizod.work.spawning.records import Spawns
from rhizod.work.spawning.tmux import Tmux


class StopParams(Params):
    name: str | None = None
    all: bool = Field(False, description="Every agent that was spawned in this project.")
    clean: bool = Field(False, description="Also remove its worktree, unless that holds work.")


class StopResult(Model):
    agent: str
    was_running: bool
    worktree: Path
    removed: bool = False
    kept: str | None = Field(default=None, description="Why `clean` did not remove it.")


@method("spawn.stop")
async def stop_agents(caller: Caller, params: StopParams) -> list[StopResult]:
    """End spawned agents, and free their leases. A session may stop only those that it spawned."""
    if bool(params.name) == params.all:
        raise Invalid("invalid_params", "Say whom to stop.", "Give either a name or --all.")
    caller.ignore_untrusted_settings()
    daemon, project, spawns = caller.daemon, await caller.project(), caller.daemon.service(Spawns)
    if params.name:
        records = [spawns.find(Agent(project, project.normalise(params.name, "agent")))]
    else:
        records = [
            each
            for each in spawns.within(project)
            if each.is_running
            or each.should_run
            or params.clean
            or window_commands.has_programs(each.window)
        ]
    if not all(caller.session and each.started_by == caller.session for each in records):
        person.require_outside_sessions(caller, "stop an agent that it did not spawn")
    stopped = [
        StopResult(agent=r.name, was_running=r.is_running, worktree=r.folder) for r in records
    ]

    async def stop_one(agent: Agent) -> None:
        async with spawns.lock(agent):
            await stop(daemon, agent)
            if spawns.get(agent):
                spawns.update(agent, problem="")

    async with trio.open_nursery() as nursery:
        for record in records:
            nursery.start_soon(stop_one, Agent(project, record.name))
    for record, outcome in zip(records, stopped, strict=True) if params.clean else ():
        cleaned = await cleanup.remove_with_branches(daemon, record)
        outcome.worktree, outcome.removed = cleaned.worktree, cleaned.removed
        outcome.kept = cleaned.kept
    return stopped


async def stop(daemon: Daemon, agent: Agent) -> None:
    """Stop a spawned agent and everything in its window. The caller must hold the agent's lock."""
    spawns, sessions = daemon.service(Spawns), daemon.service(Sessions)
    if not spawns.get(agent):
        return
    record = spawns.update(
        agent, should_run=False, handing_to=None, is_restarting=False, outage=None, crashes=[]
    )
    if record.is_running:
        sessions.restore(agent.project)
        async with control_window(daemon, agent) as controller:
            await controller.close("stopped")
    else:
        # A harness that crashed may have left programs running.
        await window_commands.close(record.window)
        spawns.ring(record)


class AttachParams(Params):
    name: str


class AttachResult(Model):
    command: list[str]
    variables: dict[str, str]


@method("spawn.attach")
async def attach(caller: Caller, params: AttachParams) -> AttachResult:
    """The command that shows a spawned agent's window. Run it without the variable `TMUX`."""
    caller.ignore_untrusted_settings()
    project, tmux = await caller.project(), caller.daemon.service(Tmux)
    person.require_outside_sessions(caller, "take over another's window")
    record = caller.daemon.service(Spawns).find(
        Agent(project, project.normalise(params.name, "agent"))
    )
    if not (record.is_running and (window := record.window)):
        hint = f"`rhizoctl spawn {record.engine.harness} {record.name}` resumes it."
        raise Refused("not_running", f"'{record.name}' is not running.", hint)
    command = await tmux.attach_command(window)
    return AttachResult(command=command, variables=tmux.variables(window.tmux))
