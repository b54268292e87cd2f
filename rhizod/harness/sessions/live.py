"""The registry of this host's live sessions: how they join, are renamed, are restored and end."""

import logging
import time
from collections.abc import Awaitable, Callable
from typing import Protocol

import trio

from rhizoctl.common.text import escape_for_prompt
from rhizod.base.extension import ExtensionPoint
from rhizod.base.rpc.errors import Refused
from rhizod.bus.leases.renewal import Renewer, is_working
from rhizod.core.agents import roster
from rhizod.core.agents.bindings import Bindings, on_bind
from rhizod.core.agents.caller import Caller, owner_gone
from rhizod.core.agents.owner_watcher import OwnerWatcher
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.process import Process
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.spawned import is_spawned
from rhizod.core.daemon.projects import reconciler
from rhizod.core.daemon.runtime import Daemon, with_retries
from rhizod.core.store.project import Again, Project
from rhizod.harness.sessions import owners
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.interface import HARNESSES, Harness
from rhizod.harness.sessions.processes import Member
from rhizod.harness.sessions.session import Session, StoredSession
from rhizod.harness.sessions.state import FIRST_RETRY, LAST_RETRY

log = logging.getLogger(__name__)

SessionTask = Callable[[Session], Awaitable[None]]


runs_with_session = ExtensionPoint[SessionTask]()
"""Background tasks: `task(session)` runs while a session lives, and restarts on a rename."""


class Awaited(Protocol):
    """An agent whose harness Rhizo is starting. The new session replaces any that the agent has."""

    @property
    def agent(self) -> Agent: ...

    @property
    def launcher(self) -> Process:
        """A process that keeps the session alive until that process is released from it."""

    def is_for(self, harness: Harness, event: Event, owner: Process) -> bool:
        """Whether this event comes from the harness that was started for the agent."""

    def arrived(self, session: Session) -> None: ...


class Sessions:
    """This host's live sessions, keyed by `harness:id`, and their records in local.db."""

    def __init__(self, daemon: Daemon) -> None:
        self.live: dict[str, Session] = {}
        self.awaited: list[Awaited] = []
        self.stopped: set[str] = set()
        """The keys of the sessions that Rhizo has stopped, until they are registered again."""
        self._daemon = daemon
        self.records = daemon.database.table("harness_sessions", StoredSession)
        self._bindings = daemon.service(Bindings)
        self._presence = daemon.service(Presence)
        self._scopes: dict[str, trio.CancelScope] = {}

    def is_live(self, session: Session) -> bool:
        """False once the session has ended, even if it was resumed under the same key."""
        return self.live.get(session.key) is session

    def of(self, agent: Agent) -> Session | None:
        return next((each for each in self.live.values() if each.agent.key == agent.key), None)

    def is_awaited(self, agent: Agent) -> bool:
        """Whether Rhizo is starting, stopping or replacing the agent's harness."""
        return any(each.agent.key == agent.key for each in self.awaited)

    def within(self, project: Project) -> list[Session]:
        return [each for each in self.live.values() if each.project_key == project.key]

    def in_process(self, harness: Harness, process: Process | None) -> Session | None:
        """Return the most recently active of the sessions that run in this process."""
        found = [s for s in self.live.values() if s.harness is harness and process in s.processes]
        return max(found, key=lambda s: s.state.active_at) if found else None

    def registered(
        self, harness: Harness, event: Event, process: Process | None, *, guest: bool
    ) -> Session | None:
        """Return an event's session, or None if the event must go through `admit` first."""
        session = self.live.get(f"{harness.name}:{event.session}")
        if not session or not session.owner or event.kind == "session_start":
            return None
        member = session.processes.find(process or session.owner)
        if not member or (process and member.guest and not guest):
            return None
        local_agent = self._presence.local_agent(session.agent)
        return session if local_agent and local_agent.session == session.key else None

    async def admit(
        self,
        harness: Harness,
        event: Event,
        caller: Caller,
        owner: Process | None,
        *,
        guest: bool = False,
    ) -> Session:
        """Register an event's session, under its earlier agent name if it had one.

        If the session is live already, `owner` joins its processes. For `guest`, see
        `Member.guest`.
        """
        key = f"{harness.name}:{event.session}"
        if owner and not owner.is_alive:
            raise owner_gone(f"{harness.title} (pid {owner.pid})")
        members = [_member(harness, event, caller, owner, guest=guest)] if owner else []
        known = self.records.get(key)
        cwd = (known and known.origin) or event.cwd or caller.hello.cwd
        hello = caller.hello.model_copy(update={"session_id": key, "cwd": cwd, "notices": False})
        instead = (event.cwd, caller.hello.cwd)
        caller = Caller(self._daemon, caller.connection, hello)
        await caller.read_folder(*instead)
        async with self._presence.lock(f"admission {key}"):
            self.restore(await caller.project())
            awaited = next(
                (a for a in self.awaited if owner and a.is_for(harness, event, owner)), None
            )
            if awaited:
                former = self._take_over_agent(key, awaited.agent)
                members.append(Member(process=awaited.launcher))
            else:
                former = await self._replaced_by(key, harness, event, owner)
            if session := self.live.get(key):
                members = self._join(session, *members[:1])
            try:
                agent = await self._arrive(harness, caller, members, former)
            except Refused as refusal:
                if refusal.code != "session_bound" or hello.agent:
                    raise
                del self._bindings.sessions[key]  # another session took its name meanwhile
                agent = await self._arrive(harness, caller, members, None)
            self._bindings.bind_session(key, agent.name, agent.project.name)
            if session := self.live.get(key):
                session.agent = agent
            else:
                now = time.time()
                record = StoredSession(
                    kind=harness.name,
                    id=event.session,
                    project_key=agent.project.key,
                    members=members,
                    started_at=now,
                    active_at=now,
                    origin=cwd,
                    cwd=cwd,
                    details=dict(event.details),
                )
                session = self._begin(Session(self._daemon, record, agent))
            self.save(session)
            self.stopped.discard(key)
            if awaited:
                awaited.arrived(session)
        cautions = (*caller.settings_left_out, caller.why_suffixed(agent.project))
        for caution in filter(None, cautions):
            if (
                note := f"[RHIZO] {escape_for_prompt(caution)} Tell your user."
            ) not in session.notes:
                session.notes.append(note)
        return session

    def _take_over_agent(self, key: str, agent: Agent) -> Session | None:
        """Bind the session `key` to `agent`. Drops and returns the agent's current session."""
        if former := self.of(agent):
            self.drop(former)
        self._bindings.bind_session(key, agent.name, agent.project.name)
        return former

    async def _replaced_by(
        self, key: str, harness: Harness, event: Event, owner: Process | None
    ) -> Session | None:
        """Retire and return the session that the event's session replaces, as after `/clear`."""
        former = self.live.get(f"{harness.name}:{event.replaces}")
        if event.replaces is True:
            former = self.in_process(harness, owner)
        if former and former.key != key and owner and self.release(former, owner):
            return None  # the former session goes on in another window, and keeps its name
        if former and key not in self._bindings.sessions:
            self._bindings.bind_session(key, former.agent.name, former.agent.project.name)
            self.drop(former)
        elif former and former.key != key:  # the new session is resumed, and has its own name
            await self.end(former)
        return former

    def _join(self, session: Session, new: Member | None = None) -> list[Member]:
        """Add a process to a live session, and return the members that the session is to have."""
        if new and session.owner and not session.processes.has_live_other(None):
            self.drop(session)  # it was resumed before its process's death was noticed
            return [new]
        if new:
            for displaced in session.processes.add(new):
                self._transfer_ownership(session, displaced)
            self._daemon.service(OwnerWatcher).watch(new.process)
        return session.processes.members

    def release(self, session: Session, process: Process) -> bool:
        """Take a process out of a session.

        Returns False, and does nothing, if no other is alive.
        """
        if not session.processes.has_live_other(process):
            return False
        session.processes.remove(process)
        self._transfer_ownership(session, process)
        self.save(session)
        self._daemon.run_with_retries(self._show_if_scripted, session)
        session.retry_wake()
        return True

    def _transfer_ownership(self, session: Session, gone: Process) -> None:
        """Move the agent's presence and leases from a departed process to the current owner."""
        if (successor := session.owner) and successor != gone:
            self._presence.change_owner(session.agent, gone, successor)
            self._daemon.service(Renewer).change_owner(session.agent, gone, successor)

    async def _show_if_scripted(self, session: Session) -> None:
        async with self._presence.lock(session.agent.key):
            if self.is_live(session) and self._presence.local_agent(session.agent):
                scripted = session.processes.are_scripted
                await self._presence.edit(session.agent, lambda card: {"scripted": scripted})

    def restore(self, project: Project) -> None:
        """Bring back to life this project's sessions from the records of the daemon's last run."""
        for key, record in self.records.items():
            if record.project_key == project.key and key not in self.live:
                if (binding := self._bindings.sessions.get(key)) and record.kind in HARNESSES:
                    self._begin(Session(self._daemon, record, Agent(project, binding.name)))
                else:
                    del self.records[key]

    def save(self, session: Session) -> None:
        if self.is_live(session):
            self.records[session.key] = session.stored

    async def end(self, session: Session) -> None:
        """End a session that its harness closed. The name and mail are kept for a resume."""
        self.drop(session)
        # The caller may be a session task, which `drop` cancels.
        with trio.CancelScope(shield=True):
            await self._presence.depart(session.agent, "closed")

    def drop(self, session: Session) -> None:
        """Forget a session and cancel its tasks, but leave its agent on the roster."""
        if self.is_live(session):
            del self.live[session.key], self.records[session.key]
            self._scopes.pop(session.key).cancel()
            session.on_close.close()
            session.show_observers(Event(kind="session_end", session=session.id))

    async def _arrive(
        self, harness: Harness, caller: Caller, members: list[Member], former: Session | None
    ) -> Agent:
        """Put the session's agent on the roster, and return the agent."""
        agent = await caller.identify()
        entry, session = await roster.entry_of(agent), self.live.get(caller.session or "")
        card = caller.card(agent.project, entry.card.tags if entry else [])
        if entry and session:
            card.state, card.activity = entry.card.state, entry.card.activity
            card.condition, card.until = entry.card.condition, entry.card.until
        card.wakeable, card.spawned = harness.wakes, is_spawned(self._daemon, agent)
        card.scripted = bool(members) and members[0].scripted
        owner = members[0].process if members else None
        await self._presence.arrive(
            agent, card, owner, caller.session, opens=True, succeeds=former.key if former else None
        )
        return agent

    def _begin(self, session: Session) -> Session:
        """Make a session live: start its background tasks and watch its processes."""

        async def run_tasks() -> None:
            with scope:
                async with trio.open_nursery() as nursery:
                    for task in runs_with_session:
                        nursery.start_soon(_supervise, task, session)

        self.live[session.key] = session
        scope = self._scopes[session.key] = trio.CancelScope()
        self._daemon.spawn(run_tasks)
        for member in session.processes.members:
            self._daemon.service(OwnerWatcher).watch(member.process)
        return session

    def follow_binding(self, key: str) -> None:
        """Move a live session to the agent that its key is now bound to."""
        if session := self.live.get(key):
            binding = self._bindings.sessions[key]
            agent = Agent(session.agent.project.sibling(binding.project), binding.name)
            if agent.key != session.agent.key:
                session.agent = agent
                self._scopes[key].cancel()
                self.save(self._begin(session))


def _member(
    harness: Harness, event: Event, caller: Caller, process: Process, *, guest: bool
) -> Member:
    scripted = harness.is_scripted(event, owners.arguments_of(process), caller.hello.env)
    return Member(process=process, scripted=scripted, guest=guest)


async def _supervise(task: SessionTask, session: Session) -> None:
    """Run a session task, and restart it if it fails, without disturbing the other tasks."""
    pause = FIRST_RETRY
    while True:
        try:
            return await with_retries(task, session)
        except Exception:
            log.exception("%s failed on %s", task.__qualname__, session.key)
        await trio.sleep(pause)
        pause = min(pause * 2, LAST_RETRY)


@reconciler()
async def restore_sessions(daemon: Daemon, project: Project) -> Again:
    daemon.service(Sessions).restore(project)
    return Again()


@is_working.provide
def is_session_working(daemon: Daemon, agent: Agent, resource: str) -> bool:
    """Whether an agent counts as working, so that its lease on `resource` is renewed.

    A task's lease is also renewed during a dialog, a usage limit and a pause.
    """
    sessions = daemon.service(Sessions)
    if sessions.is_awaited(agent):
        return True
    if not (session := sessions.of(agent)):
        return False
    is_held_up = session.state.condition in ("waiting", "limited", "paused")
    return session.state.is_working or (is_held_up and resource.startswith("task:"))


@on_bind.provide
def follow_binding(daemon: Daemon, key: str) -> None:
    daemon.service(Sessions).follow_binding(key)


def follow_rename(daemon: Daemon, new: Agent) -> None:
    """Bind the session of a renamed agent to the agent's new name."""
    daemon.service(Sessions).restore(new.project)
    if (local_agent := daemon.service(Presence).local_agent(new)) and local_agent.session:
        daemon.service(Bindings).bind_session(local_agent.session, new.name, new.project.name)


def drop_session(daemon: Daemon, agent: Agent) -> None:
    sessions = daemon.service(Sessions)
    sessions.restore(agent.project)
    if session := sessions.of(agent):
        sessions.drop(session)
