"""Mail between two guests of one home, which need not be paired with each other.

One guest addresses the other's `carol@pc` as `carol+pc@HOME`.
"""

from rhizod.core.agents.roster import Agent
from rhizod.core.sharing.remote_agents import RemoteAgents
from rhizod.peers.mail import outbound, outbox
from rhizod.peers.mail.outbox import Lane
from rhizod.peers.mail.protocol import Delivery, DeliveryResult
from rhizod.peers.transport.hosts import Hosts
from rhizod.peers.transport.peer_context import PeerContext


async def relay(context: PeerContext, delivery: Delivery) -> DeliveryResult | None:
    """Queue a message for another guest of this home. Return None if it is not for one."""
    daemon, (name, _, host) = context.daemon, delivery.to.rpartition("+")
    key = context.peer.terms.guest_in.get(delivery.sender_project)
    project = next((each for each in context.projects() if each.key == key), None)
    other = next((each for each in daemon.service(Hosts).paired() if each.name == host), None)
    if not (name and project and other and key in other.terms.guest_in.values()):
        return None
    if delivery.to_project not in (None, project.name):
        return None
    message = delivery.to_message(context, Agent(project, f"{name}@{host}"))
    message.sender = f"{delivery.sender}+{context.peer.name}"
    lane = Lane(project, other.grant, name)
    is_duplicate, depth = await outbox.enqueue(lane, message, delivery.request_id)
    daemon.service(outbound.Outbound).schedule(lane)
    card = next(
        (
            e.card
            for e in daemon.service(RemoteAgents).living(project)
            if e.agent.name == message.to
        ),
        None,
    )
    return DeliveryResult(
        name=delivery.to,
        project=project.name,
        state=card.state.upper() if card else "OFFLINE",
        condition=card.condition if card else None,
        listening=False,
        depth=depth,
        duplicate=is_duplicate,
        note=None,
    )
