"""Leases of any kind, seen from outside: listing, watching and freeing them."""

from typing import Literal

from pydantic import Field

from rhizod.agents.caller import Caller
from rhizod.coordination import holding, runs
from rhizod.coordination.lease import Lease, lease_on, look
from rhizod.rpc.errors import Refused
from rhizod.rpc.registry import Model, Params, method
from rhizod.store.project import Again


@method("lease.list")
async def list_leases(caller: Caller, params: Params) -> list[Lease]:
    """Every live lease in the project: locks, claims, tasks, steps, floors and leaders."""
    return await look(await caller.project())


class Watch(Params):
    resource: str = Field(max_length=4096)
    token: int
    run_id: runs.RunId | None = None
    timeout: float = Field(gt=0, description="Seconds after which to answer `held`.")


class Standing(Model):
    state: Literal["held", "lost", "cancelled"]
    seconds_left: int = Field(description="Rounded up.")


@method("lease.watch", waits=True)
async def watch(caller: Caller, params: Watch) -> Standing:
    """Wait until a lease is lost, or its run is cancelled."""
    project = await caller.project()

    async def standing() -> Standing:
        lease = await lease_on(project, params.resource)
        if not lease or lease.fencing_token != params.token:
            return Standing(state="lost", seconds_left=0)
        cancelled = params.run_id and await runs.cancellation(project, params.run_id)
        return Standing(state="cancelled" if cancelled else "held", seconds_left=lease.ttl)

    async def change() -> Standing | Again:
        return Again() if (found := await standing()).state == "held" else found

    topics = [f"lease/{params.resource}", runs.topic_of(params.run_id or "")]
    return await project.wait(topics, change, params.timeout) or await standing()


class Free(Params):
    resource: str = Field(max_length=4096, description="As `lease.list` gives it.")
    token: int = Field(description="Its fencing token, so that a later holder is left alone.")


@method("lease.free")
async def free(caller: Caller, params: Free) -> Lease:
    """End anybody's lease by force. The holder is told."""
    project, proof = await caller.project(), {"token": str(params.token)}
    found = await project.run(
        holding.RELEASE, params.request_id, resource=params.resource, proof=proof, why="freed"
    )
    if found.get("done") and (lease := Lease.of(project, found["lease"])):
        return lease
    message = "That lease has ended or changed hands, so nothing was freed."
    raise Refused("lease_changed", message, "Look again, with `rhizoctl locks`.")
