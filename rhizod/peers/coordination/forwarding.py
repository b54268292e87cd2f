"""The guest's side of a home call: forwarding it, and tracking the leases that come back."""

import hashlib
import math
import time
from contextlib import nullcontext, suppress
from typing import Any

import trio
from pydantic import ValidationError

from rhizoctl.common import platforms
from rhizod.base.rpc.errors import Refused, RhizoError, Unavailable
from rhizod.base.rpc.registry import Method, Params
from rhizod.bus.leases import lease_steps, renewal
from rhizod.bus.leases.lease_steps import BidParams
from rhizod.bus.leases.renewal import ExtendLeaseParams, Renewer, TrackedLease
from rhizod.core.agents.caller import AgentParams
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import forward_to_home
from rhizod.core.sharing.homes import Home, Homes
from rhizod.harness.activity import visibility
from rhizod.peers.coordination import copies, deadlines, guest_calls
from rhizod.peers.coordination.notices import NoticeListeners
from rhizod.peers.coordination.protocol import (
    CallOutcome,
    CancelCallParams,
    ForwardedCall,
    HeldLease,
    LeaseReading,
)
from rhizod.peers.transport.errors import LinkLost
from rhizod.peers.transport.hosts import Hosts
from rhizod.peers.transport.links import Links

ANSWER_TIMEOUT = 10
CANCEL_TIMEOUT = 1
RETRY_AFTER = 0.5


@forward_to_home.provide
async def forward(holder: Holder, home: Home, method: Method[Any, Any], params: Params) -> Any:
    """Run a method at the project's home for `holder`, and return its result."""
    given = params.agent if isinstance(params, AgentParams) else None
    acts = isinstance(params, AgentParams) and not getattr(params, "token", None)
    agent = await (holder.agent(given) if acts else holder.identify(given))
    is_maintenance = method.name.startswith("lease.") and isinstance(holder, DaemonActor)
    if not is_maintenance and visibility.hides(holder.daemon, agent):
        message = f"A private session is hidden from peers, and {home.host} is this project's home."
        raise Refused("private_session", message, "Run `rhizoctl session visibility public` first.")
    owner = await params.owner(holder, agent) if isinstance(params, BidParams) else holder.owner
    call = _HomeCall(holder, agent, owner, home, method, params)
    if not (method.waits and getattr(params, "wait", True)):
        with trio.move_on_after(ANSWER_TIMEOUT):
            return await call.make()
        raise LinkLost("it does not answer", host=home.host)
    with holder.daemon.service(Presence).waiting(agent) if acts else nullcontext():
        result = await call.wait()
    if isinstance(params, BidParams):
        try:
            await renewal.catch_up_with_renames(holder.daemon, agent)
        except BaseException:
            if not holder.daemon.stopping.is_set():
                holder.daemon.spawn(call.give_back)
            raise
    return result


class _HomeCall:
    """One forwarded call. Its id derives from the request id, so the home recognises a retry."""

    def __init__(
        self,
        holder: Holder,
        agent: Agent,
        owner: Process | None,
        home: Home,
        method: Method[Any, Any],
        params: Params,
    ) -> None:
        self._holder = holder
        self._daemon = holder.daemon
        self._agent = agent
        self._owner = owner
        self._home = home
        self._method = method
        self._id = hashlib.sha256(params.request_id.encode()).hexdigest()[:16]
        given = params.model_dump(exclude_unset=True, exclude={"agent"}) | {"request_id": self._id}
        self._params = method.params.model_validate(given, context=home.to_home_name)
        self._links = self._daemon.service(Links)
        self._peer = self._daemon.service(Hosts).rows[home.host_id]
        self._granted: list[TrackedLease] = []

    async def wait(self) -> Any:
        """Make a blocking call, and retry it through any outage that begins while it waits."""
        deadline = trio.current_time() + (getattr(self._params, "timeout", None) or math.inf)
        if not await self._links.reachable(self._peer):
            return await self.make()
        while True:
            try:
                return await self.make()
            except RhizoError as error:
                is_transient = isinstance(error, Unavailable) or error.code == "cancelled"
                left = deadline - trio.current_time() - RETRY_AFTER
                if not is_transient or left <= 0 or isinstance(self._holder, DaemonActor):
                    raise
            await trio.sleep(RETRY_AFTER)
            if left < math.inf:
                self._params.timeout = left

    async def make(self) -> Any:
        """Make the call once.

        A blocking call runs in a task of its own, so that a lease which is granted after the caller
        has left can still be given back.
        """
        if not self._method.waits:
            return await self._exchange()
        outcome: list[Any] = []
        done, is_abandoned = trio.Event(), False

        async def run() -> None:
            try:
                outcome.append(await self._exchange())
            except RhizoError as error:
                outcome.append(error)
            finally:
                if is_abandoned:
                    await self.give_back()
                done.set()

        self._daemon.spawn(run)
        try:
            await done.wait()
        except trio.Cancelled:
            is_abandoned = True
            if not self._daemon.stopping.is_set():  # after a restart, the caller retries
                self._daemon.spawn(self.give_back if done.is_set() else self._cancel)
                with trio.move_on_after(CANCEL_TIMEOUT, shield=True):
                    await done.wait()
            raise
        if isinstance(outcome[0], RhizoError):
            raise outcome[0]
        return outcome[0]

    async def _cancel(self) -> None:
        with suppress(RhizoError):  # with no link, the home ends the wait by itself
            await self._links.ask(self._peer, guest_calls.cancel, CancelCallParams(id=self._id))

    async def give_back(self) -> None:
        """Release the leases that this call was granted."""
        for each in self._granted:
            renewer = self._daemon.service(Renewer)
            await renewer.free(self._agent.project, each.resource, each.token, "returned")

    async def _exchange(self) -> Any:
        """Send the call, record the leases in its answer, and return its result."""
        asked_at, returned = platforms.uptime(), await self._ask()
        if returned.failure:
            raise self._with_local_names(returned.failure.error())
        try:
            context = self._home.to_local_name
            result = self._method.result_adapter.validate_json(returned.attachment, context=context)
            if returned.leases:
                await self._record_leases(
                    LeaseReading.model_validate(returned.leases.model_dump(), context=context),
                    asked_at,
                )
        except ValidationError:
            hint = "Run the same version of Rhizo on both hosts."
            raise Refused(
                "bad_answer", f"{self._home.host} gave an unreadable answer.", hint
            ) from None
        return result

    async def _ask(self) -> CallOutcome:
        call = ForwardedCall(
            id=self._id,
            project=self._agent.project.name,
            agent=self._agent.name,
            method=self._method.name,
            in_session=bool(self._holder.session),
            workplace=self._holder.workplace,
            attachment=self._params.model_dump_json(exclude_unset=True).encode(),
        )
        listeners, key = self._daemon.service(NoticeListeners), (self._home.host_id, self._id)
        listeners[key] = self._holder.warn
        try:
            peer = self._daemon.service(Hosts).rows[self._home.host_id]
            return await self._links.ask(peer, guest_calls.serve, call, math.inf)
        except RhizoError as error:
            if isinstance(error, LinkLost):
                error.message = f"The project's home is {self._home.host}. {error.message}"
            elif error.code == "host_revoked":
                error.hint = "To work alone again, run `rhizoctl peers home --clear`."
            raise
        finally:
            listeners.pop(key, None)

    def _with_local_names(self, error: RhizoError) -> RhizoError:
        """Rewrite the holder's name in an error of the home's, as this host knows it."""
        if isinstance(name := error.details.get("holder"), str):
            seen = error.details["holder"] = self._home.to_local_name(name)
            error.message = error.message.replace(f" {name} ", f" {seen} ", 1)
            error.hint = error.hint.replace(f"--to {name} ", f"--to {seen} ")
        return error

    async def _record_leases(self, reading: LeaseReading, asked_at: float) -> None:
        """Copy the leases in an answer, and track those that local agents hold."""
        daemon, project = self._daemon, self._agent.project
        if not daemon.service(Homes).of(project):
            return
        copies.apply_reading(daemon, project, reading)
        daemon.spawn(copies.write, daemon, project)
        for held in reading.held.values():
            if held and "@" not in held.lease.holder and (tracked := self._track(held, asked_at)):
                await self._make_usable(tracked)

    def _track(self, held: HeldLease, asked_at: float) -> TrackedLease | None:
        """Return a lease's renewal record, or None if a later reading has replaced the lease."""
        daemon, project, lease = self._daemon, self._agent.project, held.lease
        renewer = daemon.service(Renewer)
        known = renewer.get(project, lease.fencing_token)
        if not daemon.service(copies.LeaseCopies)[project.key].is_current(
            lease.resource, lease.fencing_token
        ):
            return None
        is_bid = lease.holder == self._agent.name and isinstance(self._params, BidParams)
        if known and known.void:  # given up here, though the home does not know yet
            raise lease_steps.not_held(lease.place, {"holder": lease.holder}, None)
        owner = self._owner if lease.holder == self._agent.name else None
        owner = owner or lease_steps.owner_of(daemon, Agent(project, lease.holder))
        keep = lease.command or getattr(self._params, "keep", False) or bool(known and known.keep)
        tracked = TrackedLease.of(project, lease, known.owner if known else owner, keep=keep)
        tracked.give_up_at = asked_at + deadlines.usable_seconds(held.left / 1000, lease.command)
        tracked.expires_at = time.time() + tracked.give_up_at - platforms.uptime()
        if is_bid and not known:
            self._granted.append(tracked)
        return tracked

    async def _make_usable(self, tracked: TrackedLease) -> None:
        """Start tracking a lease, and extend it first if less than half of it is left for certain.

        The time left is counted from the request, so after a long wait little or none is certain.
        """
        project, renewer = self._agent.project, self._daemon.service(Renewer)
        seconds = max(tracked.seconds, deadlines.SHORTEST_FOR_COMMANDS if tracked.command else 0)
        is_short = (
            tracked.expires_at - time.time()
            < deadlines.usable_seconds(seconds, tracked.command) / 2
        )
        if not is_short or isinstance(self._params, ExtendLeaseParams):
            renewer.record(project, tracked)
            project.ring(renewal.DEADLINES)
            return
        actor = DaemonActor(self._daemon, Agent(project, tracked.holder), tracked.owner)
        await renewal.extend(
            actor,
            ExtendLeaseParams(resource=tracked.resource, token=tracked.token, seconds=seconds),
        )
        if not (now := renewer.get(project, tracked.token)) or now.void:
            raise Unavailable("lease_lost", "The lease ended on its way here.", "Ask again.")
        renewer.record(project, now.model_copy(update={"keep": tracked.keep}))
