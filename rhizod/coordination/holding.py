"""The steps that every leased thing shares: bid, wait in line, renew and let go."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import trio
from pydantic import Field

from rhizod.agents.caller import Acting, Caller
from rhizod.agents.presence import Presence
from rhizod.agents.process import Process
from rhizod.agents.roster import Agent
from rhizod.coordination import runs
from rhizod.coordination.lease import Bid, Lease, Resource, Terms, Token
from rhizod.coordination.renewal import Keeper
from rhizod.daemon.runtime import Daemon
from rhizod.rpc.errors import Refused, RhizoError
from rhizod.store.project import Again, Project
from rhizod.store.scripts import Script

T = TypeVar("T")

_ACQUIRE = Script("coordination/acquire")
_WITHDRAW = Script("coordination/withdraw")
_RENEW = Script("coordination/renew")
RELEASE = Script("coordination/release")

WITHDRAW_PATIENCE = 1


class Bidding(Acting):
    keep: bool = Field(False, description="Renew it for as long as the caller's owner lives.")
    command: bool = Field(
        False, description="The calling process holds it: it is kept until that lets go or ends."
    )
    run_id: runs.RunId | None = Field(None, description="Give up if this run is cancelled.")

    async def bid(self, caller: Caller, resource: Resource, seconds: int, **more: Any) -> Bid:
        agent = await caller.agent(self.agent)
        owner = caller.owner or owner_of(caller.daemon, agent)
        if self.command:
            owner = caller.part(_own_process)
        if self.keep and not owner:
            await caller.warn(
                "With no terminal, harness or RHIZO_OWNER_PID to follow, --keep cannot renew it."
            )
        keep, ticket = self.keep or self.command, self.request_id
        return Bid(
            agent, resource, seconds, ticket, owner, keep, self.command, run_id=self.run_id, **more
        )


class Queueing(Bidding):
    wait: bool = Field(False, description="Wait for it, in fair order.")
    timeout: float | None = Field(None, ge=0, description="Seconds to wait; 0 or unset, for ever.")


class Proving(Acting):
    token: Token = None

    async def proof(self, caller: Caller) -> dict[str, str]:
        if self.token:  # it stands alone, and so outlasts a change of name
            return {"token": str(self.token)}
        return {"holder": (await caller.agent(self.agent)).name}


def _own_process(caller: Caller) -> Process | None:
    return Process.find(caller.connection.pid)


def for_lua(daemon: Daemon, bid: Bid) -> dict[str, Any]:
    return bid.for_lua(daemon.part(Keeper).highest_token)


def accept(daemon: Daemon, bid: Bid, granted: dict[str, Any]) -> Lease:
    """Begin to keep a lease that a script has granted."""
    if not (lease := Lease.of(bid.agent.project, granted)):
        raise Refused("forged_lease", "The lease failed verification.", "Ask for it again.")
    daemon.part(Keeper).keep(bid, lease)
    return lease


async def strive(
    caller: Caller,
    bid: Bid,
    topics: list[str],
    attempt: Callable[[], Awaitable[T | Again]],
    timeout: float,
) -> T | None:
    """Repeat `attempt` until it wins. A bid that is cancelled or fails leaves nothing behind."""
    project = bid.agent.project

    async def attempt_unless_cancelled() -> T | Again:
        await runs.require_live(project, bid.run_id)
        if not isinstance(outcome := await attempt(), Again):
            await runs.require_live(project, bid.run_id)
        return outcome

    topics = [*topics, runs.topic_of(bid.run_id)] if bid.run_id else topics
    try:
        with caller.daemon.part(Presence).waiting(bid.agent):
            return await project.wait(topics, attempt_unless_cancelled, timeout)
    except BaseException:
        if not caller.daemon.stopping.is_set():  # else the caller comes back for its place
            await _withdraw(caller.daemon, bid)
        raise


async def _withdraw(daemon: Daemon, bid: Bid) -> None:
    """Now if the store answers, so that the caller's next call finds it done; else later."""
    project = bid.agent.project

    async def withdraw() -> None:
        if token := await project.run(_WITHDRAW, bid=for_lua(daemon, bid)):
            daemon.part(Keeper).forget(project, int(token))

    with trio.move_on_after(WITHDRAW_PATIENCE, shield=True), suppress(RhizoError):
        return await withdraw()
    return daemon.insist(withdraw)


async def acquire(caller: Caller, bid: Bid, params: Queueing) -> Lease:
    """Take a named lease, or refuse and say who has it."""
    project, daemon = bid.agent.project, caller.daemon
    obstacle: Refused | None = None

    async def attempt() -> Lease | Again:
        nonlocal obstacle
        while True:
            found = await project.run(_ACQUIRE, bid=for_lua(daemon, bid), waits=params.wait)
            if "granted" in found:
                return accept(daemon, bid, found["granted"])
            if "waiter" in found or Lease.of(project, found["holder"]):
                break
            await _evict_forgery(caller, project, found["holder"])
        refusal = _in_the_way(project, bid.resource, found)
        if params.wait and not obstacle:
            await caller.warn(f"{refusal.message} Waiting.")
        obstacle = refusal
        return Again.in_ms(found.get("retry_in"))

    line = "file" if bid.path else bid.resource
    timeout = (params.timeout or math.inf) if params.wait else 0
    topics = [f"line/{line}", f"ticket/{bid.ticket}"]
    if lease := await strive(caller, bid, topics, attempt, timeout):
        return lease
    if params.wait:
        await _withdraw(daemon, bid)
    assert obstacle
    raise obstacle


async def _evict_forgery(caller: Caller, project: Project, row: dict[str, Any]) -> None:
    await project.run(RELEASE, resource=row["resource"], proof=row, why="freed")
    await caller.warn("[RHIZO SECURITY] Removed a lease that failed verification.")


def _in_the_way(project: Project, wanted: Resource, found: dict[str, Any]) -> Refused:
    label = _capital(wanted.label)
    if not (lease := Lease.of(project, found.get("holder"))):
        waiter = terms.holder if (terms := Terms.of(project, found["waiter"])) else "another agent"
        hint = "Take your place in line with --wait."
        return Refused(
            "held", f"{label} is due to {waiter}, who waits for it.", hint, holder=waiter
        )
    how = "is already" if lease.place == wanted else f"overlaps '{lease.name}', which is"
    return Refused(
        "held",
        f"{label} {how} held by {lease.held_by}.",
        f"Wait with --wait, or ask: rhizoctl send --to {lease.holder} --subject ... --body ...",
        holder=lease.holder,
    )


async def renew(
    caller: Caller, resource: Resource, params: Proving, seconds: int | None, *, keep: bool = False
) -> Lease:
    project, ttl = await caller.project(), seconds and seconds * 1000
    proof = await params.proof(caller)
    found = await project.run(_RENEW, resource=str(resource), proof=proof, ttl=ttl)
    lease = _require_done(project, resource, proof, found)
    caller.daemon.part(Keeper).renewed(project, lease.fencing_token, lease.lease_sec, keep=keep)
    return lease


async def let_go(
    caller: Caller, script: Script, resource: Resource, params: Proving, **arguments: Any
) -> tuple[Lease, dict[str, Any]]:
    """Run a script that ends a lease on its holder's word. Returns the lease and the result."""
    project, keeper = await caller.project(), caller.daemon.part(Keeper)
    proof = await params.proof(caller)
    with keeper.ending(project, str(resource)):
        found = await project.run(
            script, params.request_id, resource=str(resource), proof=proof, **arguments
        )
        lease = _require_done(project, resource, proof, found)
        keeper.forget(project, lease.fencing_token)
    return lease, found


def _require_done(
    project: Project, resource: Resource, proof: dict[str, str], found: dict[str, Any]
) -> Lease:
    lease = Lease.of(project, found.get("lease"))
    if not lease or not found.get("done"):
        raise not_held(resource, proof, lease)
    return lease


def proves(proof: dict[str, str], lease: Lease) -> bool:
    """As `leases.proves` in Lua."""
    if "token" in proof:
        return proof["token"] == str(lease.fencing_token)
    return proof["holder"] == lease.holder and not lease.command


def not_held(resource: Resource, proof: dict[str, str], lease: Lease | None) -> Refused:
    who = f"Token {proof['token']} does" if "token" in proof else f"'{proof['holder']}' does"
    if lease:
        message = f"{who} not hold {resource.label}: it is held by {lease.held_by}."
        return Refused("not_holder", message, "Leave it to its holder.", holder=lease.holder)
    hint = "Check the name. If the lease ran out, take it again before you go on."
    return Refused("not_held", f"{who} not hold {resource.label}, and nobody else does.", hint)


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def owner_of(daemon: Daemon, agent: Agent) -> Process | None:
    resident = daemon.part(Presence).resident(agent)
    return resident.owner if resident else None
