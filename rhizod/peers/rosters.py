"""Listing agents across a pairing, for `who`."""

from typing import Annotated

import trio
from pydantic import Field

from rhizod.base.names import Name
from rhizod.base.rpc.errors import RhizoError
from rhizod.base.rpc.registry import Model, peer_method
from rhizod.core.agents import who
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.who import Row, Who, extends_roster
from rhizod.core.sharing.homes import Homes
from rhizod.core.sharing.remote_agents import PeerText, RemoteAgents
from rhizod.peers.transport.hosts import Hosts, Peer
from rhizod.peers.transport.links import Links
from rhizod.peers.transport.peer_context import PeerContext

MAX_ROWS = 1000
ROSTER_TIMEOUT = 3


class ListAgentsParams(Model):
    project: Name | None


class RemoteRow(Row):
    """A row of `who` from a peer, with limits on every field that the peer fills freely."""

    agent: Name
    project: Name
    state: PeerText
    activity: PeerText
    tags: Annotated[list[Name], Field(max_length=256)]
    harness: PeerText
    branch: PeerText
    paused_with: list[PeerText] = Field([], max_length=256)


class Roster(Model):
    rows: list[RemoteRow] = Field(max_length=MAX_ROWS)


@peer_method("agent.list")
async def list_agents(context: PeerContext, params: ListAgentsParams) -> Roster:
    """Return the local agents that the calling peer may see, active ones first."""
    rows = []
    for project in context.projects():
        if params.project in (None, project.name):
            entries = [entry for entry in await context.entries(project) if entry.listed]
            rows += await who.rows_of(context.daemon, project, entries) if entries else []
    rows.sort(key=lambda row: row.status != "ACTIVE")
    for row in rows:
        row.paused_with = []  # they may be private, or on a third host
    return Roster(rows=[RemoteRow.model_construct(**vars(row)) for row in rows[:MAX_ROWS]])


@extends_roster.provide
async def agents_of_peers(caller: Caller, params: Who) -> list[Row]:
    """Ask the paired hosts for their agents, and warn of each host that does not answer."""
    daemon, project = caller.daemon, await caller.project()
    selection = ListAgentsParams(project=None if params.all_projects else project.name)
    tag = params.tag and project.normalise(params.tag, "tag")
    found: list[Row] = []

    async def ask(peer: Peer) -> None:
        try:
            roster = await daemon.service(Links).ask(peer, list_agents, selection, ROSTER_TIMEOUT)
        except RhizoError as error:
            await caller.warn(f"Left out the agents of {peer.name}. {error.message}")
            return
        for row in roster.rows:
            if (not tag or tag in row.tags) and selection.project in (None, row.project):
                stamp = {"agent": f"{row.agent}@{peer.name}", "host": peer.name}
                found.append(Row.model_validate(vars(row) | stamp))

    async with trio.open_nursery() as nursery:
        for peer in daemon.service(Hosts).paired():
            if params.all_projects or peer.terms.cover(project.name):
                nursery.start_soon(ask, peer)
    if home := daemon.service(Homes).of(project):  # add the home's other guests
        remote_agents = map(who.row_of, daemon.service(RemoteAgents).living(project))
        others = (row for row in remote_agents if home.to_home_name(row.agent).count("@"))
        found += (row for row in others if not tag or tag in row.tags)
    return sorted(found, key=lambda row: (row.host, row.project, row.agent))
