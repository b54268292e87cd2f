"""One client's connection: concurrent calls, batches, cancellation and notifications."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import trio

from rhizod.rpc import framing, registry
from rhizod.rpc.errors import Refused, RhizoError

log = logging.getLogger(__name__)

MAX_CALLS = 1024
"""Calls in progress on one connection, and so the size of a batch."""
WRITE_PATIENCE = 60
"""Seconds that a client may leave our output unread before it is dropped."""

Answer = Callable[[], Awaitable[bytes | None]]


@dataclass(eq=False)
class _Wait:
    request_id: framing.RequestId
    scope: trio.CancelScope
    ended_by: RhizoError | None = None

    def end(self, error: RhizoError) -> None:
        self.ended_by = error
        self.scope.cancel()


class Connection:
    def __init__(self, stream: trio.abc.Stream, pid: int, max_bytes: int, max_depth: int) -> None:
        self.pid = pid
        self._stream = stream
        self._lines = framing.Lines(max_bytes)
        self._max_depth = max_depth
        self._writing = trio.StrictFIFOLock()
        self._reading = trio.CancelScope()
        self._calls = 0
        self._waits: set[_Wait] = set()
        self._no_more_waits: RhizoError | None = None
        self._last_ordered: trio.Event | None = None

    async def serve(self, caller: Any) -> None:
        """Answer calls on behalf of `caller` until the client leaves or `close` is called."""
        async with trio.open_nursery() as calls:
            try:
                with self._reading, suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                    async for data in self._stream:
                        for line in self._lines.feed(bytes(data)):
                            await self._accept(line, caller, calls)
            except RhizoError as error:  # an endless line: there is no next request to find
                await self._write(framing.failure(None, error))
            self.end_waits(self._no_more_waits or _cancelled())

    async def notify(self, method: str, params: Any) -> None:
        await self._write(framing.notification(method, params))

    def cancel(self, request_id: framing.RequestId) -> bool:
        matches = [wait for wait in self._waits if wait.request_id == request_id]
        for wait in matches:
            wait.end(_cancelled())
        return bool(matches)

    def end_waits(self, error: RhizoError) -> None:
        """Fail every waiting call, present and future, with `error`."""
        self._no_more_waits = error
        for wait in self._waits:
            wait.end(error)

    def close(self, error: RhizoError) -> None:
        """Take no more calls. Those that do not wait still finish."""
        self.end_waits(error)
        self._reading.cancel()

    async def abort(self) -> None:
        await trio.aclose_forcefully(self._stream)

    async def _accept(self, line: bytes, caller: Any, calls: trio.Nursery) -> None:
        value = None
        try:
            value = framing.decode(line, self._max_depth)
            if value == []:
                raise framing.invalid_request("a batch is not empty")
            size = len(value) if isinstance(value, list) else 1
            if self._calls + size > MAX_CALLS:
                raise Refused(
                    "too_many_calls",
                    f"A connection may have {MAX_CALLS} calls in progress.",
                    "Read some answers first.",
                )
        except RhizoError as error:
            await self._write(framing.failure(framing.id_of(value), error))
            return
        self._calls += size
        if isinstance(value, list):
            answer = partial(_answer_batch, [self._admit(each, caller) for each in value])
            calls.start_soon(self._respond, answer, size)
        else:
            calls.start_soon(self._respond, self._admit(value, caller), size)

    def _admit(self, value: Any, caller: Any) -> Answer:
        """Fix a call's place in line now, because tasks start in no particular order."""
        try:
            request = framing.as_request(value)
        except RhizoError as error:
            return partial(_ready, framing.failure(framing.id_of(value), error))
        method = registry.METHODS.get(request.method)
        wait = _Wait(request.id, trio.CancelScope())
        if method and method.waits:
            self._waits.add(wait)
            if self._no_more_waits:
                wait.end(self._no_more_waits)
        after, done = self._last_ordered, trio.Event()
        if method and method.ordered:
            self._last_ordered = done
        return partial(self._call, request, caller, wait, after, done)

    async def _call(
        self,
        request: framing.Request,
        caller: Any,
        wait: _Wait,
        after: trio.Event | None,
        done: trio.Event,
    ) -> bytes | None:
        try:
            if after is not None and not after.is_set():
                await after.wait()
            with wait.scope:
                result = await registry.find(request.method)(caller, request.params)
            if wait.scope.cancelled_caught and wait.ended_by:
                raise wait.ended_by
            reply = framing.success(request.id, result)
        except RhizoError as error:
            reply = framing.failure(request.id, error)
        except Exception:
            log.exception("%s failed", request.method)
            failure = RhizoError("internal_error", "Internal error", "See `rhizoctl daemon logs`.")
            reply = framing.failure(request.id, failure)
        finally:
            self._waits.discard(wait)
            done.set()
        return reply if request.wants_reply else None

    async def _respond(self, answer: Answer, size: int) -> None:
        try:
            if reply := await answer():
                await self._write(reply)
        finally:
            self._calls -= size

    async def _write(self, frame: bytes) -> None:
        try:
            self._writing.acquire_nowait()
        except trio.WouldBlock:
            await self._writing.acquire()
        try:
            # Shielded, because nothing sensible can follow half a line.
            with trio.fail_after(WRITE_PATIENCE, shield=True):
                await self._stream.send_all(frame + b"\n")
        except (trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError):
            await self.abort()
        finally:
            self._writing.release()


def _cancelled() -> RhizoError:
    return Refused("cancelled", "The call was cancelled.", "Call again to go on waiting.")


async def _ready(reply: bytes) -> bytes:
    return reply


async def _answer_batch(answers: list[Answer]) -> bytes | None:
    replies: list[bytes | None] = [None] * len(answers)

    async def collect(position: int, answer: Answer) -> None:
        replies[position] = await answer()

    async with trio.open_nursery() as nursery:
        for position, answer in enumerate(answers):
            nursery.start_soon(collect, position, answer)
    return b"[%b]" % b",".join(filter(None, replies)) if any(replies) else None
