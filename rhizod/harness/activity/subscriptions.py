"""Subscriptions of agents to feeds: what each follower has yet to read, and when it is woken."""

import secrets
from collections.abc import Callable
from functools import partial

import trio

from rhizod.base.names import Address
from rhizod.base.rpc.errors import RhizoError
from rhizod.base.rpc.registry import Model
from rhizod.bus.mail import mailbox
from rhizod.bus.mail.attachments import ContextAttachment, attachment_sources
from rhizod.bus.mail.message import SYSTEM, Message, derive_id
from rhizod.core.agents.presence import Presence, Reason
from rhizod.core.agents.roster import Agent
from rhizod.core.agents.wording import Wording
from rhizod.core.daemon.projects import Projects, reconciler
from rhizod.core.daemon.runtime import Daemon
from rhizod.core.store.project import Again, Project
from rhizod.harness.activity import digest, session_lookup
from rhizod.harness.activity.collectors import Collectors, FeedStartedTurns, open_feed
from rhizod.harness.activity.feed_reader import next_from
from rhizod.harness.activity.feeds import Feed, Feeds, Position
from rhizod.harness.activity.items import Item, gap
from rhizod.harness.activity.visibility import hides, on_withdrawal
from rhizod.harness.sessions.events import Event
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.session import Session, observes

DIGEST_BYTES = 4000
WAKE_AFTER = 2
"""Seconds from a cue to the wake. By then the turn is in its transcript, and others may end too."""
ASK_EVERY = 0.5
LONGEST_RETRY = 30
FINAL_REFUSALS = ("unknown_session", "unknown_host", "host_revoked")


class StoredSubscription(Model):
    """The part of a subscription that outlives the daemon."""

    project_key: str
    follower: str
    to: str
    source: str | None
    """The key of a feed on this host. None if `to` is on a paired host."""
    wake: bool

    @property
    def key(self) -> str:
        return f"{self.project_key} {self.follower} {self.source or self.to}"


class Subscription:
    """One agent's running subscription to one feed, and how far the agent has read."""

    def __init__(self, daemon: Daemon, follower: Agent, intent: StoredSubscription) -> None:
        self.follower, self.intent = follower, intent
        self.feed = open_feed(daemon, intent.source) if intent.source else Feed()
        self.read_to = self.feed.end
        self.asked_to: Position | None = None
        """The position reached in the paired host's feed, of which `feed` is a copy."""
        self.is_linked = True
        self.scope = trio.CancelScope()
        self._daemon = daemon

    @property
    def unread(self) -> list[Item]:
        items = self.feed.after(self.read_to)
        # Publications from this host arrive as mail instead.
        return [item for item in items if not (self.intent.source and item.kind == "published")]

    @property
    def is_worth_waking(self) -> bool:
        return self.intent.wake and self.feed.has_cue_after(self.read_to)

    async def run(self) -> None:
        with self.scope, self.feed.reading():
            async with trio.open_nursery() as nursery:
                if not self.intent.source:
                    nursery.start_soon(self._copy_from_peer)
                while True:
                    changed = self.feed.changed
                    if self.is_worth_waking:
                        await trio.sleep(WAKE_AFTER)
                        self._daemon.service(Subscriptions).wake(self.follower)
                    await changed.wait()

    async def _copy_from_peer(self) -> None:
        address, delay = Address.parse(self.intent.to), ASK_EVERY
        assert address.host
        ask = partial(next_from, self._daemon, address.host, address, self.follower.project.name)
        while True:
            try:
                batch = await ask(self.asked_to)
            except RhizoError as error:
                if error.code in FINAL_REFUSALS:
                    self._daemon.service(Subscriptions).cut_off(self, "it can no longer be seen")
                self.is_linked, delay = False, min(delay * 2, LONGEST_RETRY)
            else:
                self.feed.add(batch.items, cue=batch.cue)
                self.is_linked, self.asked_to, delay = True, batch.position, ASK_EVERY
            await trio.sleep(delay)


class Subscriptions:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._intents = daemon.database.table("subscriptions", StoredSubscription)
        self._running: dict[str, Subscription] = {}
        self._woken: set[str] = set()
        """Followers that were sent mail telling them to read, and have not read since."""

    def of(self, follower: Agent) -> list[Subscription]:
        """Return the subscriptions that an agent has."""
        return [each for each in self._running.values() if each.follower.key == follower.key]

    def to(self, *sources: str | None) -> list[Subscription]:
        """Return the subscriptions to any of these feeds on this host."""
        return [s for s in self._running.values() if s.intent.source and s.intent.source in sources]

    def add(self, follower: Agent, intent: StoredSubscription) -> Subscription:
        if intent.key not in self._running:
            self._running[intent.key] = Subscription(self._daemon, follower, intent)
            self._daemon.spawn(self._running[intent.key].run)
        self._running[intent.key].intent = self._intents[intent.key] = intent
        return self._running[intent.key]

    def remove(self, subscription: Subscription) -> None:
        subscription.scope.cancel()
        del self._running[subscription.intent.key], self._intents[subscription.intent.key]
        if not self.of(subscription.follower):
            self._woken.discard(subscription.follower.key)

    def cut_off(self, subscription: Subscription, reason: str) -> None:
        """End a subscription, and mail the follower the reason."""
        self.remove(subscription)
        to = subscription.intent.to
        text = (f"You no longer follow {to}", f"Your subscription to {to} has ended: {reason}.")
        tell = partial(mailbox.tell, subscription.follower, *text, about=secrets.token_hex(8))
        self._daemon.run_with_retries(tell)

    def restore(self, project: Project) -> None:
        for key, intent in self._intents.items():
            if intent.project_key == project.key and key not in self._running:
                follower = Agent(project, intent.follower)
                if not self._daemon.service(Presence).local_agent(follower):
                    del self._intents[key]
                    continue
                subscription = self.add(follower, intent)
                subscription.feed.add([gap("the daemon restarted")])

    def move(self, old: Subscription, follower: Agent, **changes: str) -> None:
        """Replace a subscription whose follower or source was renamed, keeping its position."""
        self.remove(old)
        names = {"project_key": follower.project.key, "follower": follower.name}
        if (intent := old.intent.model_copy(update=names | changes)).key not in self._running:
            new = self.add(follower, intent)
            new.feed = new.feed if intent.source else old.feed
            new.read_to, new.asked_to = old.read_to, old.asked_to

    def offer(self, follower: Agent, room: int) -> tuple[str, Callable[[], None]]:
        """Return a digest of what a follower has yet to read, and a function to mark it read."""
        ends = [(each, each.feed.end, each.unread) for each in self.of(follower)]
        ends.sort(key=lambda end: bool(end[2]))
        unread = [(each.intent.to, items) for each, _, items in ends if items]
        text, told = digest.write(unread, min(room, DIGEST_BYTES))

        def mark_read() -> None:
            self._woken.discard(follower.key)
            for subscription, end, _ in ends[: len(ends) - len(unread) + told]:
                subscription.read_to = end
                if self._running.get(key := subscription.intent.key) is subscription:
                    self._running[key] = self._running.pop(key)  # the others go first next time

        return text, mark_read

    def wake(self, follower: Agent) -> None:
        """Wake a follower with a short message, to which the digest is then attached.

        The message is sent only once until the follower reads, and never during a turn.
        """
        session = self._daemon.service(Sessions).of(follower)
        sources = [each.intent.to for each in self.of(follower) if each.is_worth_waking]
        if not sources or follower.key in self._woken or (session and session.state.busy):
            return
        self._woken.add(follower.key)
        if session:
            self._daemon.service(FeedStartedTurns).expect(follower)
        message = Message.write(
            follower.project,
            id=derive_id("feed", secrets.token_hex(8)),
            sender=SYSTEM,
            to=follower.name,
            type="activity",
            subject=f"News from {', '.join(sources)}"[:200],
            body=Wording.of(self._daemon, follower)(
                "It comes with this message. If it does not, `rhizoctl follow` shows it."
            ),
        )
        self._daemon.run_with_retries(mailbox.post, follower, message, message.id)


@attachment_sources
async def unread_activity(daemon: Daemon, agent: Agent, room: int) -> ContextAttachment | None:
    daemon.service(FeedStartedTurns).forget_finished(agent)
    text, mark_read = daemon.service(Subscriptions).offer(agent, room)

    async def delivered() -> None:
        mark_read()

    if not text:
        mark_read()
    return ContextAttachment(text, delivered) if text else None


@observes
def wake_after_turn(session: Session, event: Event) -> None:
    """Retry the wakes that were held back during a follower's turn."""
    if event.kind in ("turn_end", "interrupted") and not event.subagent:
        for subscription in session.daemon.service(Subscriptions).of(session.agent):
            if subscription.is_worth_waking:
                subscription.feed.notify()


@on_withdrawal
def close_feeds(daemon: Daemon, key: str) -> None:
    """End the feeds of a session that has turned private, and the subscriptions to them."""
    subscriptions = daemon.service(Subscriptions)
    known, served = session_lookup.bound(daemon, key), daemon.service(Projects).served.values()
    agents = [
        Agent(p, known.name) for p in served if known and known.name and p.name == known.project
    ]
    sources = [key, *(agent.key for agent in agents if hides(daemon, agent))]
    for subscription in subscriptions.to(*sources):
        subscriptions.cut_off(subscription, "it is now private")
    for source in sources:
        daemon.service(Feeds).close(source)
    if session := daemon.service(Sessions).live.get(key):
        daemon.service(Collectors).stop(session)


async def follow_rename(daemon: Daemon, old: Agent, new: Agent) -> None:
    subscriptions = daemon.service(Subscriptions)
    daemon.service(Feeds).rename(old.key, new.key)
    for each in subscriptions.to(old.key):
        subscriptions.move(
            each, each.follower, source=new.key, to=new.address_from(each.follower.project)
        )
    for each in subscriptions.of(old):
        subscriptions.move(each, new)


async def drop_subscriptions(daemon: Daemon, agent: Agent, reason: Reason) -> None:
    if reason != "lapsed":  # an agent with no owner lapses between two commands
        for subscription in daemon.service(Subscriptions).of(agent):
            daemon.service(Subscriptions).remove(subscription)


@reconciler()
async def restore_subscriptions(daemon: Daemon, project: Project) -> Again:
    daemon.service(Sessions).restore(project)
    daemon.service(Subscriptions).restore(project)
    return Again()
