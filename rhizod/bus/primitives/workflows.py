"""Workflows: graphs of steps, each of which becomes ready once its dependencies are resolved."""

import time
import unicodedata
from dataclasses import dataclass
from typing import Literal, get_args

import trio
from pydantic import Field

from rhizod.base import names
from rhizod.base.names import Who
from rhizod.base.rpc.errors import Refused, did_you_mean
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases import cancellations, lease_steps, transactions
from rhizod.bus.leases.forgery import StrictReader
from rhizod.bus.leases.lease import Lease, Resource, Seconds, look
from rhizod.bus.leases.lease_steps import BidParams, ProofParams
from rhizod.bus.leases.transactions import Transaction, Warn
from rhizod.bus.primitives import workflow_graph
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import shared_method
from rhizod.core.store.project import Project

PREFIX = "flow:"
MAX_STEPS = 1000

FlowState = Literal["running", "completed", "failed"]
StepState = Literal["pending", "ready", "claimed", "completed", "failed"]


class Plan(Model):
    """The stored definition of a workflow, and how each finished step ended."""

    steps: workflow_graph.Graph
    created_at: int
    ttl: int
    ended: dict[str, Literal["completed", "failed"]] = {}


class StepReport(Model):
    """The stored outcome of one step. Kept apart from the plan, so that the plan stays small."""

    step: str
    output: str = ""
    error: str | None = None
    completed_at: int


async def _plan(transaction: Transaction) -> Plan | None:
    subject = f"Workflow '{transaction.name.removeprefix(PREFIX)}'"
    fix = "Define the steps that remain as a workflow of another name."
    return await StrictReader(transaction, subject, fix).get(Plan, "plan")


@dataclass
class Workflow:
    """A workflow's current state: its plan, and the live claims on its steps."""

    id: str
    plan: Plan
    claims: dict[str | None, Lease]
    """By step. Only a commit grants a claim, so a free step stays free until the next commit."""

    @classmethod
    async def read(cls, transaction: Transaction) -> "Workflow":
        flow_id = transaction.name.removeprefix(PREFIX)
        if not (plan := await _plan(transaction)):
            hint = "`rhizoctl workflow list` shows them."
            raise Refused("unknown_workflow", f"There is no workflow '{flow_id}'.", hint)
        claims = await look(transaction.project, kind="step", scope=flow_id)
        return cls(
            flow_id, plan, {each.item: each for each in claims if each.item not in plan.ended}
        )

    @property
    def status(self) -> FlowState:
        if "failed" in self.plan.ended.values():
            return "failed"
        return "completed" if len(self.plan.ended) == len(self.plan.steps) else "running"

    def claim_on(self, step: str) -> Lease | None:
        return self.claims.get(step)

    def blockers(self, step: str) -> list[str]:
        """Return the dependencies of a step that are not completed."""
        return [need for need in self.plan.steps[step] if self.plan.ended.get(need) != "completed"]

    def steps_by_state(self) -> dict[StepState, list[str]]:
        found: dict[StepState, list[str]] = {state: [] for state in get_args(StepState)}
        ended = self.plan.ended
        completed = {step for step, how in ended.items() if how == "completed"}
        for step, needs in self.plan.steps.items():
            if step in ended:
                found[ended[step]].append(step)
            elif not completed.issuperset(needs):
                found["pending"].append(step)
            else:
                found["claimed" if step in self.claims else "ready"].append(step)
        return found

    def unlocked_by(self, done: str) -> list[str]:
        """Return the steps that became ready when the step `done` was completed."""
        waiting = (step for step, needs in self.plan.steps.items() if done in needs)
        return (
            [step for step in waiting if not self.blockers(step)]
            if self.status == "running"
            else []
        )


class WorkflowParams(Params):
    id: str

    def transaction(self, project: Project, warn: Warn | None = None) -> Transaction:
        return Transaction(project, PREFIX + project.normalise(self.id, "workflow"), warn=warn)


class WorkflowProgress(Model):
    flow_id: str
    status: FlowState
    ready: list[str] = Field(description="Those that nobody has claimed. None, once it has failed.")
    claimed: list[str]
    pending: list[str]
    completed: list[str]
    step: str | None = Field(default=None, description="The one that this call claimed.")
    lease: Lease | None = None

    @classmethod
    def of(cls, flow: Workflow) -> "WorkflowProgress":
        steps = flow.steps_by_state()
        return cls(
            flow_id=flow.id,
            status=flow.status,
            ready=steps["ready"] if flow.status == "running" else [],
            claimed=steps["claimed"],
            pending=steps["pending"],
            completed=steps["completed"],
        )


class DefineWorkflowParams(WorkflowParams):
    steps: list[str] = Field(min_length=1, max_length=MAX_STEPS)
    deps: str = Field("", max_length=1_000_000, description="As `test:lint;deploy:test,build`.")
    ttl: Seconds = 86400


@shared_method("workflow.define")
async def define(holder: Holder, params: DefineWorkflowParams) -> WorkflowProgress:
    """Define a workflow. It lasts for `ttl` seconds after its last change or claim."""
    project = await holder.project()
    steps = await trio.to_thread.run_sync(
        workflow_graph.parse, params.steps, params.deps, lambda step: _step_name(project, step)
    )

    async def decide(transaction: Transaction) -> WorkflowProgress:
        flow_id = transaction.name.removeprefix(PREFIX)
        if await _plan(transaction):
            message = f"Workflow '{flow_id}' already exists."
            raise Refused("workflow_exists", message, "Choose another name.")
        plan = Plan(steps=steps, created_at=int(time.time()), ttl=params.ttl)
        transaction.put(plan, "plan")
        transaction.expire_in(plan.ttl)
        transaction.emit("workflow.defined", id=flow_id)
        return WorkflowProgress.of(Workflow(flow_id, plan, {}))

    name = params.transaction(project).name
    return await transactions.change(
        holder.daemon, project, name, params.request_id, WorkflowProgress, decide
    )


def _step_name(project: Project, text: str) -> str:
    """Validate a step's name. Unlike other names it keeps its case, as scripts rely on it."""
    project.normalise(text, "step")
    return unicodedata.normalize("NFC", names.undecorate(text))


class NextStepsParams(WorkflowParams, BidParams):
    claim: bool = Field(False, description="Lease the first ready step, if there is one.")
    lease: Seconds = 300


@shared_method("workflow.next")
async def next_steps(holder: Holder, params: NextStepsParams) -> WorkflowProgress:
    """Which steps are ready, in the order of their definition."""
    project = await holder.project()
    found = params.transaction(project, holder.warn)
    if not params.claim:
        return WorkflowProgress.of(await Workflow.read(found))

    async def decide(transaction: Transaction) -> WorkflowProgress:
        result = WorkflowProgress.of(flow := await Workflow.read(transaction))
        if result.ready:
            transaction.last_at_least(flow.plan.ttl)
            result.step = result.ready.pop(0)
            result.claimed.append(result.step)
            transaction.take(result.step)
        return result

    scope, request = Resource("step", found.name.removeprefix(PREFIX)), params.request_id
    await cancellations.require_live(project, params.run_id)
    bid = await params.bid(holder, scope, params.lease)
    return await transactions.change(
        holder.daemon, project, found.name, request, WorkflowProgress, decide, bid
    )


class StepParams(WorkflowParams, ProofParams):
    step: str


class RenewStepParams(StepParams):
    lease: Seconds | None = None


@shared_method("workflow.renew")
async def renew(holder: Holder, params: RenewStepParams) -> Lease:
    """Make the claim on a step last `lease` seconds from now, by default as long as before."""
    project = await holder.project()
    flow_id, step = project.normalise(params.id, "workflow"), _step_name(project, params.step)
    return await lease_steps.renew(holder, Resource("step", flow_id, step), params, params.lease)


class StepEnded(Model):
    flow_id: str
    status: FlowState
    step: str
    unlocked: list[str]
    error: str | None


class ResolveStepParams(StepParams):
    output: str = ""


@shared_method("workflow.resolve")
async def resolve(holder: Holder, params: ResolveStepParams) -> StepEnded:
    """Complete a step that is ready, or that the caller has claimed."""
    return await _end(holder, params, params.output, None)


class FailStepParams(StepParams):
    reason: str = Field("Step failed", min_length=1, max_length=4000)


@shared_method("workflow.fail")
async def fail(holder: Holder, params: FailStepParams) -> StepEnded:
    """Fail a step, and with it the workflow."""
    return await _end(holder, params, "", params.reason)


async def _end(holder: Holder, params: StepParams, output: str, error: str | None) -> StepEnded:
    """Complete a step or, if `error` is given, fail it. Any claim on the step is released."""
    project, proof = await holder.project(), await params.proof(holder)
    project.check_size(output, "output")
    step = _step_name(project, params.step)

    async def decide(transaction: Transaction) -> StepEnded:
        flow = await Workflow.read(transaction)
        _require_endable(flow, step, needs_ready=not error)
        resource = Resource("step", flow.id, step)
        lease = (await transaction.leases(resource)).get(resource)
        if lease and lease_steps.proves(proof, lease):
            transaction.release(lease)
        elif lease or params.token:
            raise lease_steps.not_held(resource, proof, lease)
        flow.plan.ended[step] = "failed" if error else "completed"
        transaction.put(flow.plan, "plan")
        report = StepReport(step=step, output=output, error=error, completed_at=int(time.time()))
        transaction.put(report, "report", step)
        transaction.last_at_least(flow.plan.ttl)
        transaction.emit(f"workflow.step_{flow.plan.ended[step]}", id=flow.id, step=step)
        unlocked = flow.unlocked_by(step)
        return StepEnded(
            flow_id=flow.id, status=flow.status, step=step, unlocked=unlocked, error=error
        )

    name = params.transaction(project).name
    return await transactions.change(
        holder.daemon, project, name, params.request_id, StepEnded, decide
    )


def _require_endable(flow: Workflow, step: str, *, needs_ready: bool) -> None:
    if step not in flow.plan.steps:
        hint = f"{did_you_mean(step, flow.plan.steps)}`workflow status {flow.id}` lists the steps."
        raise Refused("unknown_step", f"Workflow '{flow.id}' has no step '{step}'.", hint)
    if step in flow.plan.ended:
        message = f"Step '{step}' has already {flow.plan.ended[step]}."
        raise Refused("step_ended", message, "`workflow next` shows what is ready.")
    if needs_ready and (blockers := flow.blockers(step)):
        message = f"Step '{step}' is blocked by {', '.join(blockers)}."
        raise Refused("step_blocked", message, "Resolve those first.")


class StepStatus(Model):
    name: str
    status: StepState
    deps: list[str]
    holder: Who | None
    output: str = ""
    completed_at: int = 0
    error: str | None = None


class WorkflowStatus(Model):
    flow_id: str
    status: FlowState
    created_at: int
    ttl: int
    step_order: list[str]
    steps: dict[str, StepStatus]


@shared_method("workflow.status")
async def status(holder: Holder, params: WorkflowParams) -> WorkflowStatus:
    """Every step, with its state and output."""
    transaction = params.transaction(await holder.project(), holder.warn)
    flow = await Workflow.read(transaction)
    reports = {
        r.step: r.model_dump(exclude={"step"}) for r in await transaction.all(StepReport, "report")
    }
    states = {step: state for state, steps in flow.steps_by_state().items() for step in steps}
    steps = {
        step: StepStatus(
            name=step,
            status=states[step],
            deps=needs,
            holder=lease.holder if (lease := flow.claim_on(step)) else None,
            **reports.get(step, {}),
        )
        for step, needs in flow.plan.steps.items()
    }
    return WorkflowStatus(
        flow_id=flow.id,
        status=flow.status,
        created_at=flow.plan.created_at,
        ttl=flow.plan.ttl,
        step_order=[*steps],
        steps=steps,
    )


@shared_method("workflow.list")
async def list_workflows(holder: Holder, params: Params) -> list[WorkflowProgress]:
    """Every workflow of the project, as for `workflow.next`."""
    project = await holder.project()
    found = [
        Transaction(project, PREFIX + name, warn=holder.warn)
        for name in await transactions.names(project, PREFIX)
    ]
    return [
        WorkflowProgress.of(await Workflow.read(transaction))
        for transaction in found
        if await transaction.get(Plan, "plan")
    ]
