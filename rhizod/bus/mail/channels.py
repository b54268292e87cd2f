"""Channels (`pub` and `sub`): a message reaches only the subscribers that are waiting now."""

import secrets
from functools import partial

from pydantic import Field

from rhizod.base.rpc.registry import Model, Params, method
from rhizod.bus.mail import scripts
from rhizod.bus.mail.reader import seconds_to_wait
from rhizod.bus.mail.receive_methods import Timeout
from rhizod.core.agents.caller import Caller
from rhizod.core.store.project import Again
from rhizod.core.store.slices import slices


class ChannelMessage(Model):
    channel: str
    message: str


class PublishToChannelParams(Params):
    channel: str
    message: str = Field(min_length=1)


class PublishResult(Model):
    channel: str
    subscribers: int


@method("channel.publish", ordered=True)
async def publish(caller: Caller, params: PublishToChannelParams) -> PublishResult:
    """Hand a message to a channel's present subscribers, and count them."""
    project = await caller.project()
    project.check_size(params.message, "message")
    channel = project.normalise(params.channel, "channel")
    publication = ChannelMessage(channel=channel, message=params.message)
    slots, reached = await scripts.subscribers(project, channel=channel), 0
    size = project.check_copies(params.message, len(slots))
    # Run the script even with no slots: a repeated request must get its remembered count.
    for number, batch in enumerate([*slices(slots, lambda slot: size)] or [[]]):
        # Seal a copy for each slot, so that it cannot be replayed to a later subscriber.
        records = {slot: project.seal(publication, f"channel/{slot}") for slot in batch}
        once = f"{params.request_id}.{number}"
        reached += await scripts.publish(project, once, channel=channel, records=records)
    return PublishResult(channel=channel, subscribers=reached)


class AwaitChannelParams(Params):
    channel: str
    timeout: Timeout = None


@method("channel.receive", waits=True)
async def receive(caller: Caller, params: AwaitChannelParams) -> ChannelMessage | None:
    """Wait for the next message on a channel. Null when the timeout passes."""
    project = await caller.project()
    channel = project.normalise(params.channel, "channel")
    slot = f"{channel} {secrets.token_hex(8)}"

    async def poll() -> ChannelMessage | Again:
        record = await scripts.subscribe(project, slot=slot)
        return project.unseal(ChannelMessage, record, f"channel/{slot}") or Again()

    try:
        timeout = seconds_to_wait(caller, params.timeout)
        return await project.wait([f"channel/{channel}"], poll, timeout)
    finally:
        caller.daemon.run_with_retries(partial(scripts.unsubscribe, project, slot=slot))
