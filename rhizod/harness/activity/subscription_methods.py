"""The methods by which an agent follows other agents, and publishes to its own followers."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from rhizod.base.names import Address
from rhizod.base.rpc.errors import Invalid, Refused, did_you_mean
from rhizod.base.rpc.registry import Model, method
from rhizod.bus.mail import broadcasts
from rhizod.bus.mail.message import Message, derive_id
from rhizod.core.agents.caller import AgentParams, Caller
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.roster import Agent
from rhizod.harness.activity import feed_reader, remote, visibility
from rhizod.harness.activity.collectors import FeedStartedTurns
from rhizod.harness.activity.feeds import LONGEST_ITEM, Feeds
from rhizod.harness.activity.items import Item
from rhizod.harness.activity.subscriptions import (
    DIGEST_BYTES,
    StoredSubscription,
    Subscription,
    Subscriptions,
)
from rhizod.harness.activity.visibility import Viewer

MAX_SUBSCRIPTIONS = 32


class FeedTargetParams(AgentParams):
    to: str = Field(description="A name or a session's id, with `@host` for a paired host's.")


class SubscribeParams(FeedTargetParams):
    wake: bool = Field(False, description="Start a turn when it ends one. That costs tokens.")


class SubscriptionStatus(Model):
    to: str
    wake: bool
    state: Literal["following", "reconnecting"]
    unread: int

    @classmethod
    def of(cls, subscription: Subscription) -> "SubscriptionStatus":
        return cls(
            to=subscription.intent.to,
            wake=subscription.intent.wake,
            state="following" if subscription.is_linked else "reconnecting",
            unread=len(subscription.unread),
        )


@method("feed.subscribe", waits=True)
async def subscribe(caller: Caller, params: SubscribeParams) -> SubscriptionStatus:
    """Follow a session from now on. What it says and does comes along with the next turn."""
    daemon, follower, address = (
        caller.daemon,
        await caller.agent(params.agent),
        Address.parse(params.to),
    )
    subscriptions, position = daemon.service(Subscriptions), None
    if host := remote.elsewhere(caller, address.host):
        batch = await feed_reader.next_from(daemon, host, address, follower.project.name, None)
        to, key, is_observed, position = str(address), None, batch.is_observed, batch.position
    else:
        source = await feed_reader.source_for(caller, address)
        to, key, is_observed = source.address, source.key, source.is_observed
        if key in _sources_of(caller, follower):
            raise Invalid("own_feed", "An agent cannot follow itself.", "See `rhizoctl sessions`.")
    intent = StoredSubscription(
        project_key=follower.project.key,
        follower=follower.name,
        to=to,
        source=key,
        wake=params.wake,
    )
    if len({intent.key, *(s.intent.key for s in subscriptions.of(follower))}) > MAX_SUBSCRIPTIONS:
        cause = f"An agent can follow at most {MAX_SUBSCRIPTIONS} others."
        raise Refused("too_many_subscriptions", cause, "Unsubscribe from one first.")
    subscription = subscriptions.add(follower, intent)
    subscription.asked_to = subscription.asked_to or position
    if not is_observed:
        await caller.warn(f"'{to}' is not now a live session with Rhizo's hooks, so it is silent.")
    return SubscriptionStatus.of(subscription)


@method("feed.unsubscribe", ordered=True)
async def unsubscribe(caller: Caller, params: FeedTargetParams) -> SubscriptionStatus:
    """Stop following, and drop what is unread."""
    follower, address = await caller.agent(params.agent), Address.parse(params.to)
    subscriptions = caller.daemon.service(Subscriptions)
    found = [each for each in subscriptions.of(follower) if each.intent.to.lower() == str(address)]
    if not found and not remote.elsewhere(caller, address.host):
        with suppress(Refused):
            key = (await feed_reader.source_for(caller, address)).key
            found = [each for each in subscriptions.of(follower) if each.intent.source == key]
    if not found:
        guess = did_you_mean(str(address), (each.intent.to for each in subscriptions.of(follower)))
        hint = f"{guess}`rhizoctl subscribe` lists what it follows."
        raise Refused("not_subscribed", f"'{follower.name}' does not follow '{address}'.", hint)
    subscriptions.remove(found[0])
    return SubscriptionStatus.of(found[0])


@method("feed.subscriptions")
async def listed(caller: Caller, params: AgentParams) -> list[SubscriptionStatus]:
    """What an agent follows."""
    found = caller.daemon.service(Subscriptions).of(await caller.agent(params.agent))
    return sorted(map(SubscriptionStatus.of, found), key=lambda each: each.to)


class Digest(Model):
    text: str = Field(description="Ready for a model. Empty if there is no news.")


@method("feed.take", ordered=True)
async def take(caller: Caller, params: AgentParams) -> Digest:
    """What is unread from an agent's subscriptions, for an agent with no turns to bring it."""
    follower = await caller.agent(params.agent)
    text, mark_read = caller.daemon.service(Subscriptions).offer(follower, DIGEST_BYTES)
    mark_read()
    return Digest(text=text)


class PublishParams(AgentParams):
    body: str = Field(min_length=1)


class Publication(Model):
    id: str
    subscribers: list[str] = Field(description="Those on this host, in whose inbox it now is.")


@method("feed.publish", ordered=True)
async def publish(caller: Caller, params: PublishParams) -> Publication:
    """Tell whoever follows the caller something. It wakes only those who asked to be woken."""
    daemon, author = caller.daemon, await caller.agent(params.agent)
    if len(params.body.encode()) > LONGEST_ITEM:
        cause = f"A publication holds at most {LONGEST_ITEM} bytes."
        raise Refused("too_large", cause, "Shorten it, or send it as mail.")
    if visibility.hides(daemon, author):
        raise Viewer.of(caller).private_error(Address(author.name))
    sources = _sources_of(caller, author)
    message = Message.write(
        author.project,
        id=derive_id("pub", author.key, params.request_id),
        sender=author.name,
        to="@subscribers",
        type="announcement",
        subject=f"Published by {author.name}",
        body=params.body,
    )
    audience = {s.follower.key: s.follower for s in daemon.service(Subscriptions).to(*sources)}
    reached: list[str] = []
    if audience:
        copies = await broadcasts.fan_out(
            caller, author, [*audience.values()], message, params.request_id
        )
        reached = copies.accepted
    item = Item(kind="published", text=params.body, at=datetime.now(UTC))
    for feed in (feeds := daemon.service(Feeds).of(*sources)):
        if feed.last_publication != message.id:  # otherwise this call is a repeat
            feed.last_publication = message.id
            feed.add([item], cue=author not in daemon.service(FeedStartedTurns))
    if not feeds:
        await caller.warn(f"That reached nobody: nobody follows '{author.name}'.")
    return Publication(id=message.id, subscribers=reached)


def _sources_of(caller: Caller, agent: Agent) -> tuple[str, str | None]:
    """Return the keys by which an agent can be followed: its own, and its session's."""
    local_agent = caller.daemon.service(Presence).local_agent(agent)
    return agent.key, local_agent.session if local_agent else None
