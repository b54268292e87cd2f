"""Locks: on any name, or with `file:` on a path, a folder or a glob."""

from pydantic import Field

from rhizod import names
from rhizod.agents.caller import Acting, Caller
from rhizod.coordination import holding, paths
from rhizod.coordination.holding import Proving, Queueing
from rhizod.coordination.lease import Lease, Resource, Seconds, lease_on, look
from rhizod.coordination.paths import Pattern
from rhizod.rpc.errors import Invalid
from rhizod.rpc.registry import Params, method
from rhizod.store.project import Project
from rhizod.store.scripts import Script

_CONFLICTS = Script("coordination/conflicts")

FILE = "file:"


class Named(Params):
    name: str = Field(description="Any name, or `file:` and a path, a folder or a glob.")

    async def readings(self, caller: Caller) -> list[tuple[Resource, Pattern | None]]:
        project, name = await caller.project(), self.name.strip()
        if not name.lower().startswith(FILE):
            return [(Resource("lock", _plain(project, name)), None)]
        found = paths.readings(caller.cwd, name[len(FILE) :], project.settings.max_name_length)
        return [(Resource("file", pattern.scope), pattern) for pattern in found]

    async def held(self, caller: Caller, proof: dict[str, str]) -> Resource:
        """The reading that the caller holds, since making or removing a file changes the first."""
        resources = [resource for resource, _ in await self.readings(caller)]
        leases = await look(await caller.project(), *resources) if resources[1:] else []
        ours = {lease.place for lease in leases if holding.proves(proof, lease)}
        return next((each for each in resources if each in ours), resources[0])


def _plain(project: Project, name: str) -> str:
    """Unlike other names, a lock's may have parts, as in `deploy/staging`."""
    names.check_length(name, "lock", project.settings.max_name_length)
    try:
        return "/".join(project.normalise(part, "lock") for part in name.split("/"))
    except Invalid as error:
        hint = f"{error.hint} To lock a path, write file:PATH."
        raise Invalid(error.code, f"{name!r} is not a valid lock name.", hint) from None


class Acquire(Named, Queueing):
    ttl: Seconds = 30
    reason: str = Field("", max_length=200, description="Shown to those whom it keeps out.")


@method("lock.acquire", waits=True)
async def acquire(caller: Caller, params: Acquire) -> Lease:
    """Take a lock. If it is held, even under the caller's name, the error `held` says by whom."""
    resource, pattern = (await params.readings(caller))[0]
    path = pattern.for_lua() if pattern else None
    bid = await params.bid(caller, resource, params.ttl, reason=params.reason, path=path)
    return await holding.acquire(caller, bid, params)


class Renew(Named, Proving):
    ttl: Seconds | None = None
    keep: bool = Field(False, description="From now on, renew it while its owner lives.")


@method("lock.renew")
async def renew(caller: Caller, params: Renew) -> Lease:
    """Make a held lock last `ttl` seconds from now, by default as long as before."""
    resource = await params.held(caller, await params.proof(caller))
    return await holding.renew(caller, resource, params, params.ttl, keep=params.keep)


class Release(Named, Proving):
    force: bool = Field(False, description="Free it whoever holds it. The holder is told.")


@method("lock.release")
async def release(caller: Caller, params: Release) -> Lease:
    """Give up a lock."""
    proof = await params.proof(caller)
    resource = await params.held(caller, proof)
    if not params.force:
        return (await holding.let_go(caller, holding.RELEASE, resource, params, why="released"))[0]
    project = await caller.project()
    found = await project.run(
        holding.RELEASE, params.request_id, resource=str(resource), why="freed"
    )
    if lease := Lease.of(project, found.get("lease")):
        return lease
    raise holding.not_held(resource, proof, None)


class Check(Named):
    token: int


@method("lock.check")
async def check(caller: Caller, params: Check) -> Lease:
    """The lock, if this token still holds it. Otherwise an error."""
    proof = {"token": str(params.token)}
    resource = await params.held(caller, proof)
    lease = await lease_on(await caller.project(), resource)
    if not lease or lease.fencing_token != params.token:
        raise holding.not_held(resource, proof, lease)
    return lease


@method("lock.list")
async def list_locks(caller: Caller, params: Params) -> list[Lease]:
    """The locks that are held, by name."""
    return [each for each in await look(await caller.project()) if each.kind in ("lock", "file")]


class Lock(Lease):
    path: str = Field(description="The path that it covers, of those asked about.")


async def in_the_way(project: Project, files: list[str], *, of: str) -> list[Lock]:
    """Other agents' locks on these files, each given relative to its worktree's root."""
    if not files:
        return []
    patterns = [Pattern(file).for_lua() for file in files]
    rows = await project.run(_CONFLICTS, paths=patterns, agent=of)
    leases = (Lease.of(project, row) for row in rows)
    return [Lock(**each.__dict__, path=f) for f, each in zip(files, leases, strict=True) if each]


class Conflicts(Acting):
    paths: list[str] = Field(max_length=100_000, description="Absolute, or relative to `cwd`.")


@method("lock.conflicts")
async def conflicts(caller: Caller, params: Conflicts) -> list[Lock]:
    """Other agents' file locks on these paths."""
    agent, cwd = await caller.identify(params.agent), caller.cwd
    files = [(paths.in_worktree(cwd, path) if cwd else None) or path for path in params.paths]
    return await in_the_way(agent.project, files, of=agent.name)
