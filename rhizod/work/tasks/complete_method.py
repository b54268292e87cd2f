"""`task.complete`: checking the work on the worker's host, and closing the task on the home."""

from contextlib import suppress

from pydantic import Field

from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import method
from rhizod.bus.mail.gated import GateParams, Verdict
from rhizod.core.agents.caller import Caller
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.work import gate
from rhizod.work.tasks import board, changes, claims, completion, events
from rhizod.work.tasks.changes import TaskChange
from rhizod.work.tasks.records import StoredTask
from rhizod.work.tasks.views import Task
from rhizod.work.tasks.worker_methods import HeldTaskParams
from rhizod.work.workspace import runner

LONGEST_LIST = 2000
DEFERRED = "It is completed when this turn ends. End the turn with your whole answer."


class CompleteTaskParams(HeldTaskParams, GateParams):
    result: str = Field("", description="Its outcome in words, for its creator and dependants.")


class CheckedCompletionParams(HeldTaskParams):
    """A completion, with what the worker's own host has found out about the work."""

    result: str = ""
    after_turn: bool = False
    gate: Verdict | None = None
    commit: str = Field("", pattern=r"^[0-9a-f]{0,64}$")
    uncommitted: str = Field("", max_length=LONGEST_LIST)


class FailedGateParams(HeldTaskParams):
    failure: str = Field("", max_length=runner.LONGEST_SUMMARY)


@method("task.complete")
async def complete(caller: Caller, params: CompleteTaskParams) -> Task:
    """Complete a task that the caller holds, or that nobody has claimed. The gate runs first.

    A `no_commit` task has no gate. If the session that holds one gives no result, the task is
    completed when that turn ends, with the model's last words.
    """
    project = await caller.project()
    project.check_size(params.result, "result")
    given = params.model_dump(include=set(HeldTaskParams.model_fields))
    checked, notes = CheckedCompletionParams.model_construct(**given), list[str]()
    checked.result = params.result if params.result.strip() else ""
    task = await _completable(caller, HeldTaskParams.model_construct(**given))
    if task.is_open and task.no_commit:
        checked.after_turn = bool(caller.session and task.is_held and not checked.result)
        notes += [DEFERRED] if checked.after_turn else []
    elif task.is_open:  # else the call is a repeat, or is about to be refused
        checked.gate = await _pass_gate(caller, params)
        if checkout := caller.folder_context.checkout:
            work = await completion.work_in(caller.daemon, project, checkout)
            checked.commit, checked.uncommitted = work.commit, work.uncommitted[:LONGEST_LIST]
            notes += work.notes
    return (await _complete(caller, checked)).model_copy(update={"notes": notes})


async def _pass_gate(caller: Caller, params: CompleteTaskParams) -> Verdict | None:
    """Run the gate. The task is told of a failure, which may be why it later stalls."""
    try:
        return await gate.pass_gate(caller, params)
    except Refused as refusal:
        if refusal.code in ("gate_failed", "gate_missing", "no_sandbox"):
            given = params.model_dump(include=set(HeldTaskParams.model_fields))
            failure = runner.summary_of(refusal.message)
            with suppress(Refused):  # the caller may have lost the task meanwhile
                await _note_failure(
                    caller, FailedGateParams.model_construct(**given, failure=failure)
                )
        raise


@home_call("task.note_failed_gate")
async def _note_failure(holder: Holder, params: FailedGateParams) -> None:
    proof = await params.proof(holder)

    async def decide(this: TaskChange) -> None:
        this.found.require_completable(proof)
        this.apply(events.GateFailed(params.failure))

    await changes.change(holder.daemon, await holder.project(), params.id, decide)


@home_call("task.completable")
async def _completable(holder: Holder, params: HeldTaskParams) -> StoredTask:
    """Refuse now what would be refused after the gate, so that no gate is run in vain."""
    found = await board.fetch(holder.daemon, await holder.project(), params.id)
    if found.task.phase != "completed":
        found.require_completable(await params.proof(holder))
    return found.task


@home_call("task.complete")
async def _complete(holder: Holder, params: CheckedCompletionParams) -> Task:
    (await holder.project()).check_size(params.result, "result")
    attempt = claims.attempt_of(await holder.agent(params.agent), holder.workplace)
    proof = await params.proof(holder)

    async def decide(this: TaskChange) -> None:
        this.found.require_completable(proof)
        claims.note_place(this, holder)
        facts = params.gate or "", params.commit, params.uncommitted, params.result
        completed = events.Completed(attempt, this.blockers, *facts)
        this.apply(events.CompletionDeferred() if params.after_turn else completed)

    task = await changes.command(holder, params, decide)
    return task.model_copy(update={"result": params.result or task.result})
