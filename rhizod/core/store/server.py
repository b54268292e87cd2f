"""One Redis server or Cluster: batching, retrying through outages, and translating its errors.

One task sends all the commands that are waiting as one pipeline. That costs one round trip and
one disk sync for a whole batch.
"""

import importlib
import logging
import random
import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import trio
from pydantic_core import from_json

from rhizod.base.rpc.errors import Refused, RhizoError, Unavailable
from rhizod.core.config.settings import redact_url
from rhizod.core.store.direct_link import DirectLink
from rhizod.core.store.doorbell import Doorbell
from rhizod.core.store.private_server import PrivateServer
from rhizod.core.store.scheduler import Call, Scheduler
from rhizod.core.store.scripts import Script
from rhizod.core.store.transport import STORE_TIMEOUT, ErrorReply, Outage, ReplyTimeout, Transport

log = logging.getLogger(__name__)

# Redis 6.2 puts the code of an error inside a script in the middle of its own text.
_DENIED = re.compile(r"\b(NOAUTH|WRONGPASS|NOPERM|ACL failure|user executing the script)\b")
_FULL = re.compile(r"\b(OOM|MISCONF)\b")
_DEMOTED = re.compile(r"\b(READONLY|MASTERDOWN)\b")
_TRANSIENT = re.compile(
    r"\b(LOADING|BUSY|READONLY|MOVED|ASK|TRYAGAIN|CLUSTERDOWN|MASTERDOWN|NOREPLICAS|max number)\b"
)

PAUSE = 0.5
"""A wall-clock gap between batches, in seconds, beyond which the machine may have slept."""


class Server:
    """The client for one server or Cluster, shared by all projects on it.

    `run_batches` must run.
    """

    def __init__(self, url: str, cluster: bool, private: PrivateServer | None = None) -> None:
        self.url = redact_url(url)
        self.private = private
        self.doorbell = Doorbell()
        self.after_pause: Callable[[], None] = lambda: None
        """Called before the first batch after a pause. It may use `evaluate_first`."""
        self._last_batch_at = time.time()
        self._address = url
        self._cluster = cluster
        self._transport: Transport | None = DirectLink(private.socket) if private else None
        self._reached = False
        self._outage: Outage | None = None
        self._scheduler = Scheduler()
        self._unsent = self._scheduler.waiting
        self._sent: deque[Call] = deque()
        self._work = trio.lowlevel.ParkingLot()

    def reconnect(self) -> None:
        """Renew the connection and make all waiters reread, as is needed after a laptop's sleep."""
        if self._transport:
            self._transport.force_reconnect()
        self.doorbell.ring_everything()

    async def run_batches(self) -> None:
        """Send the waiting commands in pipelines, until cancelled."""
        while True:
            while not self._unsent:
                await self._work.park()
                # Let the waiters that `ring_early` has woken join the batch.
                await trio.lowlevel.checkpoint()
            had_outage, self._outage = self._outage, None
            await self._exchange()
            if had_outage and not self._outage:  # the replies that were lost may have held rings
                self.doorbell.ring_everything()
            while self._outage and self._unsent:  # fail queued calls now, not after a timeout each
                self._sent.append(self._unsent.popleft())
                self._deliver(self._outage)

    async def relay(self, channel: str, root: str, boot: str) -> None:
        """Pass on other daemons' rings for the spaces under `root`, until cancelled."""
        transport = await self._get_transport()
        while True:
            await transport.subscribe(
                channel, partial(self.doorbell.on_message, root=root, own_boot=boot)
            )
            self.doorbell.ring_everything(root)  # so that waiters notice an outage, and end it
            await trio.sleep(1)

    async def evaluate(self, script: Script, space: str, *keys_and_argv: str | bytes) -> Any:
        """Run a script with these keys and arguments, and return its decoded reply."""
        count = len(script.keys) + 1
        about = space, len(keys_and_argv[count]), script.fetches
        reply = await self._call(Call(("EVALSHA", script.sha, count, *keys_and_argv), *about))
        return reply or await self._call(
            Call(("EVAL", script.source, count, *keys_and_argv), *about)
        )

    def evaluate_first(self, script: Script, space: str, *keys_and_argv: str | bytes) -> None:
        """Queue a script ahead of all waiting calls, with no retry.

        Only for use in `after_pause`.
        """
        self._sent.append(
            Call(("EVAL", script.source, len(script.keys) + 1, *keys_and_argv), space)
        )

    async def execute(self, *command: str | bytes | int) -> Any:
        """Run a plain command that is safe to repeat."""
        return await self._call(Call(command))

    async def _call(self, call: Call) -> Any:
        """Send a call, retrying through a short outage. Return its reply, or None for NOSCRIPT."""
        deadline, pause = None, 0.02
        while True:
            self._unsent.append(call)
            if self._work:
                self._work.unpark()
            try:
                await call.done.wait()
            except trio.Cancelled:
                with suppress(ValueError):  # do not make others queue behind a cancelled call
                    self._unsent.remove(call)
                raise
            reply = call.reply
            self._reached = self._reached or not isinstance(reply, Outage)
            if not isinstance(reply, Exception):
                return reply
            if isinstance(reply, ErrorReply):
                if str(reply).startswith("NOSCRIPT"):
                    return None
                if permanent := self._permanent_failure(str(reply)):
                    raise permanent
                if self._transport and _DEMOTED.search(str(reply)):
                    self._transport.force_reconnect()  # the URL may now lead to the new primary
            if self.private and not isinstance(reply, ReplyTimeout):
                await self.private.ensure_running()
            deadline = deadline or trio.current_time() + STORE_TIMEOUT
            # A server that never answered is more likely a wrong URL than a restart.
            if trio.current_time() >= deadline or not (self._reached or self.private):
                raise Unavailable(
                    "store_unreachable",
                    f"Cannot reach Redis at {self.url}: {reply}",
                    "Start it, or check redis_url with `rhizoctl config show`.",
                )
            await trio.sleep(pause * random.uniform(0.5, 1))
            call.done, pause = trio.Event(), min(pause * 2, 0.5)

    async def _exchange(self) -> None:
        before, self._last_batch_at = self._last_batch_at, time.time()
        if self._last_batch_at - before > PAUSE:
            self.after_pause()
        self._sent += self._scheduler.next_batch()
        try:
            transport = await self._get_transport()
            await transport.exchange([call.command for call in self._sent], self._deliver)
        except Exception as error:
            log.exception("a batch failed")
            while self._sent:
                self._deliver(Outage(f"{type(error).__name__}; see `rhizoctl daemon logs`"))

    def _deliver(self, reply: Any) -> None:
        """Give a reply to the oldest sent call.

        A script's topics are rung here, because its caller may have been cancelled by now.
        """
        call = self._sent[0]
        if isinstance(reply, Outage):
            self._outage = reply
        elif call.space and isinstance(reply, bytes):
            self._scheduler.note_reply(call, len(reply))
            try:
                reply = from_json(reply.decode(errors="replace"))
                self.doorbell.ring(call.space, reply["rung"])
            except (ValueError, TypeError, KeyError):
                reply = ErrorReply("DAMAGED reply from a script")
        call.reply = reply
        self._sent.popleft().done.set()

    async def _get_transport(self) -> Transport:
        """Return the transport, importing redis-py in a thread if this is its first use."""
        if not self._transport:
            remote = await trio.to_thread.run_sync(
                importlib.import_module, "rhizod.core.store._remote_link"
            )
            self._transport = self._transport or remote.RemoteLink(
                self._address, cluster=self._cluster
            )
        return self._transport

    def _permanent_failure(self, text: str) -> RhizoError | None:
        """Return the error to report for an error reply, or None if a retry may succeed."""
        if _DENIED.search(text):
            hint = "Check the user name and password in redis_url, and that user's ACL."
            message = f"Redis at {self.url} refused us: {text[:300]}"
            return Unavailable("store_denied", message, hint)
        if text.startswith("MOVED") and not self._cluster:
            hint = "Set cluster = true."
            return Unavailable("store_is_cluster", f"{self.url} is a Cluster.", hint)
        if _TRANSIENT.search(text):
            return None
        if _FULL.search(text):
            hint = "Free memory or disk space on the server. Nothing was stored."
            return Refused("store_full", f"Redis at {self.url} is out of memory or disk.", hint)
        log.error("Redis answered with %s", text.partition(" ")[0][:20])
        hint = "Check redis_url and cluster, and that the server is Redis 6.2+ or Valkey 7.2+."
        return Unavailable("store_failed", f"Redis at {self.url} failed: {text[:300]}", hint)
