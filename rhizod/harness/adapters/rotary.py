"""The adapter for rotary (`rx4 serve`), which has no hooks. Mail goes in through `prompt`."""

import hashlib
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio
from pydantic import Field

from rhizoctl.common import platforms
from rhizoctl.common.text import one_line
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import method
from rhizod.core.agents.caller import Caller
from rhizod.core.agents.lifecycle import Open, Opened, open_agent
from rhizod.core.agents.process import Process
from rhizod.harness.sessions.events import AbsolutePath, Event, Kind
from rhizod.harness.sessions.interface import (
    HARNESSES,
    ContextBatchView,
    Harness,
    SessionView,
    adapter,
)
from rhizod.harness.sessions.obstacles import Failure
from rhizod.harness.sessions.state import Unwakeable
from rhizod.harness.sessions.transports import hooks

REFUSAL_TAKES = 0.5
"""Seconds to wait for a refusal of `prompt`, which otherwise answers only after the whole run."""
GREETING_TIMEOUT = 5
LONGEST_ANSWER = 1 << 20


class RotaryFailed(Unwakeable):
    def __init__(self, reason: str) -> None:
        super().__init__(reason, "Check that its server runs, with a provider and the same token.")


class RunFailed(RotaryFailed):
    """The model's provider failed. rotary keeps the prompt, so the mail counts as delivered."""


class Client:
    """A connection to a rotary server, on which each request gets one line in answer."""

    def __init__(self, stream: trio.SocketStream, token: str) -> None:
        self.pid, _ = platforms.current.peer_of(stream)
        self._stream, self._token, self._unread = stream, token, b""

    async def ask(self, method: str, **params: str) -> None:
        params["token"] = self._token
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        await self._stream.send_all(json.dumps(request).encode() + b"\n")

    async def await_answer(self) -> None:
        while b"\n" not in self._unread and len(self._unread) < LONGEST_ANSWER:
            if not (piece := await self._stream.receive_some()):
                raise RotaryFailed("rotary hung up.")
            self._unread += piece
        line, _, self._unread = self._unread.partition(b"\n")
        with suppress(ValueError, RecursionError):
            match json.loads(line):
                case {"error": {"message": str(message)}} if "no provider" in message:
                    fix = "Stock `rx4 serve` has none: run rotary in a program that gives it one."
                    raise Unwakeable("rotary has no provider.", fix)
                case {"error": {"message": str(message)}} if message.startswith("prompt failed"):
                    raise RunFailed(one_line(message))
                case {"error": {"message": str(message)}}:
                    raise RotaryFailed(f"rotary refused: {one_line(message)[:200]}")
                case {"result": _}:
                    return
        raise RotaryFailed("The answer on that socket is not rotary's.")

    async def await_run(self) -> RunFailed | None:
        """Wait for the answer to `prompt`. A run that failed is returned, and a refusal raised."""
        try:
            await self.await_answer()
        except RunFailed as failure:
            return failure
        return None

    async def call(self, method: str) -> None:
        await self.ask(method)
        await self.await_answer()


@asynccontextmanager
async def connect(path: str, token: str) -> AsyncIterator[Client]:
    try:
        async with await trio.open_unix_socket(path) as stream:
            yield Client(stream, token)
    except OSError as error:
        raise RotaryFailed(
            f"rotary cannot be reached at {path}: {error.strerror or error}."
        ) from None
    except trio.BrokenResourceError:
        raise RotaryFailed("rotary hung up.") from None


@adapter
class Rotary(Harness):
    name = "rotary"
    title = "rotary"
    wakes = True

    def __init__(self) -> None:
        self._running: set[str] = set()
        """The sessions whose `prompt` has yet to answer."""

    async def wake(self, session: SessionView, batch: ContextBatchView) -> None:
        try:
            token = await session.secret() or ""
        except Refused as refusal:
            raise Unwakeable(refusal.message, refusal.hint) from None
        text = f"{batch.text}\nGive `rhizoctl` the flag `--session-id rotary:{session.id}`."
        self._running.add(session.id)
        try:
            async with connect(session.details["socket"], token) as client:
                await client.call("state")  # waits for any run that somebody else began
                await client.ask("prompt", text=text)
                await _await_turn(session, batch, client)
        finally:
            self._running.discard(session.id)

    async def interrupt(self, session: SessionView) -> None:
        raise Unwakeable("rotary cannot be interrupted.")

    async def unreported(self, session: SessionView) -> Event | None:
        """Report a turn that an earlier daemon began as interrupted: its answer is lost."""
        is_lost = session.id not in self._running
        return Event(kind="interrupted", session=session.id) if is_lost else None


async def _await_turn(session: SessionView, batch: ContextBatchView, client: Client) -> None:
    """Confirm the batch unless `prompt` is refused, then report the turn's start and end."""

    async def report(kind: Kind, failure: RunFailed | None = None) -> None:
        why = Failure(text=str(failure)) if failure else None
        await session.report(Event(kind=kind, session=session.id, failure=why))

    failure = None
    with trio.move_on_after(REFUSAL_TAKES) as early:
        failure = await client.await_run()
    await batch.confirm()
    await report("turn_start")
    try:
        if early.cancelled_caught:
            failure = await client.await_run()
    except Unwakeable:
        await report("interrupted")
        raise
    await report("interrupted" if failure else "turn_end", failure)


class AttachRotaryParams(Open):
    socket: AbsolutePath
    token: str = Field(min_length=1, max_length=4096, description="The server's `RX4_IPC_TOKEN`.")


@method("rotary.attach")
async def attach(caller: Caller, params: AttachRotaryParams) -> Opened:
    """Open an agent that lives as long as a rotary server, and whose mail becomes its prompts."""
    hint = "Start `rx4 serve SOCKET` with the RX4_IPC_TOKEN that is set here."
    try:
        with trio.fail_after(GREETING_TIMEOUT):
            async with connect(params.socket, params.token) as client:
                await client.call("plugins")  # checks the token without waiting for a run
    except (Unwakeable, trio.TooSlowError) as error:
        raise Refused("rotary_unreachable", str(error) or "rotary is silent.", hint) from None

    session_id = hashlib.sha256(params.socket.encode()).hexdigest()[:8]
    await caller.daemon.vault.put(f"rotary-{session_id}", params.token)
    env = caller.hello.env | {"RHIZO_OWNER_PID": str(client.pid)}
    inside = {"session_id": f"rotary:{session_id}", "env": env, "pid": None, "terminal": None}
    caller = Caller(caller.daemon, caller.connection, caller.hello.model_copy(update=inside))
    opened = await open_agent(caller, params)
    start = Event(kind="session_start", session=session_id, details={"socket": params.socket})
    server = Process.find(client.pid)
    session = await hooks.session_for(caller, HARNESSES["rotary"], start, server)
    await hooks.answer(caller, session, start)
    return opened
