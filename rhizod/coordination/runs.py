"""Cancelling a run, which releases those that wait for its work and stops those that do it."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from rhizod.agents.caller import Acting, Caller
from rhizod.agents.roster import Agent
from rhizod.coordination import sheets
from rhizod.coordination.lease import Seconds, look
from rhizod.coordination.sheets import Sheet
from rhizod.mail import mailbox
from rhizod.names import Id
from rhizod.rpc.errors import Refused
from rhizod.rpc.registry import Model, Params, method
from rhizod.store.project import Project
from rhizod.store.sealing import signature_of

RunId = Annotated[
    Id, AfterValidator(str.lower), Field(description="A name of your choice for one run of work.")
]


class Cancellation(Model):
    run_id: str
    reason: str
    by: str
    timestamp: datetime
    sig: str = ""
    cancelled: bool = True


def _sheet(run_id: str) -> str:
    return f"run:{run_id}"


def topic_of(run_id: str) -> str:
    return f"sheet/{_sheet(run_id)}"


async def cancellation(project: Project, run_id: str) -> Cancellation | None:
    return await Sheet(project, _sheet(run_id)).get(Cancellation, "token")


async def require_live(project: Project, run_id: str | None) -> None:
    if run_id and (token := await cancellation(project, run_id)):
        raise Refused(
            "run_cancelled",
            f"Run '{run_id}' was cancelled by {token.by}: {token.reason}",
            f"`rhizoctl cancel clear {run_id}` lets it go on.",
        )


class Cancel(Acting):
    run_id: RunId
    reason: str = Field("Cancelled by orchestrator", min_length=1, max_length=1000)
    ttl: Seconds = 3600


@method("run.cancel")
async def cancel(caller: Caller, params: Cancel) -> Cancellation:
    """Cancel a run. Agents that hold its work are interrupted, and its commands are stopped."""
    agent, run_id = await caller.agent(params.agent), params.run_id
    project, now = agent.project, datetime.now(UTC).replace(microsecond=0)
    token = Cancellation(run_id=run_id, reason=params.reason, by=agent.name, timestamp=now)
    token.sig = signature_of(project.seal(token, _sheet(run_id)))

    async def decide(sheet: Sheet) -> Cancellation:
        sheet.put(token, "token")
        sheet.expire_in(params.ttl)
        sheet.emit("run.cancelled", run_id=run_id, agent=agent.name)
        return token

    name = _sheet(run_id)
    token = await sheets.change(
        caller.daemon, project, name, params.request_id, Cancellation, decide
    )
    for lease in await look(project):
        if lease.run_id == run_id and not lease.command:
            await mailbox.tell(
                Agent(project, lease.holder),
                f"Run '{run_id}' was cancelled by {agent.name}",
                f"Stop working on {lease.place.label}. The reason given: {token.reason}",
                about=f"{token.sig} {lease.fencing_token}",
                urgency="immediate",
            )
    return token


class Run(Params):
    run_id: RunId


@method("run.check")
async def check(caller: Caller, params: Run) -> Cancellation | None:
    """A run's cancellation, or null if it may go on."""
    return await cancellation(await caller.project(), params.run_id)


class Cleared(Model):
    run_id: str
    cancelled: bool = False


@method("run.clear")
async def clear(caller: Caller, params: Run) -> Cleared:
    """Take back a run's cancellation, if it has one."""

    async def decide(sheet: Sheet) -> Cleared:
        sheet.erase()
        sheet.emit("run.cleared", run_id=params.run_id)
        return Cleared(run_id=params.run_id)

    project, name = await caller.project(), _sheet(params.run_id)
    return await sheets.change(caller.daemon, project, name, params.request_id, Cleared, decide)
