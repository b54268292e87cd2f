"""Leaders: one agent at a time in a role, and standbys that take over when it dies."""

from typing import Literal

from pydantic import Field

from rhizod.base.names import Who
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases import lease_steps
from rhizod.bus.leases.lease import Lease, Resource, Seconds, Terms, lease_on
from rhizod.bus.leases.lease_steps import ProofParams, WaitingBidParams
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import shared_method
from rhizod.core.store.sealer import signature_of


class RoleParams(Params):
    role: str

    async def resource(self, holder: Holder) -> Resource:
        return Resource("leader", (await holder.project()).normalise(self.role, "role"))


class AcquireRoleParams(RoleParams, WaitingBidParams):
    lease: Seconds = 30


@shared_method("leader.acquire", waits=True)
async def acquire(holder: Holder, params: AcquireRoleParams) -> Lease:
    """Become the leader or, with `wait`, stand by until the role is free."""
    bid = await params.bid(holder, await params.resource(holder), params.lease)
    return await lease_steps.acquire(holder, bid, params)


class RenewRoleParams(RoleParams, ProofParams):
    lease: Seconds | None = None


@shared_method("leader.renew")
async def renew(holder: Holder, params: RenewRoleParams) -> Lease:
    """Lead for `lease` seconds from now, by default as long as before."""
    return await lease_steps.renew(holder, await params.resource(holder), params, params.lease)


class Leadership(Model):
    role: str
    leader: Who = Field(default="", description="Empty if the role is vacant.")
    status: Literal["active", "vacant"] = "vacant"
    ttl: int = 0
    acquired_at: int | None = None
    lease_sec: int | None = None
    fencing_token: int | None = None
    sig: str | None = None


class ResignRoleParams(RoleParams, ProofParams):
    pass


@shared_method("leader.resign")
async def resign(holder: Holder, params: ResignRoleParams) -> Leadership:
    """Give up a role. It is no error if the role is vacant already."""
    role = await params.resource(holder)
    try:
        await lease_steps.release_held(holder, role, params)
    except Refused as refusal:
        if refusal.code != "not_held":
            raise
    return Leadership(role=role.scope)


@shared_method("leader.status")
async def status(holder: Holder, params: RoleParams) -> Leadership:
    """Who leads, and for how much longer."""
    project, role = await holder.project(), await params.resource(holder)
    if not (lease := await lease_on(project, role)):
        return Leadership(role=role.scope)
    return Leadership(
        role=role.scope,
        leader=lease.holder,
        status="active",
        sig=signature_of(Terms(holder=lease.holder).seal(project, role.kind, role.scope)),
        **lease.model_dump(include={"ttl", "acquired_at", "lease_sec", "fencing_token"}),
    )
