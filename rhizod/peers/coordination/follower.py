"""A guest keeps up with its home's leases, events and agents, and reports its own agents."""

import time
from contextlib import suppress

import trio

from rhizod.base import names
from rhizod.base.rpc.errors import RhizoError, Unavailable
from rhizod.base.rpc.registry import peer_method
from rhizod.bus.events.event_log import KINDS
from rhizod.bus.leases import cancellations, renewal
from rhizod.bus.leases.renewal import ExtendLeaseParams, Renewer
from rhizod.core.agents import attention, roster
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.projects import Projects, reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing import homes
from rhizod.core.sharing.holder import DaemonActor
from rhizod.core.sharing.homes import Home, Homes
from rhizod.core.sharing.remote_agents import REPORT_EVERY, RemoteAgent
from rhizod.core.store.project import Again, Project
from rhizod.core.store.scripts import Row
from rhizod.peers.coordination import copies, deadlines, guest_calls, reports
from rhizod.peers.coordination.protocol import AgentReport, News, Welcome
from rhizod.peers.coordination.reports import FULL_READ_EVERY, NewsParams
from rhizod.peers.transport.hosts import Hosts, Peer, on_revocation
from rhizod.peers.transport.links import Links, on_link
from rhizod.peers.transport.peer_context import PeerContext
from rhizod.work.tasks.storage import TOPIC as BOARD_TOPIC

BATCH_PAUSE = 0.02
"""Seconds between two rounds, so that a busy home is asked for its news in batches."""
RETRY_AFTER = 2


class FollowerState:
    """How far this guest has followed each project's home. All keys are project keys."""

    def __init__(self, daemon: Daemon) -> None:
        self.seq: dict[str, int] = {}
        """The number of the last event received."""
        self.full_read_at: dict[str, float] = {}
        self.reported: dict[str, tuple[list[RemoteAgent], float]] = {}
        """The agents that were last reported to the home, and when."""


@peer_method("project.agents")
async def exchange_agents(context: PeerContext, params: AgentReport) -> Welcome:
    """Record a guest's agents, and answer with the other hosts' agents. Runs at the home."""
    daemon, peer = context.daemon, context.peer
    project = guest_calls.admit(context, params.project)
    await daemon.service(Projects).open(project.name, project.settings)  # marks it as in use
    own = (each for each in params.agents if "@" not in each.name)
    stamped = [each.model_copy(update={"name": f"{each.name}@{peer.name}"}) for each in own]
    await reports.note_agents(daemon, project, peer.name, stamped)
    return await reports.welcome(daemon, project, peer)


@reconciler(roster.TOPIC, homes.TOPIC)
async def report_agents(daemon: Daemon, project: Project) -> Again:
    """Send this guest's agents to the home when they change, and every `REPORT_EVERY` seconds."""
    if not (home := daemon.service(Homes).of(project)):
        return Again()
    agents, reported = (
        await reports.own_agents(daemon, project),
        daemon.service(FollowerState).reported,
    )
    before, at = reported.get(project.key, (None, 0))
    if agents != before or at + REPORT_EVERY <= trio.current_time():
        peer = daemon.service(Hosts).rows[home.host_id]
        if not await daemon.service(Links).reachable(peer):
            return Again()
        try:
            await daemon.service(Links).ask(
                peer, exchange_agents, AgentReport(project=project.name, agents=agents)
            )
        except RhizoError as error:  # `follow_home` gets the same error, and reports it
            return Again(RETRY_AFTER) if isinstance(error, Unavailable) else Again()
        reported[project.key] = (agents, at := trio.current_time())
    return Again(at + REPORT_EVERY - trio.current_time())


@reconciler(homes.TOPIC)
async def follow_home(daemon: Daemon, project: Project) -> Again:
    """Poll the home for news, for as long as this host is a guest in the project."""
    known, state = daemon.service(Homes), daemon.service(FollowerState)
    with known.until_moved(project):
        if not (home := known.of(project)):
            state.seq.pop(project.key, None)
            return Again()
        try:
            await catch_up(daemon, project, home, waits=project.key not in known.troubles)
        except RhizoError as error:
            return await _note_trouble(daemon, project, home, error)
        if known.troubles.pop(project.key, None):
            state.reported.pop(project.key, None)
            project.ring(roster.TOPIC, BOARD_TOPIC)
        await trio.sleep(BATCH_PAUSE)
    return Again(0)


async def _note_trouble(daemon: Daemon, project: Project, home: Home, error: RhizoError) -> Again:
    """Record why the home cannot be followed, and return when to try again."""
    troubles = daemon.service(Homes).troubles
    is_linked = daemon.service(Links).by_peer[home.host_id].link
    _, since = troubles.get(project.key, ("", time.time()))
    attention.changed(project)
    is_first = project.key not in troubles
    troubles[project.key] = (f"{error.message} {error.hint}", since)
    if error.code in ("no_consent", "host_revoked"):
        await deadlines.give_up_all(daemon, project, error.message)
    return Again((0 if is_first else RETRY_AFTER) if is_linked else FULL_READ_EVERY)


async def catch_up(daemon: Daemon, project: Project, home: Home, *, waits: bool) -> None:
    """Fetch one round of news from the home, and apply it.

    With `waits`, the home holds the call until there is an event or a full reading is due.
    """
    state, copy = daemon.service(FollowerState), daemon.service(copies.LeaseCopies)[project.key]
    left = (
        state.full_read_at.get(project.key, -FULL_READ_EVERY) + FULL_READ_EVERY - time.monotonic()
    )
    is_whole = not (waits and left > 0 and project.key in state.seq)
    since = NewsParams(seq=state.seq.get(project.key), is_whole=is_whole, timeout=max(left, 0))
    news = await reports.news(DaemonActor.of_daemon(daemon, project), since)
    if news.is_whole:
        ours = [each.resource for each in daemon.service(Renewer).within(project)]
        absent = dict.fromkeys([*await copies.resources_in(project), *ours])
        news.leases.held = absent | news.leases.held
    copies.apply_reading(daemon, project, news.leases)
    if news.is_whole:
        copy.note_full_reading(news.leases.read_at)
        state.full_read_at[project.key] = time.monotonic()
    is_new = news.seq > state.seq.get(project.key, 0)
    state.seq[project.key] = news.seq
    await copies.write(daemon, project, _local_events(home, news) if is_new else [])
    _ring_for(project, news)
    _adopt_leases(daemon, project, news)
    if news.welcome:
        await _apply_welcome(daemon, project, home, news.welcome)


def _local_events(home: Home, news: News) -> list[Row]:
    """Return the home's shared events, with agents named as this host knows them.

    Their text is validated when they are read, as for any event.
    """

    def to_local_name(key: str, value: int | str) -> int | str:
        is_name = key in ("agent", "sender") and names.is_member(str(value))
        return home.to_local_name(str(value)) if is_name else value

    return [
        {
            key: to_local_name(key, value)
            for key, value in event.items()
            if key not in ("seq", "project")
        }
        for event in news.events
        if event.get("kind") in KINDS
        and str(event["kind"]).partition(".")[0] in reports.SHARED_AREAS
    ]


def _ring_for(project: Project, news: News) -> None:
    """Ring the doorbell for local waiters that the news may concern."""
    topics = [
        cancellations.topic_of(str(each["run_id"])) for each in news.events if "run_id" in each
    ]
    if news.is_whole or any(
        str(each.get("kind")).startswith(("task.", "landing.")) for each in news.events
    ):
        topics.append(BOARD_TOPIC)
    project.ring(*topics)


def _adopt_leases(daemon: Daemon, project: Project, news: News) -> None:
    """Start renewing the floor and task leases that local agents hold unknown to this host.

    A floor can be passed to an agent that did not ask, and a task's grant can be lost in transit.
    """

    async def adopt(agent: Agent, lease: ExtendLeaseParams) -> None:
        with suppress(RhizoError):
            await renewal.extend(DaemonActor(daemon, agent), lease)

    for lease in (held.lease for held in news.leases.held.values() if held):
        is_ours = lease.kind in ("floor", "task") and "@" not in lease.holder and not lease.command
        if is_ours and not daemon.service(Renewer).get(project, lease.fencing_token):
            asked = ExtendLeaseParams(resource=lease.resource, token=lease.fencing_token)
            daemon.spawn(adopt, Agent(project, lease.holder), asked)


async def _apply_welcome(daemon: Daemon, project: Project, home: Home, welcome: Welcome) -> None:
    """Record the host names and the agents that the home has reported."""
    if (home.alias, home.others) != (welcome.alias, welcome.others):
        home.alias, home.others = welcome.alias, welcome.others
        daemon.service(Homes).table[project.key] = home
    seen = [
        each.model_copy(update={"name": home.to_local_name(each.name)}) for each in welcome.agents
    ]
    await reports.note_agents(daemon, project, home.host, [e for e in seen if "@" in e.name])


@on_link
@on_revocation
def resync_with_home(daemon: Daemon, peer: Peer) -> None:
    """Report and follow again, in every project whose home is `peer`."""
    for key, home in daemon.service(Homes).table.items():
        if home.host_id == peer.id and (project := daemon.service(Projects).served.get(key)):
            daemon.service(FollowerState).reported.pop(key, None)
            project.ring(homes.TOPIC)
