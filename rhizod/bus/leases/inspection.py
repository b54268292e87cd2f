"""Methods that list, watch and free leases of any kind."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Literal

import trio
from pydantic import Field

from rhizoctl.common import platforms
from rhizod.base.rpc.errors import Refused, RhizoError
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.leases import cancellations, scripts
from rhizod.bus.leases.lease import Lease, lease_on, look
from rhizod.bus.leases.renewal import Renewer
from rhizod.core.agents.caller import Caller
from rhizod.core.sharing.holder import Holder, require_home
from rhizod.core.sharing.home_calls import home_call, shared_method
from rhizod.core.store.project import Again, Project

CHECK_TIMEOUT = 1


@shared_method("lease.list")
async def list_leases(holder: Holder, params: Params) -> list[Lease]:
    """Every live lease in the project: locks, claims, tasks, steps, floors and leaders."""
    return await look(await holder.project())


class WatchLeaseParams(Params):
    resource: str = Field(max_length=4096)
    token: int
    run_id: cancellations.RunId | None = None
    timeout: float = Field(gt=0, description="Seconds after which to answer `held`.")


class LeaseState(Model):
    state: Literal["held", "lost", "cancelled"]
    seconds_left: int = Field(description="Rounded up.")


@method("lease.watch", waits=True)
async def watch(caller: Caller, params: WatchLeaseParams) -> LeaseState:
    """Wait until a lease is lost, or its run is cancelled."""
    project, renewer = await caller.project(), caller.daemon.service(Renewer)
    if not ((tracked := renewer.get(project, params.token)) and tracked.give_up_at):
        return await _watch_at_home(caller, params)

    def left() -> float:
        """Return the seconds left by the guest's own clock, which needs no link to the home."""
        now = renewer.get(project, params.token)
        return (now.give_up_at or 0) - platforms.uptime() if now and not now.void else 0

    async def read_state() -> LeaseState:
        cancelled = None
        with suppress(RhizoError), trio.move_on_after(min(CHECK_TIMEOUT, max(left(), 0))):
            cancelled = params.run_id and await cancellations.check(
                caller, cancellations.RunParams(run_id=params.run_id)
            )
        if (seconds := math.ceil(left())) <= 0:
            return LeaseState(state="lost", seconds_left=0)
        return LeaseState(state="cancelled" if cancelled else "held", seconds_left=seconds)

    return await _until_changed(project, params, read_state)


@home_call("lease.watch", waits=True)
async def _watch_at_home(holder: Holder, params: WatchLeaseParams) -> LeaseState:
    project = await holder.project()

    async def read_state() -> LeaseState:
        lease = await lease_on(project, params.resource)
        if not lease or lease.fencing_token != params.token:
            return LeaseState(state="lost", seconds_left=0)
        cancelled = params.run_id and await cancellations.cancellation(project, params.run_id)
        return LeaseState(state="cancelled" if cancelled else "held", seconds_left=lease.ttl)

    return await _until_changed(project, params, read_state)


async def _until_changed(
    project: Project, params: WatchLeaseParams, read_state: Callable[[], Awaitable[LeaseState]]
) -> LeaseState:
    """Wait until the lease's state is no longer `held`, or the timeout passes."""

    async def change() -> LeaseState | Again:
        return Again() if (found := await read_state()).state == "held" else found

    topics = [f"lease/{params.resource}", cancellations.topic_of(params.run_id or "")]
    return await project.wait(topics, change, params.timeout) or await read_state()


class FreeLeaseParams(Params):
    resource: str = Field(max_length=4096, description="As `lease.list` gives it.")
    token: int = Field(description="Its fencing token, so that a later holder is left alone.")


@shared_method("lease.free")
async def free(holder: Holder, params: FreeLeaseParams) -> Lease:
    """End anybody's lease by force. The holder is told."""
    require_home(holder, "free a lease by force")
    project, proof = await holder.project(), {"token": str(params.token)}
    found = await scripts.release(
        project, params.request_id, resource=params.resource, proof=proof, why="freed"
    )
    if found.get("done") and (lease := Lease.of(project, found["lease"])):
        return lease
    message = "That lease has ended or changed hands, so nothing was freed."
    raise Refused("lease_changed", message, "Look again, with `rhizoctl locks`.")
