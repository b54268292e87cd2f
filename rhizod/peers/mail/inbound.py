"""Receiving mail from a peer. Each message is built anew from the fields that a peer may set."""

from contextlib import suppress
from itertools import takewhile

from rhizod.base.rpc.errors import Refused, RhizoError
from rhizod.base.rpc.registry import peer_method
from rhizod.bus.mail import mailbox
from rhizod.bus.mail.message import Message
from rhizod.peers.mail.protocol import DELIVER, DELIVER_RUN, Delivery, DeliveryBatch, DeliveryResult
from rhizod.peers.mail.relay import relay
from rhizod.peers.transport.links import Links
from rhizod.peers.transport.peer_context import PeerContext


@peer_method(DELIVER)
async def deliver(context: PeerContext, params: Delivery) -> DeliveryResult:
    """Store or relay one message. A repeat, sent because the answer was lost, is stored once."""
    if "+" in params.to and (relayed := await relay(context, params)):
        return relayed
    recipient = await params.recipient(context)
    project, message = recipient.project, params.to_message(context, recipient)
    is_demoted = message.urgency != params.urgency
    if not (receipt := await mailbox.post(recipient, message, params.request_id)):
        raise Refused("unknown_recipient", f"'{params.to}' has moved away.", "See `rhizoctl who`.")
    demotion = "This host may not interrupt a turn, so it goes as `soon`." if is_demoted else None
    return DeliveryResult(
        name=receipt.recipient,
        project=project.name,
        state=receipt.recipient_state,
        condition=receipt.condition,
        until=receipt.until,
        listening=receipt.listener_attached,
        depth=receipt.inbox_depth,
        duplicate=receipt.duplicate,
        note=mailbox.why_waiting(context.daemon, recipient, message.sender) or demotion,
    )


@peer_method(DELIVER_RUN)
async def deliver_run(context: PeerContext, params: DeliveryBatch) -> int:
    """Store messages for one address in order, and return how many were stored.

    It stops at the first refusal. The sender learns the reason by sending that message alone.
    """
    first, messages = params.letters[0], list[tuple[Message, str]]()
    with suppress(RhizoError):
        recipient = await first.recipient(context)
        for each in takewhile(first.has_same_address, params.letters):
            if messages:
                context.daemon.service(Links).count_call(context.peer.id)
            messages.append((each.to_message(context, recipient), each.request_id))
    return await mailbox.post_many(recipient, messages) if messages else 0
