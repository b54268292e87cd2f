"""The operations that all kinds of lease share: bidding, waiting in line, renewing, releasing."""

import math
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import trio
from pydantic import Field

from rhizod.base.rpc.errors import Refused, RhizoError
from rhizod.bus.leases import cancellations, scripts
from rhizod.bus.leases.lease import Bid, Lease, Resource, Terms, Token, by_token
from rhizod.bus.leases.renewal import Renewer, catch_up_with_renames
from rhizod.core.agents.caller import AgentParams
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import Holder
from rhizod.core.store.project import Again, Project

T = TypeVar("T")


WITHDRAW_TIMEOUT = 1
OTHER_PROJECT_POLL = 1
"""Seconds between checks of another project's lock, whose release rings no doorbell here."""


# Mixins for the params of methods that take a lease, may wait for one, or act on a held one.


class BidParams(AgentParams):
    keep: bool = Field(False, description="Renew it for as long as the caller's owner lives.")
    command: bool = Field(
        False, description="The calling process holds it: it is kept until that lets go or ends."
    )
    run_id: cancellations.RunId | None = Field(
        None, description="Give up if this run is cancelled."
    )

    async def bid(self, holder: Holder, resource: Resource, seconds: int, **more: Any) -> Bid:
        agent = await holder.agent(self.agent)
        owner = await self.owner(holder, agent)
        keep, ticket = self.keep or self.command, self.request_id
        return Bid(
            agent, resource, seconds, ticket, owner, keep, self.command, run_id=self.run_id, **more
        )

    async def owner(self, holder: Holder, agent: Agent) -> Process | None:
        """Return the process whose end frees the lease.

        A guest has none here, because its own daemon watches its processes.
        """
        owner = holder.process if self.command else holder.owner or owner_of(holder.daemon, agent)
        if self.keep and not (owner or holder.guest):
            await holder.warn(
                "With no terminal, harness or RHIZO_OWNER_PID to follow, --keep cannot renew it."
            )
        return owner


class WaitingBidParams(BidParams):
    wait: bool = Field(False, description="Wait for it, in fair order.")
    timeout: float | None = Field(None, ge=0, description="Seconds to wait; 0 or unset, for ever.")


class ProofParams(AgentParams):
    token: Token = None

    async def proof(self, holder: Holder) -> dict[str, str]:
        """Return the caller's proof of holding a lease: the token if given, else its name."""
        if self.token:  # a token needs no name, so it still works after a rename
            return by_token(holder, self.token)
        return {"holder": (await holder.agent(self.agent)).name}


def for_lua(daemon: Daemon, bid: Bid) -> dict[str, Any]:
    return bid.for_lua(daemon.service(Renewer).highest_token)


def accept(daemon: Daemon, bid: Bid, granted: dict[str, Any]) -> Lease:
    """Verify a lease that a script has granted, and start tracking it for renewal."""
    if not (lease := Lease.of(bid.agent.project, granted)):
        raise Refused("forged_lease", "The lease failed verification.", "Ask for it again.")
    daemon.service(Renewer).keep(bid, lease)
    return lease


async def wait_for_grant(
    holder: Holder,
    bid: Bid,
    topics: list[str],
    attempt: Callable[[], Awaitable[T | Again]],
    timeout: float,
) -> T | None:
    """Repeat `attempt` whenever one of `topics` rings, until it wins or `timeout` passes.

    Return None on a timeout. If the wait is cancelled or fails, the bid is withdrawn.
    """
    project = bid.agent.project

    async def attempt_unless_cancelled() -> T | Again:
        await cancellations.require_live(project, bid.run_id)
        if not isinstance(outcome := await attempt(), Again):
            await cancellations.require_live(project, bid.run_id)
        return outcome

    step = attempt
    if bid.run_id:
        step, topics = attempt_unless_cancelled, [*topics, cancellations.topic_of(bid.run_id)]
    try:
        with holder.daemon.service(Presence).waiting(bid.agent):
            won = await project.wait(topics, step, timeout)
        if won and not holder.guest:
            await catch_up_with_renames(holder.daemon, bid.agent)
        return won
    except BaseException:
        if not holder.daemon.stopping.is_set():  # after a restart, the caller resumes its wait
            await _withdraw(holder.daemon, bid)
        raise


async def _withdraw(daemon: Daemon, bid: Bid) -> None:
    """Give up a bid's place in line, and any lease that it has won.

    This is done at once if the store answers, so that the caller's next call sees the result.
    Otherwise it is retried in the background.
    """
    project = bid.agent.project

    async def withdraw() -> None:
        if token := await scripts.withdraw(project, bid=for_lua(daemon, bid)):
            daemon.service(Renewer).forget(project, int(token))

    with trio.move_on_after(WITHDRAW_TIMEOUT, shield=True), suppress(RhizoError):
        return await withdraw()
    return daemon.run_with_retries(withdraw)


async def acquire(
    holder: Holder,
    bid: Bid,
    params: WaitingBidParams,
    held_elsewhere: Callable[[], Awaitable[Refused | None]] | None = None,
) -> Lease:
    """Take a named lease, or raise `held` with the name of its holder.

    `held_elsewhere` looks for a conflicting lock in other projects, which no script can see. It is
    called both before and after the grant, so of two racing bids at least one sees the other and
    gives way.
    """
    project, daemon = bid.agent.project, holder.daemon
    obstacle: Refused | None = None

    async def give_way(refusal: Refused, again: Again) -> Again:
        nonlocal obstacle
        if params.wait and not obstacle:
            await holder.warn(f"{refusal.message} Waiting.")
        obstacle = refusal
        return again

    async def attempt() -> Lease | Again:
        if held_elsewhere and (refusal := await held_elsewhere()):
            return await give_way(refusal, Again(OTHER_PROJECT_POLL))
        while True:
            found = await scripts.acquire(project, bid=for_lua(daemon, bid), waits=params.wait)
            if "granted" in found:
                break
            if "waiter" in found or Lease.of(project, found["holder"]):
                refusal = _held_error(project, bid.resource, found)
                return await give_way(refusal, Again.in_ms(found.get("retry_in")))
            await _evict_forgery(holder, project, found["holder"])
        lease = accept(daemon, bid, found["granted"])
        if held_elsewhere and (refusal := await held_elsewhere()):
            await _withdraw(daemon, bid)
            return await give_way(refusal, Again(OTHER_PROJECT_POLL * random.random()))
        return lease

    line = "file" if bid.path else bid.resource
    timeout = (params.timeout or math.inf) if params.wait else 0
    topics = [f"line/{line}", f"ticket/{bid.ticket}"]
    if lease := await wait_for_grant(holder, bid, topics, attempt, timeout):
        return lease
    if params.wait:
        await _withdraw(daemon, bid)
    assert obstacle
    raise obstacle


async def _evict_forgery(holder: Holder, project: Project, row: dict[str, Any]) -> None:
    await scripts.release(project, resource=row["resource"], proof=row, why="freed")
    await holder.warn("[RHIZO SECURITY] Removed a lease that failed verification.")


def _held_error(project: Project, wanted: Resource, found: scripts.Acquired) -> Refused:
    """Build the `held` error for a bid that met a holder, or a waiter ahead in line."""
    label = _capitalise(wanted.label)
    if not (lease := Lease.of(project, found.get("holder"))):
        waiter = terms.holder if (terms := Terms.of(project, found["waiter"])) else "another agent"
        hint = "Take your place in line with --wait."
        return Refused(
            "held", f"{label} is due to {waiter}, who waits for it.", hint, holder=waiter
        )
    return held_by_another(wanted, lease, lease.holder)


def held_by_another(wanted: Resource, lease: Lease, address: str) -> Refused:
    how = "is already" if lease.place == wanted else f"overlaps '{lease.name}', which is"
    return Refused(
        "held",
        f"{_capitalise(wanted.label)} {how} held by {lease.held_as(address)}.",
        f"Wait with --wait, or ask with `rhizoctl send --to {address} --subject TEXT --body TEXT`.",
        holder=address,
    )


async def renew(
    holder: Holder,
    resource: Resource,
    params: ProofParams,
    seconds: int | None,
    *,
    keep: bool = False,
) -> Lease:
    project, ttl = await holder.project(), seconds and seconds * 1000
    proof = await params.proof(holder)
    found = await scripts.renew(project, resource=str(resource), proof=proof, ttl=ttl)
    lease = _require_done(project, resource, proof, found)
    holder.daemon.service(Renewer).renewed(project, lease.fencing_token, lease.lease_sec, keep=keep)
    return lease


async def release_held(
    holder: Holder,
    resource: Resource,
    params: ProofParams,
    why: scripts.Why = "released",
) -> tuple[Lease, scripts.Changed]:
    """End a lease at its holder's request.

    Return the lease, and the script's reply, which says what became of a claimed job.
    """
    project, renewer = await holder.project(), holder.daemon.service(Renewer)
    proof, once, name = await params.proof(holder), params.request_id, str(resource)
    with renewer.ending(project, name):
        found = await scripts.release(project, once, resource=name, proof=proof, why=why)
        lease = _require_done(project, resource, proof, found)
        renewer.forget(project, lease.fencing_token)
    return lease, found


async def acknowledge(holder: Holder, resource: Resource, params: ProofParams) -> None:
    """End the claim on a job at its holder's request, and mark the job as finished."""
    project, renewer = await holder.project(), holder.daemon.service(Renewer)
    proof, name = await params.proof(holder), str(resource)
    with renewer.ending(project, name):
        found = await scripts.ack(project, params.request_id, resource=name, proof=proof)
        if "token" not in found:
            raise not_held(resource, proof, Lease.of(project, found.get("lease")))
        renewer.forget(project, int(found["token"]))


def _require_done(
    project: Project, resource: Resource, proof: dict[str, str], found: scripts.Changed
) -> Lease:
    lease = Lease.of(project, found.get("lease"))
    if not lease or not found.get("done"):
        raise not_held(resource, proof, lease)
    return lease


def proves(proof: dict[str, str], lease: Lease) -> bool:
    """Return whether `proof` is that of the lease's holder. Mirrors `leases.proves` in Lua."""
    if "token" in proof:
        is_own = lease.holder.endswith(proof.get("from", ""))
        return is_own and proof["token"] == str(lease.fencing_token)
    return proof["holder"] == lease.holder and not lease.command


def not_held(resource: Resource, proof: dict[str, str], lease: Lease | None) -> Refused:
    """Build the error for a proof that failed. `lease` is the resource's current lease."""
    who = f"Token {proof['token']} does" if "token" in proof else f"'{proof['holder']}' does"
    if lease:
        message = f"{who} not hold {resource.label}: it is held by {lease.held_by}."
        return Refused("not_holder", message, "Leave it to its holder.", holder=lease.holder)
    hint = "Check the name. If the lease ran out, take it again before you go on."
    return Refused("not_held", f"{who} not hold {resource.label}, and nobody else does.", hint)


def _capitalise(text: str) -> str:
    return text[0].upper() + text[1:]


def owner_of(daemon: Daemon, agent: Agent) -> Process | None:
    """Return the process that owns a local agent, if it has one."""
    local_agent = daemon.service(Presence).local_agent(agent)
    return local_agent.owner if local_agent else None
