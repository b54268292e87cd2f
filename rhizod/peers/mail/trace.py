"""Tracing a message that was sent to a peer, by asking the outbox and then the peer."""

from contextlib import suppress
from datetime import UTC, datetime

from rhizod.base.names import Address, Id, Name
from rhizod.base.rpc.errors import RhizoError
from rhizod.base.rpc.registry import Model, peer_method
from rhizod.bus.mail import trace as tracing
from rhizod.bus.mail.message import Message
from rhizod.bus.mail.trace import Copy
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.sharing.remote_agents import PeerText
from rhizod.core.store.project import Project
from rhizod.peers.mail import outbox
from rhizod.peers.mail.outbound import Outbound
from rhizod.peers.mail.outbox import Lane, Outgoing, Progress
from rhizod.peers.transport.hosts import Hosts, Peer
from rhizod.peers.transport.links import Links
from rhizod.peers.transport.peer_context import PeerContext


class TraceParams(Model):
    id: Id
    to: Name
    to_project: Name | None
    sender_project: Name


class RemoteCopy(Copy):
    """The state of a message on the peer that stored it."""

    agent: Name
    project: Name
    note: PeerText | None = None


@peer_method("mail.trace")
async def trace_own(context: PeerContext, params: TraceParams) -> RemoteCopy | None:
    """Tell a peer what became of a message, provided that this peer sent it."""
    agent = await context.find(Address(params.to, params.to_project), params.sender_project)
    sender, copy = await tracing.copy_of(context.daemon, agent, params.id)
    if copy and sender.endswith(f"@{context.peer.name}"):
        return RemoteCopy(**vars(copy), project=agent.project.name)
    return None


@tracing.trace_on_peer.provide
async def trace(daemon: Daemon, project: Project, message_id: str) -> list[tuple[Message, Copy]]:
    if not daemon.service(Hosts).rows:
        return []
    found = await outbox.trace(project, message_id)
    return [(each.letter, await _copy(daemon, project, each, progress)) for each, progress in found]


async def _copy(daemon: Daemon, project: Project, outgoing: Outgoing, progress: Progress) -> Copy:
    """Return the state of an outgoing message, from its peer if that can be asked."""
    message, peer = outgoing.letter, daemon.service(Hosts).granted(outgoing.grant)
    expires_at, address = datetime.fromtimestamp(message.expires_at, UTC), Address.parse(message.to)
    copy = Copy(
        agent=message.to,
        state="queued",
        attempt=0,
        queued_at=progress.queued_at,
        expires_at=expires_at,
        note=f"{address.host} stored it, and cannot be asked now what came of it.",
    )
    if progress.state in ("rejected", "expired"):
        copy.state, copy.note = progress.state, f"It did not reach its inbox ({progress.code})."
    elif peer and (remote := await _ask(daemon, project, peer, message)):
        agent = PeerContext(daemon, peer).stamp(remote.agent, remote.project, project)
        return Copy.model_validate(vars(remote) | {"agent": agent})
    elif progress.state == "queued" and peer:
        lane = Lane(project, peer.grant, address.name)
        copy.note = daemon.service(Outbound).why_waiting(lane, peer)
        if expires_at < datetime.now(UTC):
            copy.state, copy.note = "expired", None
    elif progress.state == "queued":
        copy.note = f"It waits in the outbox of a pairing with {address.host} that is not this one."
    return copy


async def _ask(daemon: Daemon, project: Project, peer: Peer, message: Message) -> RemoteCopy | None:
    address = Address.parse(message.to)
    params = TraceParams(
        id=message.id, to=address.name, to_project=address.project, sender_project=project.name
    )
    with suppress(RhizoError):
        return await daemon.service(Links).ask(peer, trace_own, params)
    return None
