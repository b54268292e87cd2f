"""What the home tells a guest of its leases, events and agents."""

from collections.abc import Collection

import trio
from pydantic import Field

from rhizod.base.rpc.registry import Params
from rhizod.bus.events import event_log
from rhizod.bus.leases import scripts
from rhizod.bus.leases.lease import Lease, stored
from rhizod.core.agents import roster
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import Holder
from rhizod.core.sharing.home_calls import home_call
from rhizod.core.sharing.remote_agents import RemoteAgent, RemoteAgents
from rhizod.core.store.project import Again, Project
from rhizod.core.store.scripts import Row
from rhizod.harness.activity import session_lookup, visibility
from rhizod.peers.coordination.protocol import MOST_AGENTS, HeldLease, LeaseReading, News, Welcome
from rhizod.peers.transport.hosts import Hosts, Peer

FULL_READ_EVERY = 60
"""Seconds between full readings of the leases. Renames and data loss cause no event."""
SHARED_AREAS = ("lease", "queue", "task", "landing", "workflow", "run", "ballot", "blackboard")
"""The prefixes of the event kinds that guests receive."""


async def read(
    daemon: Daemon, project: Project, peer: Peer, resources: Collection[str] | None
) -> LeaseReading:
    """Read the leases on `resources`, or all leases if that is None.

    A guest is told only of its own agents' leases, and of those on files and tasks.
    """
    found = LeaseReading(
        boot=daemon.boot, read_at=trio.current_time(), held=dict.fromkeys(resources or ())
    )
    if resources is None or resources:
        async for row in stored(project, *(resources or ())):
            lease = Lease.of(project, row)
            if lease and (lease.kind in ("file", "task") or lease.holder.endswith(f"@{peer.name}")):
                found.held[lease.resource] = HeldLease(
                    lease=lease,
                    left=row["left"],
                    age=row["expires_at"] - row["left"] - row["acquired_at"],
                    is_folder=lease.kind == "file" and row["path"]["parts"][-1] == "**",
                )
    return found


async def own_agents(daemon: Daemon, project: Project) -> list[RemoteAgent]:
    """Return this host's living agents that peers may see, without scripts and the person."""
    return [
        RemoteAgent.of(entry)
        for entry in await roster.living(project)
        if not (entry.card.scripted or entry.card.is_person)
        and visibility.peers_may_see(daemon, entry)
    ][:MOST_AGENTS]


@visibility.on_withdrawal
@visibility.on_disclosure
def note_visibility(daemon: Daemon, key: str) -> None:
    """Have the project's other hosts told at once that a session is now hidden, or shown."""

    async def announce(project: Project, name: str) -> None:
        event: Row = {"kind": "agent.changed", "agent": name}
        await scripts.copy(project, put=[], drop=[], events=[event])

    if (known := session_lookup.bound(daemon, key)) and known.name:
        for project in daemon.service(Projects).served.values():
            if project.name == known.project:
                project.ring(roster.TOPIC)  # a guest reports its agents to the home
                # A home's guests learn of the change from an event.
                daemon.run_with_retries(announce, project, known.name)


async def welcome(daemon: Daemon, project: Project, peer: Peer) -> Welcome:
    """Describe the project's other hosts and their agents for the guest `peer`."""
    others = [
        each for each in daemon.service(RemoteAgents).reports(project) if each.host != peer.name
    ]
    theirs = [agent for each in others for agent in each.agents]
    agents = [*await own_agents(daemon, project), *theirs]
    return Welcome(alias=peer.name, others=[each.host for each in others], agents=agents)


async def note_agents(
    daemon: Daemon, project: Project, host: str, agents: list[RemoteAgent]
) -> None:
    """Record the agents that a host has reported, and emit an event for each change."""
    if changes := daemon.service(RemoteAgents).hear(project, host, agents):
        events = [{"kind": kind, "agent": name} for kind, name in changes]
        await scripts.copy(project, put=[], drop=[], events=events)


class NewsParams(Params):
    seq: int | None = Field(ge=0, lt=10**14)
    is_whole: bool
    timeout: float = Field(ge=0, le=FULL_READ_EVERY)


@home_call("project.news", waits=True)
async def news(holder: Holder, params: NewsParams) -> News:
    """Wait for events after `seq`, and return them with the leases that they changed."""
    daemon, project = holder.daemon, await holder.project()
    peer = daemon.service(Hosts).find(str(holder.guest))
    page = event_log.Page(0, [])

    async def attempt() -> bool | Again:
        nonlocal page
        page = await event_log.read(project, after=params.seq)
        return page.newest != params.seq or Again()

    await project.wait(["events"], attempt, 0 if params.is_whole else params.timeout)
    numbers = [seq for seq, _ in page.entries]
    has_gap = params.seq is None or numbers != list(range(params.seq + 1, page.newest + 1))
    is_whole = params.is_whole or has_gap or page.newest < (params.seq or 0) or not numbers
    events = [event for _, event in page.entries if event]
    areas = [str(event["kind"]).partition(".")[0] for event in events]
    changed = {str(event["resource"]) for event in events if "resource" in event}
    shared = [event for event, area in zip(events, areas, strict=True) if area in SHARED_AREAS]
    return News(
        seq=min([page.newest, *numbers[-1:]]),
        events=await _without_private_landings(daemon, project, shared),
        leases=await read(daemon, project, peer, None if is_whole else changed),
        is_whole=is_whole,
        welcome=await welcome(daemon, project, peer) if is_whole or "agent" in areas else None,
    )


async def _without_private_landings(
    daemon: Daemon, project: Project, events: list[event_log.Event]
) -> list[event_log.Event]:
    """Drop the landing events of agents whose sessions are hidden from peers."""

    def author(event: event_log.Event) -> str:
        return str(event.get("agent", "")) if str(event["kind"]).startswith("landing.") else ""

    hidden = await visibility.hidden_among(daemon, project, filter(None, map(author, events)))
    return [event for event in events if author(event) not in hidden]
