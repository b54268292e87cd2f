"""The link to a server of the user's own: redis-py's blocking client, in a worker thread.

TLS, passwords and Cluster come with the library. It is slow to import, so this module loads late.
"""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import redis
import trio
from redis import exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from rhizod.core.store.transport import STORE_TIMEOUT, Command, ErrorReply, OnMessage, Outage

PING_AFTER = 30
"""Seconds of silence before a subscription is tested."""
_FAILURES = (exceptions.RedisError, exceptions.RedisClusterException, OSError)


class RemoteLink:
    """The `Transport` for a server that `redis_url` names."""

    def __init__(self, url: str, *, cluster: bool) -> None:
        self._url = url.replace("valkey", "redis", 1) if url.startswith("valkey") else url
        self._client_class: Any = redis.RedisCluster if cluster else redis.Redis
        self._connecting = threading.Lock()
        self._redis: Any = None
        self._must_reconnect = False

    async def exchange(self, commands: list[Command], deliver: Callable[[Any], None]) -> None:
        for reply in await trio.to_thread.run_sync(
            self._pipeline, commands, abandon_on_cancel=True
        ):
            deliver(reply)

    async def subscribe(self, channel: str, on_message: OnMessage) -> None:
        token, stop = trio.lowlevel.current_trio_token(), threading.Event()

        def listen() -> None:
            # redis-py raises more than its own errors when a forced reconnect closes its socket.
            with suppress(Exception), self._subscriber() as pubsub:
                pubsub.subscribe(channel)
                pinged = False
                while not stop.is_set():
                    message = pubsub.get_message(timeout=PING_AFTER)
                    if message is None and pinged:
                        return
                    if pinged := message is None:
                        pubsub.ping()
                    elif message["type"] == "subscribe":
                        token.run_sync_soon(on_message, None)
                    elif message["type"] == "message":
                        token.run_sync_soon(on_message, message["data"])

        try:
            # The thread lives as long as the daemon, so it must not use up trio's default limit.
            limiter = trio.CapacityLimiter(1)
            await trio.to_thread.run_sync(listen, abandon_on_cancel=True, limiter=limiter)
        finally:
            stop.set()

    def force_reconnect(self) -> None:
        self._must_reconnect = True

    def _client(self) -> Any:
        """Return the redis-py client, which is created once and never replaced.

        The client knows a Cluster's other nodes when the node in the URL is down.
        """
        with self._connecting:
            self._redis = self._redis or self._client_class.from_url(
                self._url,
                protocol=2,
                max_connections=sys.maxsize,  # one for calls, and one for each prefix's doorbell
                socket_connect_timeout=3,
                socket_timeout=STORE_TIMEOUT,
                retry=Retry(NoBackoff(), 0),  # `Server` retries, as it knows when that is safe
            )
            return self._redis

    def _subscriber(self) -> Any:
        client = self._client()
        if isinstance(client, redis.RedisCluster):  # the channel's node may be the one that failed
            client.nodes_manager.initialize(disconnect_startup_nodes_pools=False)
        return client.pubsub()

    def _pipeline(self, commands: list[Command]) -> list[Any]:
        try:
            client = self._client()
            if self._must_reconnect:
                self._must_reconnect = False
                _disconnect(client)
            pipeline = client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            replies = pipeline.execute(raise_on_error=False)
        except Exception as error:  # noqa: BLE001 - each command's caller handles the error
            replies = [error] * len(commands)
        return [_translate(each) if isinstance(each, Exception) else each for each in replies]


def _disconnect(client: Any) -> None:
    if isinstance(client, redis.RedisCluster):
        client.disconnect_connection_pools()  # type: ignore[no-untyped-call]
    else:
        client.connection_pool.disconnect()


def _translate(error: BaseException) -> ErrorReply | Outage:
    """Turn a redis-py exception into an `ErrorReply` or an `Outage`.

    redis-py strips the error code from a reply's text, and wraps the errors of a Cluster's nodes.
    Both are undone here.
    """
    if isinstance(error, exceptions.RedisClusterException) and error.__cause__:
        error = error.__cause__
    if isinstance(error, exceptions.AuthenticationError):
        return ErrorReply(f"NOAUTH {error}")
    if code := getattr(error, "status_code", None):
        return ErrorReply(f"{code} {str(error).removeprefix(f'{code} ')}")
    if isinstance(error, _FAILURES) and not isinstance(error, exceptions.InvalidResponse):
        return Outage(str(error))
    return ErrorReply(str(error))
