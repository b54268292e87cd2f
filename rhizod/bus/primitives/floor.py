"""The floor: whose turn it is to speak in a room."""

from pydantic import Field

from rhizod.base.names import Who
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases import lease_steps, scripts
from rhizod.bus.leases.lease import Bid, Lease, Resource, Seconds, Terms, lease_on
from rhizod.bus.leases.lease_steps import ProofParams, WaitingBidParams
from rhizod.bus.leases.renewal import Renewer
from rhizod.bus.mail import send_methods
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.wording import Wording
from rhizod.core.sharing.holder import Holder, require_home
from rhizod.core.sharing.home_calls import shared_method

DEFAULT_LEASE = 60


class FloorParams(Params):
    room: str

    async def floor(self, holder: Holder) -> Resource:
        return Resource("floor", (await holder.project()).normalise(self.room, "room"))


class RequestFloorParams(FloorParams, WaitingBidParams):
    lease: Seconds = DEFAULT_LEASE
    wait: bool = Field(True, description="Wait for it, in fair order.")


@shared_method("floor.request", waits=True)
async def request(holder: Holder, params: RequestFloorParams) -> Lease:
    """Take the floor, or take up one that was passed to the holder."""
    bid = await params.bid(holder, await params.floor(holder), params.lease)
    return await lease_steps.acquire(holder, bid, params)


class RenewFloorParams(FloorParams, ProofParams):
    lease: Seconds | None = None


@shared_method("floor.renew")
async def renew(holder: Holder, params: RenewFloorParams) -> Lease:
    """Keep the floor for `lease` seconds from now, by default as long as before."""
    return await lease_steps.renew(holder, await params.floor(holder), params, params.lease)


class YieldFloorParams(FloorParams, ProofParams):
    to: Who | None = Field(None, description="Who gets it. Unset means the first in line.")
    lease: Seconds | None = Field(None, description="Unset means what that agent asked for.")
    force: bool = Field(False, description="Take it from whoever holds it.")


class FloorYielded(Model):
    room: str
    passed_to: Who | None


@shared_method("floor.yield")
async def yield_floor(holder: Holder, params: YieldFloorParams) -> FloorYielded:
    """Hand the floor on. An agent that gets it without having asked is told."""
    if params.force:
        require_home(holder, "take the floor by force")
    floor, agent = await params.floor(holder), await holder.agent(params.agent)
    project, daemon, renewer = agent.project, holder.daemon, holder.daemon.service(Renewer)
    proof, recipient = await params.proof(holder), None
    if params.to:
        named = Agent(project, project.member_named(params.to, "agent"))
        owner = lease_steps.owner_of(daemon, named)
        recipient = Bid(named, floor, DEFAULT_LEASE, params.request_id, owner)
    with renewer.ending(project, str(floor)):
        found = await scripts.pass_floor(
            project,
            params.request_id,
            bid={"kind": floor.kind, "scope": floor.scope, **proof},
            proof=None if params.force else proof,
            successor=lease_steps.for_lua(daemon, recipient) if recipient else None,
            ttl=params.lease and params.lease * 1000,
        )
        former = Lease.of(project, found.get("lease"))
        if not found.get("done"):
            raise lease_steps.not_held(floor, proof, former)
        if former and lease_steps.proves(proof, former):
            renewer.forget(project, former.fencing_token)
    project.ring("lost")
    passed = Lease.of(project, found.get("granted"))
    if recipient and passed and found["granted"]["passed"]:
        lease_steps.accept(daemon, recipient, found["granted"])
        step = f"When done, run `rhizoctl floor yield {floor.scope}`."
        await send_methods.tell(
            daemon,
            recipient.agent,
            f"{agent.name} passed you {floor.label}",
            f"It is yours for {passed.lease_sec} s. {Wording.of(daemon, recipient.agent)(step)}",
            about=f"passed {project.key} {passed.fencing_token}",
        )
    return FloorYielded(room=floor.scope, passed_to=passed.holder if passed else None)


class FloorStatus(Model):
    room: str
    holder: Who = Field(description="Empty if the floor is free.")
    ttl: int
    waiters: list[Who]


@shared_method("floor.status")
async def status(holder: Holder, params: FloorParams) -> FloorStatus:
    """Who has the floor, and who waits for it."""
    project, floor = await holder.project(), await params.floor(holder)
    lease = await lease_on(project, floor)
    bids = await scripts.waiters(project, kind=floor.kind, scope=floor.scope)
    return FloorStatus(
        room=floor.scope,
        holder=lease.holder if lease else "",
        ttl=lease.ttl if lease else 0,
        waiters=[terms.holder for bid in bids if (terms := Terms.of(project, bid))],
    )
