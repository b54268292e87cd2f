"""Workflows: steps that become ready as those that they depend on are resolved."""

import time
import unicodedata
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from rhizod import names
from rhizod.agents.caller import Caller
from rhizod.coordination import graph, holding, runs, sheets
from rhizod.coordination.holding import Bidding, Proving
from rhizod.coordination.lease import Lease, Resource, Seconds
from rhizod.coordination.sheets import Sheet
from rhizod.rpc.errors import Refused, did_you_mean
from rhizod.rpc.registry import Model, Params, method
from rhizod.store.project import Project

PREFIX = "flow:"
MAX_STEPS = 1000

FlowState = Literal["running", "completed", "failed"]
StepState = Literal["pending", "ready", "claimed", "completed", "failed"]


class Plan(Model):
    steps: graph.Graph
    created_at: int
    ttl: int
    ended: dict[str, Literal["completed", "failed"]] = {}


class Report(Model):
    """Kept apart from the plan, which would otherwise grow with every output."""

    step: str
    output: str = ""
    error: str | None = None
    completed_at: int


@dataclass
class Flow:
    id: str
    plan: Plan
    claims: dict[Resource, Lease]

    @classmethod
    async def read(cls, sheet: Sheet) -> "Flow":
        flow_id = sheet.name.removeprefix(PREFIX)
        if not (plan := await sheet.get(Plan, "plan")):
            hint = "`rhizoctl workflow list` shows them."
            raise Refused("unknown_workflow", f"There is no workflow '{flow_id}'.", hint)
        unfinished = (Resource("step", flow_id, s) for s in plan.steps if s not in plan.ended)
        return cls(flow_id, plan, await sheet.leases(*unfinished))

    @property
    def status(self) -> FlowState:
        if "failed" in self.plan.ended.values():
            return "failed"
        return "completed" if len(self.plan.ended) == len(self.plan.steps) else "running"

    def claim_on(self, step: str) -> Lease | None:
        return self.claims.get(Resource("step", self.id, step))

    def blockers(self, step: str) -> list[str]:
        return [need for need in self.plan.steps[step] if self.plan.ended.get(need) != "completed"]

    def state_of(self, step: str) -> StepState:
        if step in self.plan.ended:
            return self.plan.ended[step]
        return "pending" if self.blockers(step) else "claimed" if self.claim_on(step) else "ready"

    def steps(self, state: StepState) -> list[str]:
        return [step for step in self.plan.steps if self.state_of(step) == state]


class Named(Params):
    id: str

    def sheet(self, project: Project) -> Sheet:
        return Sheet(project, PREFIX + project.normalise(self.id, "workflow"))


class Next(Model):
    flow_id: str
    status: FlowState
    ready: list[str] = Field(description="Those that nobody has claimed. None, once it has failed.")
    claimed: list[str]
    pending: list[str]
    completed: list[str]
    step: str | None = Field(default=None, description="The one that this call claimed.")
    lease: Lease | None = None

    @classmethod
    def of(cls, flow: Flow) -> "Next":
        return cls(
            flow_id=flow.id,
            status=flow.status,
            ready=flow.steps("ready") if flow.status == "running" else [],
            claimed=flow.steps("claimed"),
            pending=flow.steps("pending"),
            completed=flow.steps("completed"),
        )


class Define(Named):
    steps: list[str] = Field(min_length=1, max_length=MAX_STEPS)
    deps: str = Field("", max_length=1_000_000, description="As `test:lint;deploy:test,build`.")
    ttl: Seconds = 86400


@method("workflow.define")
async def define(caller: Caller, params: Define) -> Next:
    """Define a workflow. It lasts for `ttl` seconds after its last change."""
    project = await caller.project()
    steps = graph.parse(params.steps, params.deps, lambda step: _step_name(project, step))

    async def decide(sheet: Sheet) -> Next:
        flow_id = sheet.name.removeprefix(PREFIX)
        if await sheet.get(Plan, "plan"):
            message = f"Workflow '{flow_id}' already exists."
            raise Refused("workflow_exists", message, "Choose another name.")
        plan = Plan(steps=steps, created_at=int(time.time()), ttl=params.ttl)
        sheet.put(plan, "plan")
        sheet.expire_in(plan.ttl)
        sheet.emit("workflow.defined", id=flow_id)
        return Next.of(Flow(flow_id, plan, {}))

    name = params.sheet(project).name
    return await sheets.change(caller.daemon, project, name, params.request_id, Next, decide)


def _step_name(project: Project, text: str) -> str:
    """It is checked as other names are, but keeps its case: scripts use it as a target's name."""
    project.normalise(text, "step")
    return unicodedata.normalize("NFC", names.undecorate(text))


class Ask(Named, Bidding):
    claim: bool = Field(False, description="Lease the first ready step, if there is one.")
    lease: Seconds = 300


@method("workflow.next")
async def next_steps(caller: Caller, params: Ask) -> Next:
    """Which steps are ready, in the order of their definition."""
    project = await caller.project()
    found = params.sheet(project)
    if not params.claim:
        return Next.of(await Flow.read(found))

    async def decide(sheet: Sheet) -> Next:
        result = Next.of(await Flow.read(sheet))
        if result.ready:
            result.step = result.ready.pop(0)
            result.claimed.append(result.step)
            sheet.take(result.step)
        return result

    scope, request = Resource("step", found.name.removeprefix(PREFIX)), params.request_id
    await runs.require_live(project, params.run_id)
    bid = await params.bid(caller, scope, params.lease)
    return await sheets.change(caller.daemon, project, found.name, request, Next, decide, bid)


class Step(Named, Proving):
    step: str


class Renew(Step):
    lease: Seconds | None = None


@method("workflow.renew")
async def renew(caller: Caller, params: Renew) -> Lease:
    """Make the claim on a step last `lease` seconds from now, by default as long as before."""
    project = await caller.project()
    flow_id, step = project.normalise(params.id, "workflow"), _step_name(project, params.step)
    return await holding.renew(caller, Resource("step", flow_id, step), params, params.lease)


class Ended(Model):
    flow_id: str
    status: FlowState
    step: str
    unlocked: list[str]
    error: str | None


class Resolve(Step):
    output: str = ""


@method("workflow.resolve")
async def resolve(caller: Caller, params: Resolve) -> Ended:
    """Complete a step that is ready, or that the caller has claimed."""
    return await _end(caller, params, params.output, None)


class Fail(Step):
    reason: str = Field("Step failed", min_length=1, max_length=4000)


@method("workflow.fail")
async def fail(caller: Caller, params: Fail) -> Ended:
    """Fail a step, and with it the workflow."""
    return await _end(caller, params, "", params.reason)


async def _end(caller: Caller, params: Step, output: str, error: str | None) -> Ended:
    project, proof = await caller.project(), await params.proof(caller)
    project.check_size(output, "output")
    step = _step_name(project, params.step)

    async def decide(sheet: Sheet) -> Ended:
        flow = await Flow.read(sheet)
        _require_endable(flow, step, needs_ready=not error)
        lease = flow.claim_on(step)
        if lease and holding.proves(proof, lease):
            sheet.release(lease)
        elif lease or params.token:
            raise holding.not_held(Resource("step", flow.id, step), proof, lease)
        pending = flow.steps("pending")
        flow.plan.ended[step] = "failed" if error else "completed"
        sheet.put(flow.plan, "plan")
        report = Report(step=step, output=output, error=error, completed_at=int(time.time()))
        sheet.put(report, "report", step)
        sheet.expire_in(flow.plan.ttl)
        sheet.emit(f"workflow.step_{flow.plan.ended[step]}", id=flow.id, step=step)
        unlocked = [each for each in Next.of(flow).ready if each in pending]
        return Ended(flow_id=flow.id, status=flow.status, step=step, unlocked=unlocked, error=error)

    name = params.sheet(project).name
    return await sheets.change(caller.daemon, project, name, params.request_id, Ended, decide)


def _require_endable(flow: Flow, step: str, *, needs_ready: bool) -> None:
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
    holder: str | None
    output: str = ""
    completed_at: int = 0
    error: str | None = None


class Status(Model):
    flow_id: str
    status: FlowState
    created_at: int
    ttl: int
    step_order: list[str]
    steps: dict[str, StepStatus]


@method("workflow.status")
async def status(caller: Caller, params: Named) -> Status:
    """Every step, with its state and output."""
    sheet = params.sheet(await caller.project())
    flow = await Flow.read(sheet)
    reports = {r.step: r.model_dump(exclude={"step"}) for r in await sheet.all(Report, "report")}
    steps = {
        step: StepStatus(
            name=step,
            status=flow.state_of(step),
            deps=needs,
            holder=lease.holder if (lease := flow.claim_on(step)) else None,
            **reports.get(step, {}),
        )
        for step, needs in flow.plan.steps.items()
    }
    return Status(
        flow_id=flow.id,
        status=flow.status,
        created_at=flow.plan.created_at,
        ttl=flow.plan.ttl,
        step_order=[*steps],
        steps=steps,
    )


@method("workflow.list")
async def list_workflows(caller: Caller, params: Params) -> list[Next]:
    """Every workflow of the project, as for `workflow.next`."""
    project = await caller.project()
    found = [Sheet(project, PREFIX + name) for name in await sheets.names(project, PREFIX)]
    return [Next.of(await Flow.read(sheet)) for sheet in found if await sheet.get(Plan, "plan")]
