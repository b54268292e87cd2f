"""The floor: whose turn it is to speak in a room."""

from typing import Any

from pydantic import Field

from rhizod.agents.caller import Caller
from rhizod.agents.roster import Agent
from rhizod.coordination import holding
from rhizod.coordination.holding import Proving, Queueing
from rhizod.coordination.lease import Bid, Lease, Resource, Seconds, Terms, lease_on
from rhizod.coordination.renewal import Keeper
from rhizod.mail import mailbox
from rhizod.rpc.registry import Model, Params, method
from rhizod.store.scripts import Script

_PASS = Script("coordination/pass")
_WAITERS = Script("coordination/waiters")

DEFAULT_LEASE = 60


class Room(Params):
    room: str

    async def floor(self, caller: Caller) -> Resource:
        return Resource("floor", (await caller.project()).normalise(self.room, "room"))


class Request(Room, Queueing):
    lease: Seconds = DEFAULT_LEASE
    wait: bool = Field(True, description="Wait for it, in fair order.")


@method("floor.request", waits=True)
async def request(caller: Caller, params: Request) -> Lease:
    """Take the floor, or take up one that was passed to the caller."""
    bid = await params.bid(caller, await params.floor(caller), params.lease)
    return await holding.acquire(caller, bid, params)


class Renew(Room, Proving):
    lease: Seconds | None = None


@method("floor.renew")
async def renew(caller: Caller, params: Renew) -> Lease:
    """Keep the floor for `lease` seconds from now, by default as long as before."""
    return await holding.renew(caller, await params.floor(caller), params, params.lease)


class Yield(Room, Proving):
    to: str | None = Field(None, description="Who gets it. Unset means the first in line.")
    lease: Seconds | None = Field(None, description="Unset means what that agent asked for.")
    force: bool = Field(False, description="Take it from whoever holds it.")


class Yielded(Model):
    room: str
    passed_to: str | None


@method("floor.yield")
async def yield_floor(caller: Caller, params: Yield) -> Yielded:
    """Hand the floor on. An agent that gets it without having asked is told."""
    floor, agent = await params.floor(caller), await caller.agent(params.agent)
    project, daemon, keeper = agent.project, caller.daemon, caller.daemon.part(Keeper)
    proof, heir = await params.proof(caller), None
    if params.to:
        named = Agent(project, project.normalise(params.to, "agent"))
        owner = holding.owner_of(daemon, named)
        heir = Bid(named, floor, DEFAULT_LEASE, params.request_id, owner)
    with keeper.ending(project, str(floor)):
        found: dict[str, Any] = await project.run(
            _PASS,
            params.request_id,
            bid={"kind": floor.kind, "scope": floor.scope, **proof},
            proof=None if params.force else proof,
            heir=heir and holding.for_lua(daemon, heir),
            ttl=params.lease and params.lease * 1000,
        )
        former = Lease.of(project, found.get("lease"))
        if not found.get("done"):
            raise holding.not_held(floor, proof, former)
        if former and holding.proves(proof, former):
            keeper.forget(project, former.fencing_token)
    project.server.doorbell.ring(project.space, ["lost"])
    passed = Lease.of(project, found.get("granted"))
    if heir and passed and found["granted"]["passed"]:
        holding.accept(daemon, heir, found["granted"])
        await mailbox.tell(
            heir.agent,
            f"{agent.name} passed you {floor.label}",
            f"It is yours for {passed.lease_sec} s. When done: rhizoctl floor yield {floor.scope}",
            about=f"passed {project.key} {passed.fencing_token}",
        )
    return Yielded(room=floor.scope, passed_to=passed.holder if passed else None)


class Floor(Model):
    room: str
    holder: str = Field(description="Empty if the floor is free.")
    ttl: int
    waiters: list[str]


@method("floor.status")
async def status(caller: Caller, params: Room) -> Floor:
    """Who has the floor, and who waits for it."""
    project, floor = await caller.project(), await params.floor(caller)
    lease = await lease_on(project, floor)
    bids = await project.run(_WAITERS, kind=floor.kind, scope=floor.scope)
    return Floor(
        room=floor.scope,
        holder=lease.holder if lease else "",
        ttl=lease.ttl if lease else 0,
        waiters=[terms.holder for bid in bids if (terms := Terms.of(project, bid))],
    )
