"""`land sync`: polling the upstream at once."""

import math
from functools import partial
from pathlib import Path

import trio
from pydantic import Field

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.environment import environment_of
from rhizod.core.agents.person import is_outside_sessions
from rhizod.core.store.project import Again
from rhizod.work.forge.login import Logins
from rhizod.work.landing.records import TOPIC, Landings
from rhizod.work.upstream.poller import Pollers
from rhizod.work.workspace.trunk import Trunk
from rhizod.work.workspace.trusted_settings import TRUST_HINT, TrustedSettingsStore


class SyncParams(Params):
    timeout: float | None = Field(None, ge=0, description="Seconds to wait; 0 or unset, for ever.")


class SyncResult(Model):
    upstream: str
    commit: str = Field(description="The upstream's tip.")
    branch: str = Field(description="Where new work starts: `land.branch`, or else the upstream.")
    tip: str = Field(description="That branch's tip.")


@method("land.sync", waits=True)
async def sync(caller: Caller, params: SyncParams) -> SyncResult:
    """Fetch `land.upstream` now, and return once all that is new there has been acted on."""
    caller.ignore_untrusted_settings()
    await caller.read_folder()
    daemon = caller.daemon
    team = daemon.service(TrustedSettingsStore).require(caller.repository)
    if not (team.upstream and team.branch):
        hint = f'Set land.upstream = "origin/main" in .rhizo.toml, and {TRUST_HINT}'
        raise Refused(
            "no_upstream", "No trusted config sets land.upstream, so nothing is fetched.", hint
        )
    if is_outside_sessions(caller):
        await daemon.service(Logins).refresh(team, await environment_of(caller))
    with trio.move_on_after(params.timeout or math.inf):
        if errors := await daemon.service(Pollers).of(team.repository).poll():
            raise errors[0]
        await _await_reports(daemon.service(Landings), team.repository)
        commit, tip = await team.tip_of(str(team.upstream)), await Trunk(daemon, team).start()
        return SyncResult(
            upstream=str(team.upstream), commit=commit or "", branch=team.branch, tip=tip
        )
    hint = "It goes on. Give a longer --timeout, or none."
    raise Refused("timed_out", f"The sync has not ended after {params.timeout:g} seconds.", hint)


async def _await_reports(landings: Landings, repository: Path) -> None:
    """Return once the authors and the tasks have been told of all that has happened so far."""
    for landing in landings.all():
        if (
            landing.repository == repository
            and not landing.reported
            and (project := landings.project_of(landing))
        ):
            await project.wait([TOPIC], partial(_is_reported, landings, landing.id))


async def _is_reported(landings: Landings, landing_id: str) -> bool | Again:
    return landings.find(landing_id).reported or Again()
