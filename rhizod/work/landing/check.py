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
from rhizod.core.daemon.runtime import Daemon
from rhizod.work.landing import planner
from rhizod.work.landing.batches import Batch, explain
from rhizod.work.landing.commits import Conflict
from rhizod.work.landing.findings import FindingsStore
from rhizod.work.landing.move.errors import Blocked
from rhizod.work.landing.queue import MergeQueues
from rhizod.work.landing.records import LandingId, Landings, StoredLanding
from rhizod.work.landing.runs import GateRuns
from rhizod.work.workspace import runner
from rhizod.work.workspace.gate_worktree import GateWorktree, folder_of, lock_file
from rhizod.work.workspace.trusted_settings import (
    INIT_HINT,
    TRUST_HINT,
    TrustedSettings,
    TrustedSettingsStore,
)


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
        hint = f"{INIT_HINT} Or set gate.command in .rhizo.toml, and {TRUST_HINT}"
        raise Refused("no_gate", "The trusted settings have no gate to run.", hint)
    await team.git().require_version()
    folder = folder_of(daemon, team.repository)
    with trio.move_on_after(params.timeout or math.inf), caller.following(folder):
        if children.is_held(lock := lock_file(daemon, team.repository)):
            await caller.warn("Waiting for the gate that is running.")
        async with children.exclusive(lock) as held:
            # An unattended agent may have begun during the wait.
            team = await teams[team.repository].for_caller(caller)
            worktree = await GateWorktree.of(daemon, team, held, caller.warn)
            result = await _check(daemon, worktree, landing, runner.name_of(gate))
            if result.passed and not landing:
                _clear_red_tip(daemon, team, result.commit)
            return result
    hint = "Give a longer --timeout, or none."
    raise Refused("timed_out", f"The check was stopped after {params.timeout:g} seconds.", hint)


async def _check(
    daemon: Daemon, worktree: GateWorktree, landing: StoredLanding | None, gate: str
) -> LandingCheckResult:
    """Check `landing` merged into the branch's tip, or the tip alone if there is no landing."""
    began, detail = time.monotonic(), ""
    batch = Batch(worktree, await worktree.trunk.start())
    try:
        if landing:
            await _add(batch, landing)
        await batch.check(daemon.service(GateRuns))
    except Conflict as conflict:
        detail = "\n  ".join([f"It conflicts. {conflict.advice}", *conflict.files])
    except Refused as refusal:
        if is_transient(refusal) or refusal.code == "no_sandbox":
            raise
        detail = explain(refusal)
    except (Blocked, OSError) as error:
        detail = f"Rhizo could not go on: {error}"
    seconds = round(time.monotonic() - began, 3)
    return LandingCheckResult(
        passed=not detail, commit=batch.head, gate=gate, seconds=seconds, detail=detail
    )


async def _add(batch: Batch, landing: StoredLanding) -> None:
    """Merge a landing into an empty batch, unless the branch already has its commits."""
    team = batch.worktree.team
    if not await team.git().commit(landing.commit):
        message = f"The commit of {landing.id}, {landing.commit[:12]}, no longer exists."
        raise Refused("commit_gone", message, "Land the work again.")
    work = await batch.worktree.trunk.work_in(landing.commit, batch.base)
    if (work.own or work.left_out) and (
        member := await batch.try_on_top(landing, work, team.git_env)
    ):
        await batch.add(member)


def _clear_red_tip(daemon: Daemon, team: TrustedSettings, tip: str) -> None:
    """Let the queue go on at once if it was waiting for the tip, which has just passed."""
    store = daemon.service(FindingsStore)
    if (findings := store.of(team)).red:
        store.save(team, planner.after_tip_passed(findings, tip))
        daemon.service(MergeQueues).of(team.repository).wake()
