"""Talking to one Redis server or Cluster from trio, through the blocking client.

One task collects the commands that are waiting and runs them as one pipeline in a worker thread.
That costs one thread hop and one disk sync for a whole batch.
"""

import logging
import random
from dataclasses import dataclass, field
from typing import Any, cast

import redis
import trio
from redis import exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from rhizod.config.settings import redact_url
from rhizod.rpc.errors import Refused, RhizoError, Unavailable
from rhizod.store.doorbell import Doorbell
from rhizod.store.private import PrivateServer
from rhizod.store.scripts import Script

log = logging.getLogger(__name__)

PATIENCE = 5
"""Seconds that a call rides out an outage before it fails."""
_PASSING = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.ClusterError,
    exceptions.AskError,
    exceptions.TryAgainError,
    exceptions.RedisClusterException,
    OSError,
)


@dataclass(slots=True)
class _Call:
    command: tuple[Any, ...]
    done: trio.Event = field(default_factory=trio.Event)
    reply: Any = None


class Server:
    def __init__(self, url: str, cluster: bool, private: PrivateServer | None = None) -> None:
        self.url = redact_url(url)
        self.private = private
        self.doorbell = Doorbell()
        self._address = url.replace("valkey", "redis", 1) if url.startswith("valkey") else url
        self._cluster = cluster
        self._client: redis.Redis | None = None
        self._reached = False
        self._waiting: list[_Call] = []
        self._work = trio.Event()

    def connect(self) -> redis.Redis:
        """A new client. This blocks, so it belongs in a thread."""
        kind: Any = redis.RedisCluster if self._cluster else redis.Redis
        client = kind.from_url(
            self._address,
            protocol=2,
            socket_connect_timeout=3,
            socket_timeout=PATIENCE,
            retry=Retry(NoBackoff(), 0),  # retries are ours, because only we know they are safe
        )
        return cast("redis.Redis", client)

    def reconnect(self) -> None:
        """Distrust the connection and all that waiters believe, as after a laptop's sleep."""
        self._client = None
        self.doorbell.ring_everything()

    async def run_batches(self) -> None:
        while True:
            await self._work.wait()
            batch, self._waiting, self._work = self._waiting, [], trio.Event()
            commands = [call.command for call in batch]
            replies = await trio.to_thread.run_sync(
                self._pipeline, commands, abandon_on_cancel=True
            )
            for call, reply in zip(batch, replies, strict=True):
                call.reply = reply
                call.done.set()

    async def evaluate(self, script: Script, keys: list[str], arguments: list[Any]) -> bytes:
        try:
            reply = await self.execute("EVALSHA", script.sha, len(keys), *keys, *arguments)
        except exceptions.NoScriptError:
            reply = await self.execute("EVAL", script.source, len(keys), *keys, *arguments)
        return cast("bytes", reply)

    async def execute(self, *command: Any) -> Any:
        """Run a command that is safe to repeat, retrying through a short outage."""
        deadline, pause = None, 0.02
        while True:
            call = _Call(command)
            self._waiting.append(call)
            self._work.set()
            await call.done.wait()
            if not isinstance(error := call.reply, Exception):
                self._reached = True
                return call.reply
            if isinstance(error, exceptions.NoScriptError):
                raise error
            if lasting := self._lasting_failure(error):
                raise lasting
            if self.private:
                await self.private.ensure_running()
            deadline = deadline or trio.current_time() + PATIENCE
            # A server that never answered is more likely a wrong URL than a restart.
            if trio.current_time() >= deadline or not (self._reached or self.private):
                raise Unavailable(
                    "store_unreachable",
                    f"Cannot reach Redis at {self.url}: {error}",
                    "Start it, or check redis_url with `rhizoctl config show`.",
                )
            await trio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, 0.5)

    def _pipeline(self, commands: list[tuple[Any, ...]]) -> list[Any]:
        try:
            client = self._client = self._client or self.connect()
            pipeline = client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)  # type: ignore[no-untyped-call]
            return pipeline.execute(raise_on_error=False)
        except Exception as error:  # noqa: BLE001 - each caller gets it, and judges it
            self._client = None
            return [error] * len(commands)

    def _lasting_failure(self, error: Exception) -> RhizoError | None:
        """The error to report, unless trying again may cure it."""
        text = str(error)
        if isinstance(error, (exceptions.AuthenticationError, exceptions.NoPermissionError)):
            hint = "Check the user name and password in redis_url, and that user's ACL."
            return Unavailable("store_denied", f"Redis at {self.url} refused us: {text}", hint)
        if isinstance(error, exceptions.MovedError) and not self._cluster:
            return Unavailable(
                "store_is_cluster", f"{self.url} is a Cluster.", "Set cluster = true."
            )
        if isinstance(error, _PASSING) or "READONLY" in text or text.startswith("BUSY"):
            return None
        if isinstance(error, exceptions.OutOfMemoryError) or "OOM" in text or "MISCONF" in text:
            hint = "Free memory or disk space on the server. Nothing was stored."
            return Refused("store_full", f"Redis at {self.url} is out of memory or disk.", hint)
        log.error("Redis answered with %s", type(error).__name__)
        hint = "Check redis_url, and that the server is Redis 6.2+ or Valkey 7.2+."
        return Unavailable("store_failed", f"Redis at {self.url} failed: {text[:300]}", hint)
