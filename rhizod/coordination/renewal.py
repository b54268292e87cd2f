"""Leases follow life. This daemon keeps a record of those that were granted through it, so that it
can renew them while their holder works, free them when it dies, and say when one is lost."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import trio

from rhizod.agents.presence import Presence, Reason, on_departure, on_rename
from rhizod.agents.process import Process
from rhizod.agents.roster import Agent
from rhizod.agents.vigil import Vigil, on_death
from rhizod.coordination.lease import Bid, Lease, Terms, held_by, look
from rhizod.daemon.projects import Projects, chore
from rhizod.daemon.runtime import Daemon
from rhizod.hooks import Hook
from rhizod.mail import mailbox
from rhizod.rpc.errors import RhizoError
from rhizod.rpc.registry import Model
from rhizod.store.project import Again, Project
from rhizod.store.scripts import Script

_RENEW = Script("coordination/renew")
_RELEASE = Script("coordination/release")
_RENAME = Script("coordination/rename")
_REAP = Script("coordination/reap")

SHORTEST_PAUSE = 0.4

Witness = Callable[[Daemon, Agent], bool]


says_working = Hook[Witness]()
"""Renew an agent's leases for as long as `witness(daemon, agent)` says that it works."""


class Kept(Model):
    project_key: str
    resource: str
    label: str
    holder: str
    token: int
    seconds: int
    expires_at: float
    """By this host's wall clock, which runs on through a laptop's sleep."""
    owner: Process | None
    keep: bool
    command: bool

    @property
    def key(self) -> str:
        return f"{self.project_key} {self.token}"


class Keeper:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._kept = daemon.database.table("leases", Kept)
        self._look_at: dict[str, float] = {}
        self._next_round: dict[str, float] = {}
        self._ending: Counter[tuple[str, str]] = Counter()
        self._watch = daemon.part(Vigil).watch
        self.highest_token = max((kept.token for kept in self._kept.values()), default=0)
        """New tokens go past it, in case the server has lost both its data and its time."""

    def keep(self, bid: Bid, lease: Lease) -> None:
        self.highest_token = max(self.highest_token, lease.fencing_token)
        kept = Kept(
            project_key=bid.agent.project.key,
            resource=lease.resource,
            label=lease.place.label,
            holder=lease.holder,
            token=lease.fencing_token,
            seconds=lease.lease_sec,
            expires_at=time.time() + lease.ttl,
            owner=bid.owner,
            keep=bid.keep,
            command=bid.command,
        )
        self._record(bid.agent.project, kept)
        self._watch(bid.owner)

    def renewed(self, project: Project, token: int, seconds: int, *, keep: bool = False) -> None:
        if kept := self._kept.get(f"{project.key} {token}"):
            change = {"seconds": seconds, "expires_at": time.time() + seconds}
            self._record(project, kept.model_copy(update=change | {"keep": kept.keep or keep}))

    def forget(self, project: Project, token: int) -> None:
        self._kept.pop(f"{project.key} {token}", None)
        self._look_at.pop(f"{project.key} {token}", None)

    @contextmanager
    def ending(self, project: Project, *resources: str) -> Iterator[None]:
        """While their holder gives leases up, their absence is no loss to report."""
        marks = Counter((project.key, resource) for resource in resources)
        self._ending += marks
        try:
            yield
        finally:
            self._ending -= marks

    async def renew_due(self, project: Project) -> Again:
        async def renew(kept: Kept) -> None:
            try:
                proof = {"token": str(kept.token)}
                found = await project.run(_RENEW, resource=kept.resource, proof=proof)
            except RhizoError:
                return  # it is due again before it lapses
            if found.get("done"):
                self.renewed(project, kept.token, found["lease"]["ttl"] // 1000)
            else:
                project.server.doorbell.ring(project.space, ["lost"])

        now = time.time()
        async with trio.open_nursery() as renewals:
            for kept in self._of(project):
                if self._look_at.get(kept.key, 0) <= now + SHORTEST_PAUSE / 2:
                    # The holder may begin to work at any time, so look more often near the end.
                    pause = max((kept.expires_at - now) / 2, SHORTEST_PAUSE)
                    self._look_at[kept.key] = now + pause
                    if self._is_working(project, kept):
                        renewals.start_soon(renew, kept)
        due = [self._look_at.get(kept.key, 0) for kept in self._of(project)]
        planned = self._next_round.get(project.key, 0)
        if planned > time.time():  # sleeping on until then spares new leases from ringing
            due.append(planned)
        self._next_round[project.key] = min(due, default=0)
        return Again(max(min(due) - time.time(), 0)) if due else Again()

    async def report_losses(self, project: Project) -> None:
        if not (ours := self._of(project)):
            return
        live = {lease.fencing_token for lease in await look(project, *(k.resource for k in ours))}
        for kept in ours:
            if kept.token in live:
                self._watch(kept.owner)
            elif kept.key in self._kept and (project.key, kept.resource) not in self._ending:
                if not kept.command:  # a command hears of it through `lease.watch`
                    await self._tell_loss(Agent(project, kept.holder), self._kept[kept.key])
                self.forget(project, kept.token)

    async def free_all_of(self, agent: Agent, reason: Reason) -> None:
        """Free what an agent held, apart from what has an owner of its own that may live on."""
        resident = self._daemon.part(Presence).resident(agent)
        for lease in await held_by(agent):
            kept = self._kept.get(f"{agent.project.key} {lease.fencing_token}")
            shares_fate = kept and kept.owner in (None, resident and resident.owner)
            if not lease.command and (reason == "closed" or shares_fate):
                why = "freed" if reason == "closed" else "died"
                await self._free(agent.project, lease.resource, lease.fencing_token, why)

    def rename(self, new: Agent, token: int) -> None:
        if kept := self._kept.get(f"{new.project.key} {token}"):
            self._kept[kept.key] = kept.model_copy(update={"holder": new.name})

    def _of(self, project: Project) -> list[Kept]:
        return [kept for kept in self._kept.values() if kept.project_key == project.key]

    def _record(self, project: Project, kept: Kept) -> None:
        self._kept[kept.key] = kept
        due = self._look_at[kept.key] = time.time() + kept.seconds / 3
        if not time.time() < self._next_round.get(project.key, 0) <= due:
            self._next_round[project.key] = due
            project.server.doorbell.ring(project.space, ["renewal"])

    def _is_working(self, project: Project, kept: Kept) -> bool:
        if kept.owner and not kept.owner.is_alive:
            return False
        agent = Agent(project, kept.holder)
        return bool(kept.keep and kept.owner) or any(w(self._daemon, agent) for w in says_working)

    async def _tell_loss(self, holder: Agent, kept: Kept) -> None:
        ran_out = kept.expires_at - 1 <= time.time()
        cause = "It ran out" if ran_out else "It was freed elsewhere, or Redis lost its data"
        await mailbox.tell(
            holder,
            f"You no longer hold {kept.label}",
            f"{cause}. Token {kept.token} is void: stop, or take the lease again before you go on.",
            about=f"lost {kept.key}",
        )

    async def _free(self, project: Project, resource: str, token: int, why: str) -> None:
        with self.ending(project, resource):
            await project.run(_RELEASE, resource=resource, proof={"token": str(token)}, why=why)
            self.forget(project, token)

    def free_all_owned_by(self, owner: Process) -> None:
        served = self._daemon.part(Projects).served
        for kept in self._kept.values():
            if kept.owner == owner and (project := served.get(kept.project_key)):
                self._daemon.insist(self._free, project, kept.resource, kept.token, "died")


@chore("renewal")
async def renew_leases(daemon: Daemon, project: Project) -> Again:
    return await daemon.part(Keeper).renew_due(project)


@chore("lost")
async def report_lost_leases(daemon: Daemon, project: Project) -> Again:
    await daemon.part(Keeper).report_losses(project)
    return Again()


@chore("reaper")
async def reap_lapsed_leases(daemon: Daemon, project: Project) -> Again:
    return Again.in_ms(await project.run(_REAP))


@on_death
def free_leases_of_the_dead(daemon: Daemon, owner: Process) -> None:
    daemon.part(Keeper).free_all_owned_by(owner)


@on_departure
async def free_leases(daemon: Daemon, agent: Agent, reason: Reason) -> None:
    if reason != "lapsed":  # a missed heartbeat is no proof that the work has stopped
        await daemon.part(Keeper).free_all_of(agent, reason)


@on_rename
async def move_leases(daemon: Daemon, old: Agent, new: Agent) -> None:
    for lease in await held_by(old):
        terms = Terms(holder=new.name, reason=lease.reason, run_id=lease.run_id)
        await old.project.run(
            _RENAME,
            resource=lease.resource,
            token=str(lease.fencing_token),
            holder=new.name,
            terms=terms.seal(old.project, lease.kind, lease.place.scope),
        )
        daemon.part(Keeper).rename(new, lease.fencing_token)
