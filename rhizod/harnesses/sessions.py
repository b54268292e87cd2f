"""The live sessions of this host: how they join, change names, outlast the daemon and end."""

import time
from collections.abc import Awaitable, Callable

import trio

from rhizod.agents import roster
from rhizod.agents.caller import Caller, owner_gone
from rhizod.agents.presence import Presence, Reason, on_departure, on_rename
from rhizod.agents.process import Process
from rhizod.agents.roster import Agent
from rhizod.agents.seats import Seats
from rhizod.coordination.renewal import says_working
from rhizod.daemon.projects import chore
from rhizod.daemon.runtime import Daemon
from rhizod.harnesses.events import Event
from rhizod.harnesses.interface import HARNESSES, Harness
from rhizod.harnesses.session import Record, Session, observes
from rhizod.hooks import Hook
from rhizod.rpc.errors import Refused
from rhizod.store.project import Again, Project

Companion = Callable[[Session], Awaitable[None]]


accompanies = Hook[Companion]()
"""Run `companion(session)` while a session lives, and afresh when its agent changes."""


class Sessions:
    def __init__(self, daemon: Daemon) -> None:
        self.live: dict[str, Session] = {}
        self._daemon = daemon
        self.records = daemon.database.table("harness_sessions", Record)
        self._seats = daemon.part(Seats)
        self._presence = daemon.part(Presence)
        self._scopes: dict[str, trio.CancelScope] = {}
        self._seats.on_bind.append(self._follow_seat)

    def of(self, agent: Agent) -> Session | None:
        return next((each for each in self.live.values() if each.agent.key == agent.key), None)

    def in_process(self, harness: Harness, process: Process | None) -> Session | None:
        """The session of this process that was last active."""
        found = [s for s in self.live.values() if s.harness is harness and s.owner == process]
        return max(found, key=lambda s: s.active_at) if found and process else None

    def registered(self, harness: Harness, event: Event) -> Session | None:
        """An event's session, unless it needs `admit` first."""
        session = self.live.get(f"{harness.name}:{event.session}")
        if not session or not session.owner or event.kind == "session_start":
            return None
        resident = self._presence.resident(session.agent)
        return session if resident and resident.session == session.key else None

    async def admit(
        self, harness: Harness, event: Event, caller: Caller, owner: Process | None
    ) -> Session:
        """Register an event's session, under the name that it had before if it had one."""
        key = f"{harness.name}:{event.session}"
        if owner and not owner.is_alive:
            raise owner_gone(f"{harness.title} (pid {owner.pid})")
        known = self.records.get(key)
        cwd = (known and known.origin) or event.cwd or caller.hello.cwd
        hello = caller.hello.model_copy(update={"session_id": key, "cwd": cwd, "notices": False})
        caller = Caller(self._daemon, caller.connection, hello)
        async with self._presence.lock(f"admission {key}"):
            self.restore(await caller.project())
            former = self.live.get(f"{harness.name}:{event.replaces}")
            if event.replaces is True:
                former = self.in_process(harness, owner)
            if former and key not in self._seats.sessions:
                self._seats.bind_session(key, former.agent.name, former.agent.project.name)
                self.drop(former)
            elif former and former.key != key:  # it is resumed, and has a name of its own
                await self.end(former)
            try:
                agent = await self._arrive(harness, caller, owner, former)
            except Refused as refusal:
                if refusal.code != "session_bound" or hello.agent:
                    raise
                del self._seats.sessions[key]  # its name went to another while it was away
                agent = await self._arrive(harness, caller, owner, None)
            self._seats.bind_session(key, agent.name, agent.project.name)
            if session := self.live.get(key):
                session.owner, session.agent = owner or session.owner, agent
            else:
                now = time.time()
                record = Record(
                    kind=harness.name,
                    id=event.session,
                    project_key=agent.project.key,
                    owner=owner,
                    started_at=now,
                    active_at=now,
                    origin=cwd,
                    cwd=cwd,
                    details=dict(event.details),
                )
                session = self._begin(Session(self._daemon, record, agent))
            self.save(session)
        return session

    def restore(self, project: Project) -> None:
        """Take up the sessions that an earlier daemon knew in this project."""
        for key, record in self.records.items():
            if record.project_key == project.key and key not in self.live:
                if (seat := self._seats.sessions.get(key)) and record.kind in HARNESSES:
                    self._begin(Session(self._daemon, record, Agent(project, seat.name)))
                else:
                    del self.records[key]

    def save(self, session: Session) -> None:
        if self.live.get(session.key) is session:
            self.records[session.key] = session.record

    async def end(self, session: Session) -> None:
        """The harness has closed it. Its name and its mail are kept, in case it is resumed."""
        self.drop(session)
        with trio.CancelScope(shield=True):  # a companion may be the one to find it closed
            await self._presence.depart(session.agent, "closed")

    def drop(self, session: Session) -> None:
        if self.live.get(session.key) is session:
            del self.live[session.key], self.records[session.key]
            self._scopes.pop(session.key).cancel()
            session.inbox.close()
            if session.parcel:
                session.parcel.abandon()
            for observer in observes:
                observer(session, Event(kind="session_end", session=session.id))

    async def _arrive(
        self, harness: Harness, caller: Caller, owner: Process | None, former: Session | None
    ) -> Agent:
        agent = await caller.identify()
        entry, session = await roster.entry_of(agent), self.live.get(caller.session or "")
        card = caller.card(agent.project, entry.card.tags if entry else [])
        if entry and session:
            card.state, card.activity = entry.card.state, entry.card.activity
        card.wakeable = harness.wakes
        await self._presence.arrive(
            agent, card, owner, caller.session, opens=True, succeeds=former.key if former else None
        )
        return agent

    def _begin(self, session: Session) -> Session:
        async def accompany() -> None:
            with scope:
                async with trio.open_nursery() as nursery:
                    for companion in accompanies:
                        nursery.start_soon(companion, session)

        self.live[session.key] = session
        scope = self._scopes[session.key] = trio.CancelScope()
        self._daemon.spawn(accompany)
        return session

    def _follow_seat(self, key: str) -> None:
        if session := self.live.get(key):
            seat = self._seats.sessions[key]
            agent = Agent(session.agent.project.sibling(seat.project), seat.name)
            if agent.key != session.agent.key:
                session.agent = agent
                self._scopes[key].cancel()
                self.save(self._begin(session))


@chore()
async def restore_sessions(daemon: Daemon, project: Project) -> Again:
    daemon.part(Sessions).restore(project)
    return Again()


@says_working
def is_working(daemon: Daemon, agent: Agent) -> bool:
    return (session := daemon.part(Sessions).of(agent)) is not None and session.is_working


@on_rename
async def follow_rename(daemon: Daemon, old: Agent, new: Agent) -> None:
    if session := daemon.part(Sessions).of(old):
        daemon.part(Seats).bind_session(session.key, new.name, new.project.name)


@on_departure
async def drop_session(daemon: Daemon, agent: Agent, reason: Reason) -> None:
    sessions = daemon.part(Sessions)
    sessions.restore(agent.project)
    if session := sessions.of(agent):
        sessions.drop(session)
