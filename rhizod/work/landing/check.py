"""`land check`: running setup and the gate as a landing would, and moving nothing."""

import math
import time

import trio
from pydantic import Field

from rhizod.base import children
from rhizod.base.names import HUMAN
from rhizod.base.rpc.errors import Refused, is_transient
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents import person
from rhizod.core.agents.caller import Caller
from rhizod.work.landing.candidates import Candidate, explain, nothing_to_land_error
from rhizod.work.landing.commits import Conflict
from rhizod.work.landing.records import LandingId, Landings, StoredLanding
from rhizod.work.workspace import runner
from rhizod.work.workspace.gate_worktree import GateWorktree, lock_file
from rhizod.work.workspace.trusted_settings import TRUST_HINT, TrustedSettingsStore


class CheckLandingParams(Params):
    id: LandingId | None = Field(None, description="Unset means the branch's tip by itself.")
    timeout: float | None = Field(None, ge=0, description="Seconds to wait; 0 or unset, for ever.")


class LandingCheckResult(Model):
    passed: bool
    commit: str = Field(description="The commit that was checked, or the tip if none was made.")
    gate: str
    seconds: float
    detail: str = Field(description="Why it did not pass.")


@method("land.check", waits=True)
async def check(caller: Caller, params: CheckLandingParams) -> LandingCheckResult:
    """Run setup and the gate on the branch's tip, or on a landing merged into it. Nothing moves."""
    caller.ignore_untrusted_settings()
    await caller.read_folder()
    daemon, teams = caller.daemon, caller.daemon.service(TrustedSettingsStore)
    landing = daemon.service(Landings).find(params.id) if params.id else None
    if landing and landing.reviewer == HUMAN and not landing.approved_at:
        person.require_outside_sessions(caller, "run code that its user has yet to approve")
    team = teams[landing.repository] if landing else teams.require(caller.repository)
    if not (gate := team.gate):
        hint = f'Add a line such as `gate.command = "pytest -q"` to .rhizo.toml, and {TRUST_HINT}'
        raise Refused("no_gate", "The trusted settings have no gate to run.", hint)
    team = await team.for_caller(caller)
    await team.git().require_version()
    with trio.move_on_after(params.timeout or math.inf):
        if children.is_held(lock := lock_file(daemon, team.repository)):
            await caller.warn("Waiting for the gate that is running.")
        async with children.exclusive(lock) as held:
            candidate = Candidate(await GateWorktree.of(daemon, team, held, caller.warn))
            return await _check(candidate, landing, runner.name_of(gate))
    hint = "Give a longer --timeout, or none."
    raise Refused("timed_out", f"The check was stopped after {params.timeout:g} seconds.", hint)


async def _check(
    candidate: Candidate, landing: StoredLanding | None, gate: str
) -> LandingCheckResult:
    """Check `landing` merged into the branch's tip, or the tip alone if there is no landing."""
    began, detail = time.monotonic(), ""
    commit = tip = await candidate.worktree.trunk.start()
    try:
        if landing:
            commit = await _merged(candidate, landing, tip)
        await candidate.check(commit, tip)
    except Conflict as conflict:
        detail = "\n  ".join([f"It conflicts. {conflict.advice}", *conflict.files])
    except Refused as refusal:
        if is_transient(refusal):
            raise
        detail = explain(refusal)
    except OSError as error:
        detail = f"Rhizo could not go on: {error}"
    seconds = round(time.monotonic() - began, 3)
    return LandingCheckResult(
        passed=not detail, commit=commit, gate=gate, seconds=seconds, detail=detail
    )


async def _merged(candidate: Candidate, landing: StoredLanding, tip: str) -> str:
    """Return the landing's candidate commit, or `tip` if the branch already has its commits.

    Refuse if all that it would add was taken off the branch, or has landed as copies.
    """
    if not await candidate.worktree.team.git().commit(landing.commit):
        message = f"The commit of {landing.id}, {landing.commit[:12]}, no longer exists."
        raise Refused("commit_gone", message, "Land the work again.")
    if (work := await candidate.worktree.trunk.work_in(landing.commit, tip)).own:
        return await candidate.build(landing, work, tip)
    if work.left_out:
        raise nothing_to_land_error(landing.branch, work)
    return tip
