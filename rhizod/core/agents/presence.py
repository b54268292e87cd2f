"""Agents' presence: registration, heartbeats while an owner lives, departures and renames."""

import hashlib
import time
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
from rhizod.core.daemon.projects import Projects, reconciler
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
"""Releases everything that a departing agent holds. After a crash it may run again."""
on_rename = Port[Callable[[Daemon, Agent, Agent], Awaitable[None]]]()
"""Moves everything that an agent holds to its new name. After a crash it may run again."""


class PendingRename(Model):
    """A rename in progress, stored from before its first step until after its last."""

    project_key: str
    old: str
    new: str


class LocalAgent(Model):
    """An agent that acts from this host, with what is needed to register it again."""

    project_key: str
    name: str
    owner: Process | None
    session: str | None
    ttl: int
    card: str


class Presence:
    """Keeps this host's agents registered and alive in Redis, and runs their departures."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._local_agents = daemon.database.table("residents", LocalAgent)
        self._renamings = daemon.database.table("renamings", PendingRename)
        self._interrupted = {(r.project_key, r.new): r.old for r in self._renamings.values()}
        self._seen_at: dict[str, float] = {}
        self._waiting: dict[str, int] = {}
        """How many waits each agent has in progress."""
        self._watch = daemon.service(OwnerWatcher).watch
        self._beat_every: dict[str, float] = {}
        self._locks: WeakValueDictionary[str, trio.Lock] = WeakValueDictionary()

    def local_agent(self, agent: Agent) -> LocalAgent | None:
        return self._local_agents.get(agent.key)

    def session_owners(self) -> set[Process]:
        return {each.owner for each in self._local_agents.values() if each.session and each.owner}

    def of_session(self, session: str) -> LocalAgent | None:
        return next((each for each in self._local_agents.values() if each.session == session), None)

    def is_owner(self, process: Process) -> bool:
        return any(each.owner == process for each in self._local_agents.values())

    def lock(self, key: str) -> trio.Lock:
        return self._locks.setdefault(key, trio.Lock())

    def is_current(self, agent: Agent, owner: Process | None, session: str | None) -> bool:
        """Whether the agent registered so recently that calling `arrive` would change nothing."""
        local_agent = self.local_agent(agent)
        if (
            not local_agent
            or local_agent.session != session
            or (owner and local_agent.owner != owner)
        ):
            return False
        age = trio.current_time() - self._seen_at.get(agent.key, float("-inf"))
        return age < min(1, local_agent.ttl / 10)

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
        """Register an agent, or note that it acted. Returns whether it was alive already.

        Only with `opens` is the card replaced, or the agent taken from a living owner. A name that
        a live session holds is refused, unless `succeeds` names that session.
        """
        async with self.lock(agent.key):
            local_agent = self.local_agent(agent)
            if local_agent and local_agent.owner and not local_agent.owner.is_alive:
                await self._leave(agent, "died")
            elif local_agent and local_agent.owner and not (opens and owner):
                owner = local_agent.owner
            local_agent = LocalAgent(
                project_key=agent.project.key,
                name=agent.name,
                owner=owner,
                session=session,
                ttl=agent.project.settings.heartbeat_ttl,
                card=agent.seal_card(card),
            )
            found = await self._register(agent, local_agent, opens=opens, succeeds=succeeds)
        if not agent.unseal_card(found["card"]):
            return await self.arrive(agent, card, owner, session, opens=True)
        if not found["was_alive"] and found["card"] != local_agent.card:
            await self.edit(agent, lambda old: card.model_dump(exclude={"tags"}))
        return bool(found["was_alive"])

    async def edit(self, agent: Agent, change: Callable[[Card], dict[str, Any]]) -> Card:
        """Change an agent's card, in Redis and in the local copy."""
        card = await roster.edit(agent, change)
        if local_agent := self.local_agent(agent):
            self._local_agents[agent.key] = local_agent.model_copy(
                update={"card": agent.seal_card(card)}
            )
        return card

    def change_owner(self, agent: Agent, old: Process, new: Process) -> None:
        if (local_agent := self.local_agent(agent)) and local_agent.owner == old:
            self._local_agents[agent.key] = local_agent.model_copy(update={"owner": new})

    async def depart(self, agent: Agent, reason: Reason) -> None:
        async with self.lock(agent.key):
            await self._leave(agent, reason)

    async def rename(self, old: Agent, new: Agent) -> None:
        """Move everything that `old` holds to `new`, and leave a forwarding address."""
        self._renamings[old.key] = PendingRename(
            project_key=old.project.key, old=old.name, new=new.name
        )
        try:
            await self.finish_rename(old)
        except BaseException:  # the caller hung up or the store failed: let the reconciler finish
            old.project.ring("renamings")
            raise

    async def finish_rename(self, old: Agent) -> None:
        """Complete the pending rename of an agent, if there is one."""
        if old.key not in self._renamings:
            return
        async with self.lock(old.key):
            if renaming := self._renamings.get(old.key):
                forwarding = old.seal_card(Card(renamed_to=renaming.new))
                await old.project.run(_LEAVE, name=old.name, reason="closed", forwarding=forwarding)
                await self._finish_departure(old, "closed")

    async def finish_renames(self, project: Project) -> None:
        for renaming in self._renamings.values():
            if renaming.project_key == project.key:
                await self.finish_rename(Agent(project, renaming.old))

    def interrupted_rename(self, new: Agent) -> Agent | None:
        """Return the agent that was being renamed to `new` when the last daemon ended.

        It is returned only once, for the retry of the interrupted call.
        """
        old = self._interrupted.pop((new.project.key, new.name), None)
        return Agent(new.project, old) if old else None

    @contextmanager
    def waiting(self, agent: Agent) -> Iterator[None]:
        """Keep an agent alive while it waits, even if it has no owner."""
        key, began = agent.key, time.monotonic()
        self._waiting[key] = self._waiting.get(key, 0) + 1
        try:
            yield
        finally:
            if others := self._waiting.pop(key) - 1:
                self._waiting[key] = others
            local_agent = self._local_agents.get(key)
            if (
                local_agent
                and not local_agent.owner
                and time.monotonic() - began > local_agent.ttl / 10
            ):
                self._daemon.spawn(self._beat, agent.project, [local_agent])

    async def keep_heartbeat(self, project: Project) -> Again:
        here = [each for each in self._local_agents.values() if each.project_key == project.key]
        shortest = min([project.settings.heartbeat_ttl, *(each.ttl for each in here)])
        self._beat_every[project.key] = shortest / BEATS_PER_TTL
        for local_agent in here:
            self._watch(local_agent.owner)
        await self._beat(
            project, [r for r in here if self._needs_heartbeat(Agent(project, r.name))]
        )
        for local_agent in here:
            self._forget_if_gone(Agent(project, local_agent.name))
        return Again(self._beat_every[project.key])

    async def depart_lapsed(self, project: Project) -> Again:
        """Run the departure of each agent whose heartbeat has lapsed."""
        found = await project.run(_LAPSED)
        for name in found["names"]:
            agent = Agent(project, name)
            if (local_agent := self.local_agent(agent)) and self._needs_heartbeat(agent):
                await self._beat(project, [local_agent])  # it lapsed while this host slept
            await self.depart(agent, "lapsed")
        return Again.in_ms(found.get("next_in"))

    def _needs_heartbeat(self, agent: Agent) -> bool:
        local_agent = self.local_agent(agent)
        return bool(local_agent and (local_agent.owner or agent.key in self._waiting))

    def _forget_if_gone(self, agent: Agent) -> None:
        """Drop the record of a long idle, ownerless agent. Another daemon ran its departure."""
        if (local_agent := self.local_agent(agent)) and not self._needs_heartbeat(agent):
            idle = trio.current_time() - self._seen_at.setdefault(agent.key, trio.current_time())
            if idle > 2 * local_agent.ttl:
                self._forget(agent)

    async def _register(
        self, agent: Agent, local_agent: LocalAgent, *, opens: bool, succeeds: str | None = None
    ) -> dict[str, Any]:
        while True:
            found: dict[str, Any] = await agent.project.run(
                _ARRIVE,
                name=agent.name,
                card=local_agent.card,
                ttl=local_agent.ttl * 1000,
                session=_digest(local_agent.session),
                succeeds=_digest(succeeds),
                opens=opens,
                kept=self._needs_heartbeat(agent),
            )
            if "departing" not in found:
                break
            await self._finish_departure(agent, found["departing"])
        if "bound" in found:
            raise Refused(
                "session_bound",
                f"The name '{agent.name}' belongs to a live harness session.",
                f"Use another name. To write to it: `rhizoctl send --to {agent.name} ...`.",
            )
        owner = local_agent.owner if found["ours"] else None
        local_agent = local_agent.model_copy(update={"card": found["card"], "owner": owner})
        if local_agent != self.local_agent(agent):
            self._local_agents[agent.key] = local_agent
        self._seen_at[agent.key] = trio.current_time()
        self._watch(owner)
        if local_agent.ttl / BEATS_PER_TTL < self._beat_every.get(agent.project.key, 0):
            agent.project.ring("heartbeat")
        return found

    async def _beat(self, project: Project, local_agents: list[LocalAgent]) -> None:
        found = await project.run(
            _BEAT,
            ttl=int(self._beat_every.get(project.key, 1) * BEATS_PER_TTL * 1000),
            agents=[[each.name, each.ttl * 1000, each.owner is not None] for each in local_agents],
        )
        for local_agent in local_agents:
            agent = Agent(project, local_agent.name)
            if local_agent.name in found["taken"] and self.local_agent(agent) is local_agent:
                self._local_agents[agent.key] = local_agent.model_copy(update={"owner": None})
            elif local_agent.name in found["missing"]:
                async with self.lock(agent.key):
                    if self.local_agent(agent) is local_agent:
                        await self._register(agent, local_agent, opens=False)

    async def _leave(self, agent: Agent, reason: Reason) -> None:
        if reason != "lapsed":
            self._seen_at.pop(agent.key, None)  # from here on, acting takes a new arrival
        if due := await agent.project.run(_LEAVE, name=agent.name, reason=reason):
            await self._finish_departure(agent, due)
        elif reason != "lapsed":
            self._forget(agent)

    async def _finish_departure(self, agent: Agent, reason: Reason) -> None:
        # Whichever daemon ends the departure of a renamed agent must first move what it holds.
        entry = await roster.entry_of(agent) if reason == "closed" else None
        if entry and entry.card.renamed_to:
            await on_rename.call(self._daemon, agent, Agent(agent.project, entry.card.renamed_to))
        await on_departure.call(self._daemon, agent, reason)
        await agent.project.run(_GONE, name=agent.name)
        self._forget(agent)
        self._renamings.pop(agent.key, None)

    def _forget(self, agent: Agent) -> None:
        self._local_agents.pop(agent.key, None)
        self._seen_at.pop(agent.key, None)

    def end_agents_of(self, owner: Process) -> None:
        """Start the departure of every agent that a dead process owned."""

        async def depart_if_still_owned(agent: Agent) -> None:
            async with self.lock(agent.key):
                if (local_agent := self.local_agent(agent)) and local_agent.owner == owner:
                    await self._leave(agent, "died")

        served = self._daemon.service(Projects).served
        for local_agent in self._local_agents.values():
            if local_agent.owner == owner and (project := served.get(local_agent.project_key)):
                self._daemon.run_with_retries(
                    depart_if_still_owned, Agent(project, local_agent.name)
                )


def _digest(session: str | None) -> str | None:
    return session and hashlib.sha256(session.encode()).hexdigest()


@reconciler("heartbeat")
async def keep_heartbeat(daemon: Daemon, project: Project) -> Again:
    return await daemon.service(Presence).keep_heartbeat(project)


@reconciler("presence")
async def depart_lapsed(daemon: Daemon, project: Project) -> Again:
    return await daemon.service(Presence).depart_lapsed(project)


@reconciler("renamings")
async def finish_renames(daemon: Daemon, project: Project) -> Again:
    await daemon.service(Presence).finish_renames(project)
    return Again()
