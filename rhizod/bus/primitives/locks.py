"""Locks: on any name, or with `file:` on a path, a folder or a glob."""

import math
import random
from functools import partial
from typing import Self

import trio
from pydantic import Field

from rhizod.base import disk, names
from rhizod.base.rpc.errors import Invalid, Refused
from rhizod.base.rpc.registry import Params, method
from rhizod.bus.leases import cancellations, lease_steps, scripts
from rhizod.bus.leases.lease import Lease, Resource, Seconds, lease_on, look
from rhizod.bus.leases.lease_steps import ProofParams, WaitingBidParams
from rhizod.bus.leases.renewal import Renewer
from rhizod.bus.primitives import file_locks
from rhizod.bus.primitives.file_locks import Lock
from rhizod.bus.primitives.lock_paths import PathResolver, Pattern
from rhizod.core.agents.caller import AgentParams, Caller
from rhizod.core.agents.presence import Presence
from rhizod.core.sharing.holder import Holder, require_home
from rhizod.core.sharing.home_calls import home_call, shared_method
from rhizod.core.sharing.homes import Homes
from rhizod.core.store.project import Project

FILE = "file:"


class LockParams(Params):
    name: str = Field(description="Any name, or `file:` and a path, a folder or a glob.")

    async def candidates(self, holder: Holder) -> list[tuple[Resource, Pattern | None]]:
        """Return the resources that the name may mean, the likeliest first.

        A file lock's resource comes with its pattern.
        """
        project, name = await holder.project(), self.name.strip()
        if not name.lower().startswith(FILE):
            return [(Resource("lock", _normalise_name(project, name)), None)]
        path, limit = name[len(FILE) :], project.settings.max_name_length
        if holder.guest:  # the guest has resolved the path, and must not probe this host's disk
            pattern = Pattern.as_written(path, limit)
            return [(Resource("file", pattern.scope), pattern)]
        path_context = file_locks.path_context(holder.daemon, project, holder.cwd)
        found = await disk.read(
            holder.cwd or "/", lambda: PathResolver(path_context).candidates(path, limit)
        )
        return [(Resource("file", pattern.scope), pattern) for pattern in found]

    async def held_resource(self, holder: Holder, proof: dict[str, str]) -> Resource:
        """Return the meaning of the name that the caller holds, or else the likeliest.

        Creating or removing a file can change which meaning is the likeliest.
        """
        resources = [resource for resource, _ in await self.candidates(holder)]
        leases = await look(await holder.project(), *resources) if resources[1:] else []
        ours = {lease.place for lease in leases if lease_steps.proves(proof, lease)}
        return next((each for each in resources if each in ours), resources[0])

    async def for_home(self, holder: Holder) -> Self:
        """Resolve a `file:` path on this host, because the home cannot read its disk."""
        candidates = dict(reversed(found := await self.candidates(holder)))
        proof = await self.optional_proof(holder)
        pattern = candidates[await self.held_resource(holder, proof) if proof else found[0][0]]
        return self.model_copy(update={"name": FILE + pattern.written}) if pattern else self

    async def optional_proof(self, holder: Holder) -> dict[str, str] | None:
        """Return the caller's proof of holding the lock, if this method takes one."""
        return await self.proof(holder) if isinstance(self, ProofParams) else None


def _normalise_name(project: Project, name: str) -> str:
    """Normalise the name of a lock that is not on a file. It may have parts: `deploy/staging`."""
    names.check_length(name, "lock", project.settings.max_name_length)
    try:
        return "/".join(project.normalise(part, "lock") for part in name.split("/"))
    except Invalid as error:
        hint = f"{error.hint} To lock a path, write file:PATH."
        raise Invalid(error.code, f"{name!r} is not a valid lock name.", hint) from None


class AcquireLockParams(LockParams, WaitingBidParams):
    ttl: Seconds = 30
    reason: str = Field("", max_length=200, description="Shown to those whom it keeps out.")


@method("lock.acquire", waits=True)
async def acquire(caller: Caller, params: AcquireLockParams) -> Lease:
    """Take a lock. If it is held, even under the caller's name, the error `held` says by whom."""
    if caller.daemon.service(Homes).of(await caller.project()):
        resource, pattern = (await params.candidates(caller))[0]
        if pattern:
            return await _acquire_as_guest(caller, params, resource, pattern)
    return await _acquire(caller, params)


@home_call("lock.acquire", waits=True)
async def _acquire(holder: Holder, params: AcquireLockParams) -> Lease:
    resource, pattern = (await params.candidates(holder))[0]
    path = pattern.for_lua() if pattern else None
    bid = await params.bid(holder, resource, params.ttl, reason=params.reason, path=path)
    if not pattern or holder.guest:
        return await lease_steps.acquire(holder, bid, params)
    held_elsewhere = partial(_held_elsewhere, holder, resource, pattern)
    return await lease_steps.acquire(holder, bid, params, held_elsewhere)


async def _acquire_as_guest(
    caller: Caller, params: AcquireLockParams, resource: Resource, pattern: Pattern
) -> Lease:
    """Take a file lock at the project's home.

    The home cannot see this host's other projects, so their locks are checked here, before and
    after the grant.
    """
    agent, has_warned = await caller.agent(params.agent), False
    deadline = trio.current_time() + ((params.timeout or math.inf) if params.wait else 0)
    held_elsewhere = partial(_held_elsewhere, caller, resource, pattern)
    while True:
        if not (refusal := await held_elsewhere()):
            lease = await _acquire(caller, params)
            free, token = caller.daemon.service(Renewer).free, lease.fencing_token
            give_back = partial(free, agent.project, lease.resource, token, "returned")
            try:
                if not (refusal := await held_elsewhere()):
                    return lease
            except BaseException:
                if not caller.daemon.stopping.is_set():  # after a restart, the caller asks again
                    caller.daemon.spawn(give_back)
                raise
            with trio.CancelScope(shield=True):
                await give_back()
        pause = lease_steps.OTHER_PROJECT_POLL * random.random()
        if (left := deadline - trio.current_time() - pause) <= 0:
            raise refusal
        if not has_warned:
            await caller.warn(f"{refusal.message} Waiting.")
        has_warned, params.timeout = True, params.timeout and left
        with caller.daemon.service(Presence).waiting(agent):
            await trio.sleep(pause)
        if params.run_id and (
            ended := await cancellations.check(
                caller, cancellations.RunParams(run_id=params.run_id)
            )
        ):
            raise ended.refusal()


async def _held_elsewhere(holder: Holder, resource: Resource, pattern: Pattern) -> Refused | None:
    """Return the `held` error if a lock in another project overlaps the pattern."""
    found = await file_locks.in_other_projects(holder.daemon, await holder.project(), [pattern])
    lock = found.get(pattern)
    return lease_steps.held_by_another(resource, lock, lock.address) if lock else None


class RenewLockParams(LockParams, ProofParams):
    ttl: Seconds | None = None
    keep: bool = Field(False, description="From now on, renew it while its owner lives.")


@shared_method("lock.renew")
async def renew(holder: Holder, params: RenewLockParams) -> Lease:
    """Make a held lock last `ttl` seconds from now, by default as long as before."""
    resource = await params.held_resource(holder, await params.proof(holder))
    return await lease_steps.renew(holder, resource, params, params.ttl, keep=params.keep)


class ReleaseLockParams(LockParams, ProofParams):
    force: bool = Field(False, description="Free it whoever holds it. The holder is told.")


@shared_method("lock.release")
async def release(holder: Holder, params: ReleaseLockParams) -> Lease:
    """Give up a lock."""
    proof = await params.proof(holder)
    resource = await params.held_resource(holder, proof)
    if not params.force:
        return (await lease_steps.release_held(holder, resource, params))[0]
    require_home(holder, "free a lock by force")
    project = await holder.project()
    found = await scripts.release(
        project, params.request_id, resource=str(resource), proof=None, why="freed"
    )
    if lease := Lease.of(project, found.get("lease")):
        return lease
    raise lease_steps.not_held(resource, proof, None)


class CheckLockParams(LockParams):
    token: int

    async def optional_proof(self, holder: Holder) -> dict[str, str]:
        return {"token": str(self.token)}


@shared_method("lock.check")
async def check(holder: Holder, params: CheckLockParams) -> Lease:
    """The lock, if this token still holds it. Otherwise an error."""
    proof = {"token": str(params.token)}
    resource = await params.held_resource(holder, proof)
    lease = await lease_on(await holder.project(), resource)
    if not lease or lease.fencing_token != params.token:
        raise lease_steps.not_held(resource, proof, lease)
    return lease


@shared_method("lock.list")
async def list_locks(holder: Holder, params: Params) -> list[Lease]:
    """The locks that are held, by name."""
    return [each for each in await look(await holder.project()) if each.kind in ("lock", "file")]


class FindConflictsParams(AgentParams):
    paths: list[str] = Field(max_length=100_000, description="Absolute, or relative to `cwd`.")


@method("lock.conflicts")
async def conflicts(caller: Caller, params: FindConflictsParams) -> list[Lock]:
    """Other agents' file locks on these paths."""
    agent = await caller.identify(params.agent)
    if stale := caller.daemon.service(Homes).why_stale(agent.project):
        await caller.warn(stale)
    path_context = file_locks.path_context(caller.daemon, agent.project, caller.cwd)
    return await file_locks.conflicting_locks(
        caller.daemon, agent, await file_locks.named(path_context, params.paths)
    )
