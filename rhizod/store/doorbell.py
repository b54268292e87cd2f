"""Waking waiters. A ring is only a hint: whoever hears one reads the state again."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import redis
import trio
from redis.exceptions import RedisClusterException

EVERYTHING = "*"
PING_AFTER = 30
"""Seconds of silence before the subscription is tested."""


class Doorbell:
    def __init__(self) -> None:
        self._spaces: dict[str, dict[str, set[trio.Event]]] = {}

    @contextmanager
    def listening(self, space: str, topics: Iterable[str]) -> Iterator[trio.Event]:
        rung, topics = trio.Event(), set(topics)
        waiters = self._spaces.setdefault(space, {})
        for topic in topics:
            waiters.setdefault(topic, set()).add(rung)
        try:
            yield rung
        finally:
            for topic in topics:
                waiters[topic].discard(rung)
                if not waiters[topic]:
                    del waiters[topic]

    def ring(self, space: str, topics: list[str]) -> None:
        waiters = self._spaces.get(space, {})
        for topic in waiters if EVERYTHING in topics else topics:
            for rung in waiters.get(topic, ()):
                rung.set()

    def ring_everything(self) -> None:
        for space in self._spaces:
            self.ring(space, [EVERYTHING])

    async def relay(self, connect: Callable[[], redis.Redis], channel: str, boot: str) -> None:
        """Pass on other daemons' rings, over one pub/sub connection, until cancelled."""
        token, stop = trio.lowlevel.current_trio_token(), threading.Event()

        def subscribe() -> None:
            with connect() as client, client.pubsub() as subscription:
                subscription.subscribe(channel)
                pinged = False
                while not stop.is_set():
                    message = subscription.get_message(timeout=PING_AFTER)
                    if message is None and pinged:
                        return
                    if pinged := message is None:
                        subscription.ping()
                    elif message["type"] == "subscribe":  # rings may have been missed until now
                        token.run_sync_soon(self.ring_everything)
                    elif message["type"] == "message":
                        token.run_sync_soon(self._hear, message["data"], boot)

        try:
            while True:
                with suppress(redis.RedisError, RedisClusterException, OSError):
                    await trio.to_thread.run_sync(subscribe, abandon_on_cancel=True)
                self.ring_everything()  # so that waiters notice an outage, and revive the server
                await trio.sleep(1)
        finally:
            stop.set()

    def _hear(self, data: bytes, own_boot: str) -> None:
        with suppress(ValueError, TypeError, RecursionError):  # anyone may publish here
            boot, space, topics = json.loads(data)
            if boot != own_boot:
                self.ring(space, topics)
