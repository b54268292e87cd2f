"""One client's connection: concurrent calls, batches, cancellation and notifications.

The task that reads also runs each `ordered` call, which is what keeps the order. Every other call
gets a task of its own.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import trio

from rhizod.base.rpc import framing, registry
from rhizod.base.rpc.budget import LARGE_REQUEST, Budget
from rhizod.base.rpc.eager_socket import EagerSocket
from rhizod.base.rpc.errors import Refused, RhizoError
from rhizod.base.rpc.output_buffer import OutputBuffer

log = logging.getLogger(__name__)

MAX_CALLS = 1024
"""The most calls in progress on one connection, and so the largest batch."""
MAX_RUNNING = 8
"""The most calls that run at once on one connection, not counting long waits. Others queue."""
MAX_BACKLOG = 1024 * 1024
"""Bytes of unread output at which a client's further calls are held up."""
BYTES_PER_CALL = 4096
"""About how many bytes a call in progress takes, besides its request."""
LONGEST_PAUSE = 0.1
"""Seconds that a client may stall in the middle of a large request before it loses its turn."""

Respond = Callable[[bytes | None], None]


@dataclass(eq=False)
class _Wait:
    """A call in progress to a method that `waits`, which can be ended with an error."""

    request_id: framing.RequestId
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    ended_by: RhizoError | None = None

    def end(self, error: RhizoError) -> None:
        self.ended_by = error
        self.scope.cancel()


class Connection:
    """Reads one client's requests, runs them, and writes the answers."""

    def __init__(
        self, socket: EagerSocket, pid: int, budget: Budget, max_bytes: int, max_depth: int
    ) -> None:
        self.pid = pid
        self._socket = socket
        self._charge = budget.meter(self)
        self._take_turn = budget.take_turn
        self._turn: trio.CancelScope | None = None
        self._lines = framing.LineSplitter(max_bytes)
        self._max_depth = max_depth
        self._output = OutputBuffer(socket, self._charge)
        self._running = 0
        self._queued = trio.lowlevel.ParkingLot()
        self._calls = 0
        self._waits: set[_Wait] = set()
        self._no_more_waits: RhizoError | None = None
        self._disconnected_by: RhizoError | None = None

    async def serve(self, caller: Any) -> None:
        """Answer calls on behalf of `caller` until the client leaves or `close` is called."""
        async with trio.open_nursery() as output:
            output.start_soon(self._output.run)
            async with trio.open_nursery() as calls:
                try:
                    while data := await self._receive():
                        await self._read(data, caller, calls)
                except RhizoError as error:  # an endless line: there is no next request to find
                    self._output.put(framing.failure(None, error))
                self._lines.clear()
                self._end_turn()
                self.end_waits(self._no_more_waits or _cancelled())
            await self._output.drain()
            output.cancel_scope.cancel()

    async def notify(self, method: str, params: Any) -> None:
        """Send a notification, at the pace at which the client reads."""
        self._output.put(framing.notification(method, params))
        await self._output.drain()
        await trio.lowlevel.checkpoint()

    def notify_if_waiting(self, method: str, params: Any) -> None:
        """Send a notification that may be lost: only during a call, and if the client keeps up."""
        if self._calls and self._output.is_empty:
            self._output.put(framing.notification(method, params))

    def cancel(self, request_id: framing.RequestId) -> bool:
        """Cancel the waiting calls with this id, and return whether there were any."""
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
        """Stop reading calls, and fail the waiting ones with `error`. Other calls still finish."""
        self.end_waits(error)
        self._socket.stop_receiving()

    def disconnect(self, error: RhizoError) -> None:
        """Disconnect now, sending `error` if possible. Calls that have not begun are dropped."""
        self._disconnected_by = error
        self._lines.clear()  # free the memory now: the reader may be waiting for its turn
        self.end_waits(error)
        self._output.hang_up(framing.failure(None, error))

    async def _receive(self) -> bytes:
        if self._turn:
            self._turn.relative_deadline = LONGEST_PAUSE
        try:
            return await self._socket.receive()
        except OSError:
            return b""
        finally:
            if self._turn:
                self._turn.deadline = math.inf

    async def _read(self, data: bytes, caller: Any, calls: trio.Nursery) -> None:
        held_before = len(self._lines)
        lines = list(self._lines.feed(data))
        if (held := len(self._lines)) != held_before:
            self._charge(held - held_before)
        for number, line in enumerate(lines):
            if number:  # a flood of lines must not keep other clients waiting
                await trio.lowlevel.checkpoint()
            await self._output.drain(MAX_BACKLOG)
            if not self._disconnected_by:
                await self._accept(line, caller, calls)
        if lines and self._turn:
            self._end_turn()
        if held > LARGE_REQUEST and not (self._turn or self._disconnected_by):
            self._turn = await calls.start(self._take_turn)

    def _end_turn(self) -> None:
        if self._turn:
            self._turn.cancel()
        self._turn = None

    async def _accept(self, line: bytes, caller: Any, calls: trio.Nursery) -> None:
        """Decode one line, charge it to the budget, and start the call or batch that it holds."""
        value = None
        try:
            weight = framing.parsed_size(line)
            value = framing.decode(line, self._max_depth)
            if value == []:
                raise framing.invalid_request("a batch is not empty")
            count = len(value) if isinstance(value, list) else 1
            if self._calls + count > MAX_CALLS:
                raise Refused(
                    "too_many_calls",
                    f"A connection may have {MAX_CALLS} calls in progress.",
                    "Read some answers first.",
                )
        except RhizoError as error:
            self._output.put(framing.failure(framing.id_of(value), error))
            return
        weight += count * BYTES_PER_CALL
        self._calls += count
        self._charge(weight)

        def respond(reply: bytes | None) -> None:
            self._calls -= count
            self._charge(-weight)
            if reply:
                self._output.put(reply)

        if not isinstance(value, list):
            await self._begin(value, caller, calls, respond)
            return
        batch = _Batch(count, self._charge, respond)
        for position, each in enumerate(value):
            await self._begin(each, caller, calls, partial(batch.collect, position))

    async def _begin(self, value: Any, caller: Any, calls: trio.Nursery, respond: Respond) -> None:
        """Run an `ordered` call to its end, or start any other call in a task of its own."""
        try:
            request = framing.as_request(value)
        except RhizoError as error:
            respond(framing.failure(framing.id_of(value), error))
            return
        method, wait = registry.METHODS["client"].get(request.method), None
        if method and method.ordered:
            await self._call(request, caller, None, respond)
            return
        if method and method.waits:  # registered now, so that the very next line can cancel it
            self._waits.add(wait := _Wait(request.id))
            if self._no_more_waits:
                wait.end(self._no_more_waits)
        calls.start_soon(self._call, request, caller, wait, respond, name="call")

    async def _call(
        self, request: framing.Request, caller: Any, wait: _Wait | None, respond: Respond
    ) -> None:
        """Run one request, and pass its encoded result or error to `respond`."""
        try:
            try:
                answer = self._wait(request, caller, wait) if wait else self._run(request, caller)
                reply = framing.success(request.id, await answer)
            except RhizoError as error:
                reply = framing.failure(request.id, error)
        except (Exception, SystemExit):
            log.exception("%s failed", request.method)
            failure = RhizoError("internal_error", "Internal error", "See `rhizoctl daemon logs`.")
            reply = framing.failure(request.id, failure)
        respond(reply if request.wants_reply and not self._disconnected_by else None)

    async def _run(self, request: framing.Request, caller: Any) -> Any:
        while self._running >= MAX_RUNNING:
            await self._queued.park()
        self._running += 1
        try:
            await self._output.drain(MAX_BACKLOG)
            if self._disconnected_by:
                return None
            return await registry.find(request.method)(caller, request.params)
        finally:
            self._running -= 1
            if self._queued:
                self._queued.unpark()

    async def _wait(self, request: framing.Request, caller: Any, wait: _Wait) -> Any:
        try:
            with wait.scope:
                return await registry.find(request.method)(caller, request.params)
        finally:
            self._waits.discard(wait)
        assert wait.ended_by
        raise wait.ended_by


class _Batch:
    """Gathers the answers to a batch, and responds with them all when the last is in."""

    COPIES = 4
    """How many copies of each answer exist once the answers are joined and buffered for output."""

    def __init__(self, size: int, charge: Callable[[int], None], respond: Respond) -> None:
        self._size = size
        self._charge = charge
        self._respond = respond
        self._replies: dict[int, bytes] = {}

    def collect(self, position: int, reply: bytes | None) -> None:
        self._replies[position] = reply or b""
        self._charge(self.COPIES * len(reply or b""))
        if len(self._replies) == self._size:
            replies = [each for _, each in sorted(self._replies.items()) if each]
            self._charge(-self.COPIES * sum(map(len, replies)))
            self._respond(b"[%b]" % b",".join(replies) if replies else None)


def _cancelled() -> RhizoError:
    return Refused("cancelled", "The call was cancelled.", "Call again to go on waiting.")
