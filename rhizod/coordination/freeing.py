"""Taking away a lease that one has just looked at."""

from pydantic import Field

from rhizod.agents.caller import Caller
from rhizod.coordination import holding
from rhizod.coordination.lease import Lease
from rhizod.rpc.errors import Refused
from rhizod.rpc.registry import Params, method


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
