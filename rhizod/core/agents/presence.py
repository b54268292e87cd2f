"""Life and death: heartbeats for agents whose owner lives, and departure when it does not."""

import hashlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal
from weakref import WeakValueDictionary

import trio

from rhizod.base.extension import Port
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model
from rhizod.core.agents import roster
from rhizod.core.agents.owner_watcher import OwnerWatcher
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent, Card
from rhizod.core.daemon.projects import Projects, chore
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.core.store.scripts import Script

_ARRIVE = Script("agents/arrive")
_BEAT = Script("agents/beat")
_LEAVE = Script("agents/leave")
_GONE = Script("agents/gone")
_LAPSED = Script("agents/lapsed")

BEATS_PER_TTL = 3

Reason = Literal["died", "lapsed", "closed"]

on_departure = Port[Callable[[Daemon, Agent, Reason], Awaitable[None]]]()
"""Deals with all that an agent leaves behind. After a crash it may run again."""
on_rename = Port[Callable[[Daemon, Agent, Agent], Awaitable[None]]]()
"""Hands what an agent holds to its new name. It too may run again."""


class Renaming(Model):
    """Written before a rename's first step, and removed after its last."""

    project_key: str
    old: str
    new: str


class Resident(Model):
    """An agent that acts from this host, with all that it takes to register it again."""

    project_key: str
    name: str
    owner: Process | None
    session: str | None
    ttl: int
    card: str


class Presence:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._residents = daemon.database.table("residents", Resident)
        self._renamings = daemon.database.table("renamings", Renaming)
        self._interrupted = {(r.project_key, r.new): r.old for r in self._renamings.values()}
        self._seen_at: dict[str, float] = {}
        self._waiting: Counter[str] = Counter()
        self._watch = daemon.part(OwnerWatcher).watch
        self._beat_every: dict[str, float] = {}
        self._locks: WeakValueDictionary[str, trio.Lock] = WeakValueDictionary()

    def resident(self, agent: Agent) -> Resident | None:
        return self._residents.get(agent.key)

    def session_owners(self) -> set[Process]:
        return {each.owner for each in self._residents.values() if each.session and each.owner}

    def of_session(self, session: str) -> Resident | None:
        return next((each for each in self._residents.values() if each.session == session), None)

    def is_owner(self, process: Process) -> bool:
        return any(each.owner == process for each in self._residents.values())

    def lock(self, key: str) -> trio.Lock:
        return self._locks.setdefault(key, trio.Lock())

    def is_current(self, agent: Agent, owner: Process | None, session: str | None) -> bool:
        """Whether an arrival so recently took place that another would change nothing."""
        resident = self.resident(agent)
        if not resident or resident.session != session or (owner and resident.owner != owner):
            return False
        age = trio.current_time() - self._seen_at.get(agent.key, float("-inf"))
        return age < min(1, resident.ttl / 10)

    async def arrive(
        self,
        agent: Agent,
        card: Card,
        owner: Process | None,
        session: str | None,
        *,
        opens: bool,
        succeeds: str | None = None,
    ) -> bool:
        """Register an agent or note that it acted. Returns whether it was alive already.

        Only an arrival that `opens` replaces the card, or takes the agent from a living owner.
        A name that a live session holds passes only to one that `succeeds` it.
        """
        async with self.lock(agent.key):
            resident = self.resident(agent)
            if resident and resident.owner and not resident.owner.is_alive:
                await self._leave(agent, "died")
            elif resident and resident.owner and not (opens and owner):
                owner = resident.owner
            resident = Resident(
                project_key=agent.project.key,
                name=agent.name,
                owner=owner,
                session=session,
                ttl=agent.project.settings.heartbeat_ttl,
                card=agent.seal_card(card),
            )
            found = await self._register(agent, resident, opens=opens, succeeds=succeeds)
        if not agent.unseal_card(found["card"]):
            return await self.arrive(agent, card, owner, session, opens=True)
        if not found["was_alive"] and found["card"] != resident.card:
            await self.edit(agent, lambda old: card.model_dump(exclude={"tags"}))
        return bool(found["was_alive"])

    async def edit(self, agent: Agent, change: Callable[[Card], dict[str, Any]]) -> Card:
        card = await roster.edit(agent, change)
        if resident := self.resident(agent):
            self._residents[agent.key] = resident.model_copy(update={"card": agent.seal_card(card)})
        return card

    def change_owner(self, agent: Agent, old: Process, new: Process) -> None:
        if (resident := self.resident(agent)) and resident.owner == old:
            self._residents[agent.key] = resident.model_copy(update={"owner": new})

    async def depart(self, agent: Agent, reason: Reason) -> None:
        async with self.lock(agent.key):
            await self._leave(agent, reason)

    async def rename(self, old: Agent, new: Agent) -> None:
        """Pass all that `old` holds to `new`, and leave a forwarding address."""
        self._renamings[old.key] = Renaming(project_key=old.project.key, old=old.name, new=new.name)
        try:
            await self.finish_rename(old)
        except BaseException:  # the caller hung up, or the store did
            old.project.ring("renamings")
            raise

    async def finish_rename(self, old: Agent) -> None:
        """Return once no rename of this agent is under way."""
        if old.key not in self._renamings:
            return
        async with self.lock(old.key):
            if renaming := self._renamings.get(old.key):
                forwarding = old.seal_card(Card(renamed_to=renaming.new))
                await old.project.run(_LEAVE, name=old.name, reason="closed", forwarding=forwarding)
                await self._see_off(old, "closed")

    async def finish_renames(self, project: Project) -> None:
        for renaming in self._renamings.values():
            if renaming.project_key == project.key:
                await self.finish_rename(Agent(project, renaming.old))

    def interrupted_rename(self, new: Agent) -> Agent | None:
        """Who was being renamed to `new` when the last daemon ended. Only one retry is told."""
        old = self._interrupted.pop((new.project.key, new.name), None)
        return Agent(new.project, old) if old else None

    @contextmanager
    def waiting(self, agent: Agent) -> Iterator[None]:
        """Keep an agent alive, owner or not, while it waits."""
        began = trio.current_time()
        self._waiting[agent.key] += 1
        try:
            yield
        finally:
            self._waiting[agent.key] -= 1
            if not self._waiting[agent.key]:
                del self._waiting[agent.key]
            resident = self.resident(agent)
            if resident and not resident.owner and trio.current_time() - began > resident.ttl / 10:
                self._daemon.spawn(self._beat, agent.project, [resident])

    async def keep_heartbeat(self, project: Project) -> Again:
        here = [each for each in self._residents.values() if each.project_key == project.key]
        shortest = min([project.settings.heartbeat_ttl, *(each.ttl for each in here)])
        self._beat_every[project.key] = shortest / BEATS_PER_TTL
        for resident in here:
            self._watch(resident.owner)
        await self._beat(project, [r for r in here if self._is_kept(Agent(project, r.name))])
        for resident in here:
            self._forget_if_gone(Agent(project, resident.name))
        return Again(self._beat_every[project.key])

    async def see_off_lapsed(self, project: Project) -> Again:
        found = await project.run(_LAPSED)
        for name in found["names"]:
            agent = Agent(project, name)
            if (resident := self.resident(agent)) and self._is_kept(agent):
                await self._beat(project, [resident])  # it lapsed only because we slept
            await self.depart(agent, "lapsed")
        return Again.in_ms(found.get("next_in"))

    def _is_kept(self, agent: Agent) -> bool:
        resident = self.resident(agent)
        return bool(resident and (resident.owner or agent.key in self._waiting))

    def _forget_if_gone(self, agent: Agent) -> None:
        """Drop the record of an ownerless agent whose departure some other daemon saw to."""
        if (resident := self.resident(agent)) and not self._is_kept(agent):
            idle = trio.current_time() - self._seen_at.setdefault(agent.key, trio.current_time())
            if idle > 2 * resident.ttl:
                self._forget(agent)

    async def _register(
        self, agent: Agent, resident: Resident, *, opens: bool, succeeds: str | None = None
    ) -> dict[str, Any]:
        while True:
            found: dict[str, Any] = await agent.project.run(
                _ARRIVE,
                name=agent.name,
                card=resident.card,
                ttl=resident.ttl * 1000,
                session=_digest(resident.session),
                succeeds=_digest(succeeds),
                opens=opens,
                kept=self._is_kept(agent),
            )
            if "departing" not in found:
                break
            await self._see_off(agent, found["departing"])
        if "bound" in found:
            raise Refused(
                "session_bound",
                f"The name '{agent.name}' belongs to a live harness session.",
                f"Use another name. To write to it: `rhizoctl send --to {agent.name} ...`.",
            )
        owner = resident.owner if found["ours"] else None
        resident = resident.model_copy(update={"card": found["card"], "owner": owner})
        if resident != self.resident(agent):
            self._residents[agent.key] = resident
        self._seen_at[agent.key] = trio.current_time()
        self._watch(owner)
        if resident.ttl / BEATS_PER_TTL < self._beat_every.get(agent.project.key, 0):
            agent.project.ring("heartbeat")
        return found

    async def _beat(self, project: Project, residents: list[Resident]) -> None:
        found = await project.run(
            _BEAT,
            ttl=int(self._beat_every.get(project.key, 1) * BEATS_PER_TTL * 1000),
            agents=[[each.name, each.ttl * 1000, each.owner is not None] for each in residents],
        )
        for resident in residents:
            agent = Agent(project, resident.name)
            if resident.name in found["taken"] and self.resident(agent) is resident:
                self._residents[agent.key] = resident.model_copy(update={"owner": None})
            elif resident.name in found["missing"]:
                async with self.lock(agent.key):
                    if self.resident(agent) is resident:
                        await self._register(agent, resident, opens=False)

    async def _leave(self, agent: Agent, reason: Reason) -> None:
        if reason != "lapsed":
            self._seen_at.pop(agent.key, None)  # from here on, acting takes a new arrival
        if due := await agent.project.run(_LEAVE, name=agent.name, reason=reason):
            await self._see_off(agent, due)
        elif reason != "lapsed":
            self._forget(agent)

    async def _see_off(self, agent: Agent, reason: Reason) -> None:
        # Whichever daemon ends the departure of a renamed agent must first hand its things on.
        entry = await roster.entry_of(agent) if reason == "closed" else None
        if entry and entry.card.renamed_to:
            await on_rename.call(self._daemon, agent, Agent(agent.project, entry.card.renamed_to))
        await on_departure.call(self._daemon, agent, reason)
        await agent.project.run(_GONE, name=agent.name)
        self._forget(agent)
        self._renamings.pop(agent.key, None)

    def _forget(self, agent: Agent) -> None:
        self._residents.pop(agent.key, None)
        self._seen_at.pop(agent.key, None)

    def bury_agents_of(self, owner: Process) -> None:
        async def bury(agent: Agent) -> None:
            async with self.lock(agent.key):
                if (resident := self.resident(agent)) and resident.owner == owner:
                    await self._leave(agent, "died")

        served = self._daemon.part(Projects).served
        for resident in self._residents.values():
            if resident.owner == owner and (project := served.get(resident.project_key)):
                self._daemon.insist(bury, Agent(project, resident.name))


def _digest(session: str | None) -> str | None:
    return session and hashlib.sha256(session.encode()).hexdigest()


@chore("heartbeat")
async def keep_heartbeat(daemon: Daemon, project: Project) -> Again:
    return await daemon.part(Presence).keep_heartbeat(project)


@chore("presence")
async def see_off_lapsed(daemon: Daemon, project: Project) -> Again:
    return await daemon.part(Presence).see_off_lapsed(project)


@chore("renamings")
async def finish_renames(daemon: Daemon, project: Project) -> Again:
    await daemon.part(Presence).finish_renames(project)
    return Again()
