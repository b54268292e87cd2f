"""Cancelling a run: waits that carry its id end, and the agents and commands working on it stop."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from rhizod.base.names import Id, Who
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases import transactions
from rhizod.bus.leases.lease import Seconds, look
from rhizod.bus.leases.transactions import Transaction, Warn
from rhizod.bus.mail import send_methods
from rhizod.bus.mail.message import SYSTEM
from rhizod.core.agents.caller import AgentParams
from rhizod.core.agents.roster import Agent
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import shared_method
from rhizod.core.store.project import Project
from rhizod.core.store.sealer import signature_of

RunId = Annotated[
    Id, AfterValidator(str.lower), Field(description="A name of your choice for one run of work.")
]


class Cancellation(Model):
    run_id: str
    reason: str
    by: Who
    timestamp: datetime
    sig: str = ""
    cancelled: bool = True

    def refusal(self) -> Refused:
        return Refused(
            "run_cancelled",
            f"Run '{self.run_id}' was cancelled by {self.by}: {self.reason}",
            f"`rhizoctl cancel clear {self.run_id}` lets it go on.",
        )


def _collection(run_id: str) -> str:
    return f"run:{run_id}"


def topic_of(run_id: str) -> str:
    """Return the doorbell topic that rings when the run is cancelled or cleared."""
    return f"sheet/{_collection(run_id)}"


async def cancellation(
    project: Project, run_id: str, warn: Warn | None = None
) -> Cancellation | None:
    """Return the run's cancellation, if it has one.

    A cancellation that fails verification still stops the run, under a reason of the daemon's own.
    An error would not: `cancel check --exit-code` and a running command both go on after one.
    """
    stand_in = None

    async def on_forgery(warning: str) -> None:
        nonlocal stand_in
        reason = "Its cancellation failed verification: it was altered or damaged in Redis."
        now = datetime.now(UTC).replace(microsecond=0)
        stand_in = Cancellation(run_id=run_id, reason=reason, by=SYSTEM, timestamp=now)
        if warn:
            await warn(f"{warning} The run stays cancelled until `rhizoctl cancel clear {run_id}`.")

    transaction = Transaction(project, _collection(run_id), warn=on_forgery)
    return await transaction.get(Cancellation, "token") or stand_in


async def require_live(project: Project, run_id: str | None) -> None:
    """Raise `run_cancelled` if a run is given and has been cancelled."""
    if run_id and (token := await cancellation(project, run_id)):
        raise token.refusal()


class CancelRunParams(AgentParams):
    run_id: RunId
    reason: str = Field("Cancelled by orchestrator", min_length=1, max_length=1000)
    ttl: Seconds = 3600


@shared_method("run.cancel")
async def cancel(holder: Holder, params: CancelRunParams) -> Cancellation:
    """Cancel a run. Agents that hold its work are interrupted, and its commands are stopped."""
    agent, run_id = await holder.agent(params.agent), params.run_id
    project, now = agent.project, datetime.now(UTC).replace(microsecond=0)
    token = Cancellation(run_id=run_id, reason=params.reason, by=agent.name, timestamp=now)
    token.sig = signature_of(project.seal(token, _collection(run_id)))

    async def decide(transaction: Transaction) -> Cancellation:
        transaction.put(token, "token")
        transaction.expire_in(params.ttl)
        transaction.emit("run.cancelled", run_id=run_id, agent=agent.name)
        return token

    name = _collection(run_id)
    token = await transactions.change(
        holder.daemon, project, name, params.request_id, Cancellation, decide
    )
    for lease in await look(project):
        if lease.run_id == run_id and not lease.command:
            await send_methods.tell(
                holder.daemon,
                Agent(project, lease.holder),
                f"Run '{run_id}' was cancelled by {agent.name}",
                f"Stop working on {lease.place.label}. The reason given: {token.reason}",
                about=f"{token.sig} {lease.fencing_token}",
                urgency="immediate",
            )
    return token


class RunParams(Params):
    run_id: RunId


@shared_method("run.check")
async def check(holder: Holder, params: RunParams) -> Cancellation | None:
    """A run's cancellation, or null if it may go on."""
    return await cancellation(await holder.project(), params.run_id, holder.warn)


class RunCleared(Model):
    run_id: str
    cancelled: bool = False


@shared_method("run.clear")
async def clear(holder: Holder, params: RunParams) -> RunCleared:
    """Take back a run's cancellation, if it has one."""

    async def decide(transaction: Transaction) -> RunCleared:
        transaction.erase()
        transaction.emit("run.cleared", run_id=params.run_id)
        return RunCleared(run_id=params.run_id)

    project, name = await holder.project(), _collection(params.run_id)
    return await transactions.change(
        holder.daemon, project, name, params.request_id, RunCleared, decide
    )
