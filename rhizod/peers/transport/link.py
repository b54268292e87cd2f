"""Calls in both directions over one connection to a peer, and the limits on those that it makes."""

import itertools
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import trio

from rhizod.base.rpc.errors import RhizoError, Unavailable
from rhizod.peers.transport import frames
from rhizod.peers.transport.errors import ENDED, SILENT, LinkLost
from rhizod.peers.transport.frames import Answer, Call

if TYPE_CHECKING:
    from rhizod.peers.transport._wire import Wire

log = logging.getLogger(__name__)

MAX_CALLS = 128
"""The most calls that a peer may have in progress."""
MAX_PROJECT_CALLS = 1024
"""A separate limit for calls between a guest and its home. Each waiting agent has one."""
PENALTY = 0.01
"""Seconds for which a peer goes unread after a useless frame, so that a flood costs little."""


@dataclass
class TokenBucket:
    """A rate limit that allows a burst of one minute's worth of calls."""

    _spent: float = 0
    _at: float = 0

    def spend(self, per_minute: int, now: float) -> None:
        self._spent, self._at = max(0, self._spent - (now - self._at) * per_minute / 60), now
        if (excess := self._spent + 1 - per_minute) > 0:
            raise Unavailable(
                "rate_limited",
                f"A peer may make {per_minute} calls a minute.",
                "Slow down, or ask its owner to raise gateway.calls_per_minute.",
                retry_after=min(60, excess * 60 / per_minute),
            )
        self._spent += 1


@dataclass
class _PendingCall:
    arrived: trio.Event = field(default_factory=trio.Event)
    answer: Answer | None = None


class Link:
    """One authenticated connection to a peer, which carries calls in both directions.

    `admit(call)` refuses an incoming call, or returns how many of its kind may be in progress.
    `serve(call)` then returns its result.
    """

    def __init__(
        self,
        wire: "Wire",
        heartbeat_interval: float,
        admit: Callable[[Call], int],
        serve: Callable[[Call], Awaitable[Any]],
    ) -> None:
        self._wire = wire
        self._heartbeat_interval = heartbeat_interval
        self._admit = admit
        self._serve = serve
        self._ids = itertools.count(1)
        self._awaited: dict[int, _PendingCall] = {}
        self._serving = Counter[int]()
        # One task writes, because a caller that gave up halfway through a frame would break TLS.
        self._outgoing, self._to_write = trio.open_memory_channel[bytes](0)
        self._running = trio.CancelScope()
        self.lost: LinkLost | None = None

    async def run(self) -> LinkLost:
        """Serve the link until it ends, and return the reason."""
        try:
            with self._running:
                async with trio.open_nursery() as tasks:
                    tasks.start_soon(self._write)
                    await self._read(tasks)
        except* LinkLost as group:
            self.end(next(each for each in group.exceptions if isinstance(each, LinkLost)))
        finally:  # silence cancels this from outside
            self.end(LinkLost(SILENT if self._wire.fell_silent else ENDED))
        assert self.lost
        return self.lost

    def end(self, why: LinkLost) -> None:
        self.lost = self.lost or why
        self._running.cancel()
        self._to_write.close()
        for awaited in self._awaited.values():
            awaited.arrived.set()

    async def call(self, method: str, params: Any) -> Answer:
        call_id = next(self._ids)
        awaited = self._awaited[call_id] = _PendingCall()
        try:
            await self._send(frames.call(call_id, method, params))
            await awaited.arrived.wait()
        finally:
            del self._awaited[call_id]
        if not awaited.answer:
            raise LinkLost(ENDED)
        return awaited.answer

    async def _send(self, frame: bytes) -> None:
        try:
            await self._outgoing.send(frame)
        except trio.BrokenResourceError:
            raise LinkLost(ENDED) from None

    async def _write(self) -> None:
        while True:
            with trio.move_on_after(self._heartbeat_interval) as idle:
                frame = await self._to_write.receive()
            await (self._wire.send_heartbeat() if idle.cancelled_caught else self._wire.send(frame))

    async def _read(self, tasks: trio.Nursery) -> None:
        while True:
            data = await self._wire.receive()
            try:
                frame = frames.decode(data)
            except RhizoError:
                raise LinkLost("it sent a malformed frame") from None
            if isinstance(frame, Call):
                await self._accept(frame, tasks)
            elif (awaited := self._awaited.get(frame.id)) and not awaited.answer:
                awaited.answer = frame
                awaited.arrived.set()
            else:
                await trio.sleep(PENALTY)

    async def _accept(self, call: Call, tasks: trio.Nursery) -> None:
        try:
            if self._serving[limit := self._admit(call)] >= limit:
                raise Unavailable("host_busy", "Too many calls are in progress.", "Try again.")
        except RhizoError as refusal:
            await self._send(frames.failure(call.id, refusal))
            await trio.sleep(PENALTY)
        else:
            self._serving[limit] += 1
            tasks.start_soon(self._answer, call, limit)

    async def _answer(self, call: Call, limit: int) -> None:
        try:
            reply = frames.success(call.id, await self._serve(call))
        except RhizoError as error:
            reply = frames.failure(call.id, error)
        except Exception:
            log.exception("a peer's call of %s failed", call.method)
            failure = RhizoError("internal_error", "Internal error", "See that host's log.")
            reply = frames.failure(call.id, failure)
        await self._send(reply)
        self._serving[limit] -= 1
