"""`peers home`: becoming a guest in a project, and ceasing to be one."""

from contextlib import suppress

from pydantic import Field

from rhizod.base.rpc.errors import Invalid, Refused, RhizoError
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.leases.lease import look
from rhizod.bus.leases.renewal import Renewer
from rhizod.bus.primitives import workflows
from rhizod.bus.queues import backlog
from rhizod.core.agents.caller import Caller
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.holder import DaemonActor
from rhizod.core.sharing.homes import Home, Homes
from rhizod.core.store.project import Project
from rhizod.peers.coordination import copies, deadlines, follower, reports
from rhizod.peers.coordination.protocol import AgentReport
from rhizod.peers.transport.hosts import Hosts, Peer
from rhizod.peers.transport.links import Links
from rhizod.peers.transport.peer_context import PeerContext
from rhizod.work.landing.records import Landings
from rhizod.work.tasks import board

MOST_LISTED = 20


class Choice(Params):
    host: str | None = Field(None, max_length=255, description="Unset changes nothing.")
    clear: bool = Field(False, description="Be a guest no longer.")


class Membership(Model):
    project: str
    home: str | None = Field(description="Null if this host is the project's home.")
    guests: list[str] = Field(description="The hosts that may use this one as its home.")
    problem: str | None


@method("peers.home", ordered=True)
async def choose_home(caller: Caller, params: Choice) -> Membership:
    """Use a paired host's locks, queues, tasks and decisions for the caller's project."""
    daemon, project = caller.daemon, await caller.project()
    homes = daemon.service(Homes)
    peer = daemon.service(Hosts).find(params.host) if params.host else None
    home = homes.of(project)
    if home and peer and home.host_id != peer.id:
        message = f"The home of project '{project.name}' is {home.host}."
        raise Invalid("has_home", message, "Run `rhizoctl peers home --clear` first.")
    if home and params.clear:
        await _leave(daemon, project, home)
    elif peer and not (home or params.clear):
        await _join(daemon, project, peer)
    return Membership(
        project=project.name,
        home=home.host if (home := homes.of(project)) else None,
        guests=_guests(daemon, project),
        problem=homes.why_stale(project),
    )


def _guests(daemon: Daemon, project: Project) -> list[str]:
    peers = daemon.service(Hosts).paired()
    return sorted(each.name for each in peers if project.key in each.terms.guest_in.values())


async def _join(daemon: Daemon, project: Project, peer: Peer) -> None:
    PeerContext(daemon, peer).check_shares(project)
    if guests := _guests(daemon, project):
        message = f"This host is the home of project '{project.name}' for {', '.join(guests)}."
        raise Refused("has_guests", message, "End that with `peers allow HOST --no-coordination`.")
    await _require_nothing_left(daemon, project)
    agents = AgentReport(project=project.name, agents=await reports.own_agents(daemon, project))
    welcome = await daemon.service(Links).ask(peer, follower.exchange_agents, agents)
    await _require_nothing_left(daemon, project)  # which may have come meanwhile
    home = Home(host_id=peer.id, host=peer.name, alias=welcome.alias)
    daemon.service(Homes).move(project, home)
    await follower.catch_up(daemon, project, home, waits=False)


async def _require_nothing_left(daemon: Daemon, project: Project) -> None:
    actor = DaemonActor.of_daemon(daemon, project)
    queues, flows = (
        await backlog.list_queues(actor, Params()),
        await workflows.list_workflows(actor, Params()),
    )
    tasks = (await board.current(daemon, project)).index.tasks
    left = [
        *(f"queue '{each.queue}'" for each in queues),
        *(f"workflow '{each.flow_id}'" for each in flows if each.status == "running"),
        *(f"task '{each.id}'" for each in tasks.values() if each.is_open),
        *(f"landing {each.id}" for each in daemon.service(Landings).under_way(project.key)),
        *(f"{each.place.label}, held by {each.holder}" for each in await look(project)),
    ]
    if left:
        listed = "; ".join(left[:MOST_LISTED])
        if len(left) > MOST_LISTED:
            listed += f"; and {len(left) - MOST_LISTED} more"
        raise Refused(
            "unfinished_work",
            f"This host has work of its own in '{project.name}': {listed}.",
            "Finish, cancel or purge it first. A guest could no longer reach it.",
        )


async def _leave(daemon: Daemon, project: Project, home: Home) -> None:
    renewer, peer = daemon.service(Renewer), daemon.service(Hosts).rows[home.host_id]
    await deadlines.give_up_all(daemon, project, f"This host is no longer a guest of {home.host}.")
    with suppress(RhizoError):  # with no link, its leases and its report run out there
        await daemon.service(Links).ask(
            peer, follower.exchange_agents, AgentReport(project=project.name, agents=[])
        )
        for each in renewer.within(project):
            if not each.command:  # which takes time to stop
                await renewer.free(project, each.resource, each.token, "freed")
    daemon.service(Homes).move(project, None)
    for each in renewer.within(project):
        renewer.forget(project, each.token)
    await copies.erase(daemon, project)
    await reports.note_agents(daemon, project, home.host, [])
