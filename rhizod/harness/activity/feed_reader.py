"""Reads a feed batch by batch, for a person or a paired host."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import trio
from pydantic import Field

from rhizod.base.names import Address
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.roster import Agent
from rhizod.core.daemon.projects import Projects
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Project
from rhizod.harness.activity import remote, session_lookup, visibility
from rhizod.harness.activity.collectors import open_feed
from rhizod.harness.activity.feeds import MAX_ITEMS, Position
from rhizod.harness.activity.items import Item
from rhizod.harness.activity.visibility import Viewer
from rhizod.harness.sessions.live import Sessions

LONGEST_WAIT = 20
GATHER_FOR = 0.1
"""Seconds from the first item of a batch until it is sent."""
GATHER_FOR_PEER = 1


@dataclass(frozen=True)
class Source:
    """The session or agent that a reader follows."""

    key: str
    """The key of the source's feed."""
    address: str
    is_observed: bool
    """The source is a live session with hooks, so its activity reaches the feed."""


async def find_source(viewer: Viewer, address: Address, home: str, places: list[Project]) -> Source:
    """Resolve an address to a source that the viewer may see.

    An id means one session. A name means whichever session that agent has at the time. A bare name
    is looked for in `places`, and the project `home` wins.
    """
    daemon, sessions = viewer.daemon, viewer.daemon.service(Sessions)
    is_id = session_lookup.bound_as(daemon, address.name) is not None
    if not is_id and (agent := await _agent_named(viewer, address, home, places)):
        name = f"{agent.project.name}/{agent.name}".removeprefix(f"{home}/")
        return Source(agent.key, name, sessions.of(agent) is not None)
    known = await session_lookup.by_id(daemon, address.name)
    if not known or address.project not in (None, known.project):
        raise viewer.unknown(address)
    if not viewer.sees(known):
        raise viewer.private_error(address)
    return Source(known.key, known.key, known.key in sessions.live)


async def _agent_named(
    viewer: Viewer, address: Address, home: str, places: list[Project]
) -> Agent | None:
    found = []
    for project in (each for each in places if address.project in (None, each.name)):
        entry = await session_lookup.after_renames(Agent(project, address.name))
        if entry and (not viewer.is_peer or visibility.peers_may_see(viewer.daemon, entry)):
            found.append(entry)
    match [entry for entry in found if entry.agent.project.name == home] or found:
        case []:
            return None
        case [entry] if visibility.hides(viewer.daemon, entry.agent):
            raise viewer.private_error(address)
        case [entry] if entry.alive and entry.card.host != entry.agent.project.settings.hostname:
            cause = f"'{address}' runs on another host, and feeds do not pass through Redis."
            raise Refused("other_host", cause, "Pair with that host, and follow NAME@HOST.")
        case [entry]:
            return entry.agent
    raise visibility.ambiguous(address, (f"{e.agent.project.name}/{e.agent.name}" for e in found))


async def source_for(caller: Caller, address: Address) -> Source:
    own = await caller.project()
    places = [own, *caller.daemon.service(Projects).neighbours(own)]
    return await find_source(Viewer.of(caller), address, own.name, places)


class NextBatchParams(Params):
    to: str = Field(description="A name or a session's id, with `@host` for a paired host's.")
    after: Position | None = Field(None, description="Unset asks only for the present position.")
    timeout: float = Field(LONGEST_WAIT, gt=0, le=LONGEST_WAIT, description="Seconds to wait.")


class PeerNextBatchParams(NextBatchParams):
    home: str = Field("", description="The asker's project, in which a bare name is tried first.")


class Batch(Model):
    """The items of a feed after a position. For `cue`, see `Feed.add`."""

    items: list[Item] = Field(max_length=MAX_ITEMS + 1)
    position: Position
    cue: bool = Field(description="It ended a turn or published, and not because a feed woke it.")
    is_observed: bool = Field(description="It is a live session, with hooks.")


async def _next_batch(
    viewer: Viewer, asked: NextBatchParams, find: Callable[[], Awaitable[Source]]
) -> Batch:
    source, after = await find(), asked.after
    feed = open_feed(viewer.daemon, source.key)
    if after == feed.end:
        with feed.reading(), trio.move_on_after(asked.timeout):
            await feed.changed.wait()
            await trio.sleep(GATHER_FOR_PEER if viewer.is_peer else GATHER_FOR)
        source = await find()  # the source may have turned private, or been renamed
        feed = open_feed(viewer.daemon, source.key)
    with feed.reading():
        return Batch(
            items=feed.after(after or feed.end),
            position=feed.end,
            cue=feed.has_cue_after(after or feed.end),
            is_observed=source.is_observed,
        )


@remote.serves("feed.next")
async def next_for_peer(viewer: Viewer, params: PeerNextBatchParams) -> Batch:
    served = viewer.daemon.service(Projects).served.values()
    places = [project for project in served if viewer.may_enter(project.name)]
    find = partial(find_source, viewer, Address.parse(params.to), params.home, places)
    return await _next_batch(viewer, params, find)


async def next_from(
    daemon: Daemon,
    host: str,
    address: Address,
    home: str,
    after: Position | None,
    timeout: float = LONGEST_WAIT,
) -> Batch:
    """Ask a paired host for the next batch of one of its feeds."""
    asked = PeerNextBatchParams(
        to=str(Address(address.name, address.project)), home=home, after=after, timeout=timeout
    )
    return await remote.ask(daemon, host, "feed.next", asked, Batch)


@method("feed.next", waits=True)
async def next_batch(caller: Caller, params: NextBatchParams) -> Batch:
    """Wait for what a session does after a position. If nothing comes, the batch is empty."""
    address = Address.parse(params.to)
    if host := remote.elsewhere(caller, address.host):
        return await next_from(
            caller.daemon, host, address, caller.project_name, params.after, params.timeout
        )
    return await _next_batch(Viewer.of(caller), params, partial(source_for, caller, address))
