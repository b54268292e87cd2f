"""Tying leases to the life of their holders.

The daemon tracks the leases that were granted through it. It renews each while the holder works,
frees it when the holder dies, and tells the holder when it is lost.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

import trio
from pydantic import Field

from rhizod.base.extension import Port
from rhizod.base.rpc.errors import RhizoError, is_transient
from rhizod.base.rpc.registry import Model, Params
from rhizod.bus.leases import scripts
from rhizod.bus.leases.lease import Bid, Lease, Seconds, Terms, by_token, held_by, lease_on, look
from rhizod.bus.mail import send_methods
from rhizod.core.agents import roster
from rhizod.core.agents.owner_watcher import OwnerWatcher
from rhizod.core.agents.presence import Presence, Reason
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.wording import Wording
from rhizod.core.daemon.projects import Projects, after_sleep, reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor, Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.sharing.homes import Homes
from rhizod.core.store.project import Again, Project
from rhizod.core.store.scripts import Script

SHORTEST_PAUSE = 0.4
DEADLINES = "deadlines"
END = "lease.end"
_REVIVE = Script("leases/revive")

touched: ContextVar[set[str] | None] = ContextVar("touched", default=None)
"""During a guest's call: collects the resources whose leases the call grants, renews or ends."""

is_working = Port[Callable[[Daemon, Agent, str], bool]]()
"""Whether an agent is at work, and so should have its lease on the given resource renewed."""


class TrackedLease(Model):
    """This daemon's record of a lease that was granted through it, kept in local.db."""

    project_key: str
    resource: str
    label: str
    holder: str
    token: int
    seconds: int
    expires_at: float
    """Measured by this host's wall clock, which keeps running while the machine sleeps."""
    owner: Process | None
    keep: bool
    command: bool
    give_up_at: float | None = None
    """On a guest: the `uptime` from which the lease counts as lost, as the home may regrant it."""
    void: scripts.Why | None = None
    """On a guest: why the lease was given up. Set until the home confirms its end."""

    @classmethod
    def of(
        cls, project: Project, lease: Lease, owner: Process | None, *, keep: bool
    ) -> "TrackedLease":
        return cls(
            project_key=project.key,
            resource=lease.resource,
            label=lease.place.label,
            holder=lease.holder,
            token=lease.fencing_token,
            seconds=lease.lease_sec,
            expires_at=time.time() + lease.ttl,
            owner=owner,
            keep=keep,
            command=lease.command,
        )

    @property
    def key(self) -> str:
        return f"{self.project_key} {self.token}"


def _mark_touched(resource: str) -> None:
    """Add a resource to `touched`, if a guest's call is being served."""
    if (resources := touched.get()) is not None:
        resources.add(resource)


def _cause_of_loss(tracked: TrackedLease) -> str:
    if tracked.expires_at - 1 <= time.time():
        return "It ran out."
    kind, _, name = tracked.resource.partition(":")
    if kind == "task":
        return f"It may have been cancelled or taken back: see `rhizoctl task get {name}`."
    return "It was freed elsewhere, or Redis lost its data."


class Renewer:
    """The service that tracks this daemon's leases, and renews, frees and reports on them."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._tracked = daemon.database.table("leases", TrackedLease)
        self._check_at: dict[str, float] = {}
        self._next_round: dict[str, float] = {}
        self._ending: list[tuple[str, tuple[str, ...]]] = []
        """A project key and its resources, for each release that is in progress."""
        self._pinned: dict[str, set[int]] = {}
        self._renewing: list[tuple[str, int]] = []
        """A project key and a token, for each `renewing` block that is running."""
        self._watch = daemon.service(OwnerWatcher).watch
        self.highest_token = max((tracked.token for tracked in self._tracked.values()), default=0)
        """New tokens exceed this, even if Redis has lost its data and its clock has gone back."""

    def keep(self, bid: Bid, lease: Lease) -> None:
        """Start tracking a lease that was just granted."""
        self.highest_token = max(self.highest_token, lease.fencing_token)
        project = bid.agent.project
        self.record(project, TrackedLease.of(project, lease, bid.owner, keep=bid.keep))

    def get(self, project: Project, token: int) -> TrackedLease | None:
        return self._tracked.get(f"{project.key} {token}")

    def renewed(self, project: Project, token: int, seconds: int, *, keep: bool = False) -> None:
        """Record that a lease now lasts `seconds` from now."""
        if tracked := self.get(project, token):
            change = {"seconds": seconds, "expires_at": time.time() + seconds}
            self.record(project, tracked.model_copy(update=change | {"keep": tracked.keep or keep}))

    def pin(self, project: Project, tokens: set[int]) -> None:
        """Set which of a project's leases are renewed even while their live holder is idle."""
        self._pinned[project.key] = tokens

    @contextmanager
    def renewing(self, project: Project, token: int) -> Iterator[None]:
        """Renew a lease while the block runs, since its holder is waiting for the daemon."""
        self._renewing.append(lease := (project.key, token))
        try:
            yield
        finally:
            self._renewing.remove(lease)

    def projects_holding(self, kind: str) -> set[str]:
        """Return the keys of the projects in which a lease of this kind is tracked."""
        held = (each for each in self._tracked.values() if each.resource.startswith(f"{kind}:"))
        return {each.project_key for each in held}

    def forget(self, project: Project, token: int) -> None:
        key = f"{project.key} {token}"
        if tracked := self._tracked.get(key):
            del self._tracked[key]
            _mark_touched(tracked.resource)
            if tracked.give_up_at:  # on a guest, no script rings for the lease's end
                project.ring(f"lease/{tracked.resource}")
        self._check_at.pop(key, None)

    @contextmanager
    def ending(self, project: Project, *resources: str) -> Iterator[None]:
        """Mark leases as being released on purpose, so that they are not reported as lost."""
        self._ending.append(release := (project.key, resources))
        try:
            yield
        finally:
            self._ending.remove(release)

    def _is_ending(self, project: Project, resource: str) -> bool:
        return any(key == project.key and resource in ending for key, ending in self._ending)

    async def renew_due(self, project: Project) -> Again:
        """Renew the due leases whose holders are working, and return when to run next."""

        async def renew(tracked: TrackedLease) -> None:
            actor = DaemonActor(self._daemon, Agent(project, tracked.holder))
            with suppress(RhizoError):  # the renewal is tried again before the lease lapses
                await extend(
                    actor, ExtendLeaseParams(resource=tracked.resource, token=tracked.token)
                )

        now = time.time()
        async with trio.open_nursery() as renewals:
            for tracked in self.within(project):
                if self._check_at.get(tracked.key, 0) <= now + SHORTEST_PAUSE / 2:
                    # The holder may begin to work at any time, so look more often near the end.
                    pause = max((tracked.expires_at - now) / 2, SHORTEST_PAUSE)
                    self._check_at[tracked.key] = now + pause
                    if self._is_working(project, tracked):
                        renewals.start_soon(renew, tracked)
        due = [self._check_at.get(tracked.key, 0) for tracked in self.within(project)]
        planned = self._next_round.get(project.key, 0)
        if planned > time.time():  # keep the planned round, so that new leases need not ring
            due.append(planned)
        self._next_round[project.key] = min(due, default=0)
        return Again(max(min(due) - time.time(), 0)) if due else Again()

    def revive_overdue(self) -> None:
        """After the machine has slept, restore the leases that would have been renewed.

        This applies only to the private server, which slept along with the daemon.
        """
        served, soon = self._daemon.service(Projects).served, time.time() + SHORTEST_PAUSE
        for tracked in self._tracked.values():
            project = served.get(tracked.project_key) if tracked.expires_at < soon else None
            is_ours = project and project.server.private and not tracked.give_up_at
            if project and is_ours and self._is_working(project, tracked):
                project.run_first(_REVIVE, resource=tracked.resource, token=str(tracked.token))

    async def report_losses(self, project: Project) -> None:
        """Tell the holders of tracked leases that no longer exist, and forget those."""
        if not (ours := self.within(project)):
            return
        live = {lease.fencing_token for lease in await look(project, *(k.resource for k in ours))}
        for tracked in ours:
            if tracked.token in live or tracked.give_up_at:  # a guest's home reports its losses
                self._watch(tracked.owner)
            elif tracked.key in self._tracked and not self._is_ending(project, tracked.resource):
                latest = self._tracked[tracked.key]
                await self.notify_loss(project, latest, _cause_of_loss(latest))
                self.forget(project, tracked.token)

    async def free_all_of(self, agent: Agent, reason: Reason) -> None:
        """Free the leases of an agent that was closed or has died.

        A command's lease stays. After a death, so does a lease whose owner is not the agent's.
        """
        local_agent = self._daemon.service(Presence).local_agent(agent)
        for lease in await held_by(agent):
            tracked = self.get(agent.project, lease.fencing_token)
            if tracked and tracked.holder != agent.name:
                continue  # a guest's copy lags behind a rename
            has_same_owner = tracked and tracked.owner in (None, local_agent and local_agent.owner)
            if not lease.command and (reason == "closed" or has_same_owner):
                why: scripts.Why = "freed" if reason == "closed" else "died"
                await self.free(agent.project, lease.resource, lease.fencing_token, why)

    def rename(self, new: Agent, token: int) -> None:
        if tracked := self.get(new.project, token):
            self._tracked[tracked.key] = tracked.model_copy(update={"holder": new.name})

    def change_owner(self, holder: Agent, old: Process, new: Process) -> None:
        for tracked in self.within(holder.project):
            if (tracked.holder, tracked.owner) == (holder.name, old):
                self._tracked[tracked.key] = tracked.model_copy(update={"owner": new})

    def within(self, project: Project) -> list[TrackedLease]:
        """Return the tracked leases of one project."""
        return [tracked for tracked in self._tracked.values() if tracked.project_key == project.key]

    def record(self, project: Project, tracked: TrackedLease) -> None:
        """Store a tracked lease, watch its owner, and schedule its next renewal check."""
        key, now = tracked.key, time.time()
        self._tracked[key] = tracked
        self._watch(tracked.owner)
        _mark_touched(tracked.resource)
        due = self._check_at[key] = now + (tracked.expires_at - now) / 3
        if not now < self._next_round.get(project.key, 0) <= due:
            self._next_round[project.key] = due
            project.ring("renewal")

    def _is_working(self, project: Project, tracked: TrackedLease) -> bool:
        if tracked.void or (tracked.owner and not tracked.owner.is_alive):
            return False
        if (tracked.keep and tracked.owner) or tracked.token in self._pinned.get(project.key, ()):
            return True
        if (project.key, tracked.token) in self._renewing:
            return True
        return is_working.call(self._daemon, Agent(project, tracked.holder), tracked.resource)

    async def notify_loss(self, project: Project, tracked: TrackedLease, cause: str) -> None:
        """Send the holder a notice that its lease is lost.

        A guest and its home may both send one. They share `about`, so only one is delivered.
        """
        if not tracked.command:  # a command learns of the loss through `lease.watch`
            holder = Agent(project, tracked.holder)
            cause = Wording.of(self._daemon, holder)(cause)
            await send_methods.tell(
                self._daemon,
                holder,
                f"You no longer hold {tracked.label}",
                f"{cause} Token {tracked.token} is void: stop, or take the lease again before you "
                "go on.",
                about=f"lost {tracked.resource} {tracked.token}",
            )

    def make_void(self, project: Project, tracked: TrackedLease, why: scripts.Why) -> None:
        """On a guest, mark a lease as given up until the home can confirm its end."""
        self._tracked[tracked.key] = tracked.model_copy(update={"void": why})
        project.ring(f"lease/{tracked.resource}", DEADLINES)

    async def free(self, project: Project, resource: str, token: int, why: scripts.Why) -> None:
        """End a lease. A guest that cannot reach its home marks the lease void instead."""
        actor = DaemonActor.of_daemon(self._daemon, project)
        try:
            await end(actor, EndLeaseParams(resource=resource, token=token, why=why))
        except RhizoError:
            if not self._daemon.service(Homes).of(project):
                raise
            if tracked := self.get(project, token):  # nothing else need wait for the link
                self.make_void(project, tracked, why)

    def free_all_owned_by(self, owner: Process) -> None:
        served = self._daemon.service(Projects).served
        for tracked in self._tracked.values():
            if tracked.owner == owner and (project := served.get(tracked.project_key)):
                self._daemon.run_with_retries(
                    self.free, project, tracked.resource, tracked.token, "died"
                )


@after_sleep.provide
def revive_leases(daemon: Daemon) -> None:
    daemon.service(Renewer).revive_overdue()


@reconciler("renewal")
async def renew_leases(daemon: Daemon, project: Project) -> Again:
    return await daemon.service(Renewer).renew_due(project)


@reconciler("lost")
async def report_lost_leases(daemon: Daemon, project: Project) -> Again:
    await daemon.service(Renewer).report_losses(project)
    return Again()


@reconciler("reaper")
async def reap_lapsed_leases(daemon: Daemon, project: Project) -> Again:
    return Again.in_ms(await scripts.reap(project))


async def free_leases(daemon: Daemon, agent: Agent, reason: Reason) -> None:
    if reason != "lapsed":  # a missed heartbeat is no proof that the work has stopped
        await daemon.service(Renewer).free_all_of(agent, reason)


async def move_leases(daemon: Daemon, old: Agent, new: Agent) -> None:
    """Transfer a renamed agent's leases to its new name."""
    renewer = daemon.service(Renewer)
    # On a guest, a lease is tracked before its copy is stored.
    held = {
        each.token: each.resource for each in renewer.within(old.project) if each.holder == old.name
    }
    held |= {lease.fencing_token: lease.resource for lease in await held_by(old)}
    for token, resource in held.items():
        asked = LeaseTokenParams(resource=resource, token=token)
        try:
            await _take_over(DaemonActor(daemon, new), asked)
        except RhizoError as error:
            if not daemon.service(Homes).of(new.project):
                raise
            if is_transient(error):  # retry in the background, so that the rename need not wait
                daemon.run_with_retries(_take_over, DaemonActor(daemon, new), asked)
        renewer.rename(new, token)


async def catch_up_with_renames(daemon: Daemon, agent: Agent) -> None:
    """Move the agent's leases to its current name, if it was renamed while waiting.

    A wait wins its lease under the name that the agent had when the wait began.
    """
    presence, seen = daemon.service(Presence), {agent.name}
    await presence.finish_rename(agent)
    while not presence.local_agent(agent):
        entry = await roster.entry_of(agent)
        if not (entry and (name := entry.card.renamed_to)) or name in seen:
            return
        await move_leases(daemon, agent, agent := Agent(agent.project, name))
        seen.add(name)


class LeaseTokenParams(Params):
    resource: str = Field(max_length=4096)
    token: int


class ExtendLeaseParams(LeaseTokenParams):
    seconds: Seconds | None = None


@home_call("lease.extend")
async def extend(holder: Holder, params: ExtendLeaseParams) -> None:
    """Renew a lease by its token. If the lease is gone, have the loss reported."""
    project, ttl = await holder.project(), params.seconds and params.seconds * 1000
    proof = by_token(holder, params.token)
    found = await scripts.renew(project, resource=params.resource, proof=proof, ttl=ttl)
    _mark_touched(params.resource)
    if found.get("done"):
        holder.daemon.service(Renewer).renewed(project, params.token, found["lease"]["ttl"] // 1000)
    else:
        project.ring("lost")


class EndLeaseParams(LeaseTokenParams):
    why: scripts.Why


@home_call(END)
async def end(holder: Holder, params: EndLeaseParams) -> None:
    """End a lease by its token, and stop tracking it."""
    project, renewer = await holder.project(), holder.daemon.service(Renewer)
    proof = by_token(holder, params.token)
    with renewer.ending(project, params.resource):
        found = await scripts.release(
            project, resource=params.resource, proof=proof, why=params.why
        )
        _mark_touched(params.resource)
        if found.get("done") or not holder.guest:
            renewer.forget(project, params.token)


@home_call("lease.take_over")
async def _take_over(holder: Holder, params: LeaseTokenParams) -> None:
    """Put a lease under the calling agent's name, after a rename. The token stays."""
    renamed, proof = await holder.identify(), by_token(holder, params.token)
    lease = await lease_on(project := renamed.project, params.resource)
    if lease and lease.holder.endswith(proof.get("from", "")):
        terms = Terms(holder=renamed.name, reason=lease.reason, run_id=lease.run_id)
        sealed = terms.seal(project, lease.kind, lease.place.scope)
        await scripts.rename(
            project, resource=lease.resource, proof=proof, holder=renamed.name, terms=sealed
        )
        if lease.fencing_token == params.token:
            holder.daemon.service(Renewer).rename(renamed, params.token)
        _mark_touched(lease.resource)
