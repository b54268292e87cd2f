"""`spawn --team`: starting every agent that should be running."""

import trio
from pydantic import Field

from rhizod.base.rpc.errors import Refused, RhizoError
from rhizod.base.rpc.registry import Model, method
from rhizod.core.agents import person
from rhizod.core.agents.caller import Caller
from rhizod.work.spawning.records import Spawns, Started
from rhizod.work.spawning.spawn import SpawnAgentParams, StartTimeoutParams, members_of, spawn
from rhizod.work.workspace.trusted_settings import INIT_HINT, TRUST_HINT, TrustedSettingsStore


class TeamMemberResult(Model):
    agent: str
    started: Started | None = Field(default=None, description="Unset if it ran already, or failed.")
    error: str | None = None


@method("spawn.team", waits=True)
async def spawn_team(caller: Caller, params: StartTimeoutParams) -> list[TeamMemberResult]:
    """Start each member of the trusted `team` that is not running, and any agent cut off."""
    project, settings = await caller.project(), caller.daemon.service(TrustedSettingsStore)
    records = caller.daemon.service(Spawns).within(project)
    is_person = person.is_outside_sessions(caller)
    wanted = [each.name for each in records if each.should_run and is_person]
    team = settings.of(caller.repository) if wanted else settings.require(caller.repository)
    if not (members := dict.fromkeys([*members_of(team), *wanted])):
        example = '`team.api = { harness = "claude" }`'
        hint = f"{INIT_HINT} Or add a line such as {example} to .rhizo.toml, and {TRUST_HINT}"
        raise Refused("no_team", "The trusted settings have no `team`.", hint)
    outcomes = [TeamMemberResult(agent=name) for name in members]

    async def start(outcome: TeamMemberResult) -> None:
        asked = SpawnAgentParams.model_validate(params.model_dump() | {"name": outcome.agent})
        try:
            outcome.started = await spawn(caller, asked)
        except RhizoError as error:
            if error.code != "name_taken":
                outcome.error = f"{error.message}\n{error.hint}"

    async with trio.open_nursery() as nursery:
        for outcome in outcomes:
            nursery.start_soon(start, outcome)
    return outcomes
