"""rotary (`rx4 serve`). It has no hooks to install: mail goes in through its `prompt` method."""

import hashlib
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio
from pydantic import Field

from rhizoctl.text import one_line
from rhizod.agents.caller import Caller
from rhizod.agents.lifecycle import Open, Opened, open_agent
from rhizod.agents.process import Process
from rhizod.daemon.runtime import Daemon
from rhizod.harnesses import turns
from rhizod.harnesses.events import AbsolutePath, Event, Kind
from rhizod.harnesses.interface import HARNESSES, Harness, Unwakeable, adapter
from rhizod.harnesses.parcels import Parcel
from rhizod.harnesses.session import Session
from rhizod.harnesses.sessions import Sessions
from rhizod.rpc.errors import Refused
from rhizod.rpc.registry import method
from rhizod.rpc.server import peer_of

REFUSAL_TAKES = 0.5
"""Seconds. `prompt` answers only after the whole run, so one not refused by then has begun."""
GREETING_PATIENCE = 5
LONGEST_ANSWER = 1 << 20


class RotaryFailed(Unwakeable):
    def __init__(self, reason: str) -> None:
        super().__init__(reason, "Check that `rx4 serve` runs, with a provider and the same token.")


class Link:
    """One connection, on which each request gets one line in answer."""

    def __init__(self, stream: trio.SocketStream, token: str) -> None:
        self.pid, _ = peer_of(stream)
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
                case {"error": {"message": str(message)}}:
                    raise RotaryFailed(f"rotary refused: {one_line(message)[:200]}")
                case {"result": _}:
                    return
        raise RotaryFailed("The answer on that socket is not rotary's.")

    async def call(self, method: str) -> None:
        await self.ask(method)
        await self.await_answer()


@asynccontextmanager
async def link_to(path: str, token: str) -> AsyncIterator[Link]:
    try:
        async with await trio.open_unix_socket(path) as stream:
            yield Link(stream, token)
    except OSError as error:
        raise RotaryFailed(
            f"rotary cannot be reached at {path}: {error.strerror or error}."
        ) from None
    except trio.BrokenResourceError:
        raise RotaryFailed("rotary hung up.") from None


class Runs(set[str]):
    """The sessions whose `prompt` has yet to answer."""

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()


@adapter
class Rotary(Harness):
    name = "rotary"
    title = "rotary"
    wakes = True

    async def wake(self, session: Session, parcel: Parcel) -> None:
        try:
            token = await session.daemon.vault.get(f"rotary-{session.id}") or ""
        except Refused as refusal:
            raise Unwakeable(refusal.message, refusal.hint) from None
        text = f"{parcel.text}\nGive `rhizoctl` the flag `--session-id {session.key}`."
        runs = session.daemon.part(Runs)
        runs.add(session.key)
        try:
            async with link_to(session.details["socket"], token) as link:
                await link.call("state")  # it waits for any run that somebody else began
                await link.ask("prompt", text=text)
                with trio.move_on_after(REFUSAL_TAKES) as early:
                    await link.await_answer()
                await parcel.confirm()
                await _see_through(session, link if early.cancelled_caught else None)
        finally:
            runs.discard(session.key)

    async def interrupt(self, session: Session) -> None:
        raise Unwakeable("rotary cannot be interrupted.")

    async def has_stopped(self, session: Session) -> bool:
        return session.key not in session.daemon.part(Runs)


async def _see_through(session: Session, running: Link | None) -> None:
    async def report(kind: Kind) -> None:
        await turns.handle(session, Event(kind=kind, session=session.id))

    await report("turn_start")
    try:
        if running:
            await running.await_answer()
    except Unwakeable:
        await report("interrupted")
        raise
    await report("turn_end")


class Attach(Open):
    socket: AbsolutePath
    token: str = Field(min_length=1, max_length=4096, description="The server's `RX4_IPC_TOKEN`.")


@method("rotary.attach")
async def attach(caller: Caller, params: Attach) -> Opened:
    """Open an agent that lives as long as a rotary server, and whose mail becomes its prompts."""
    hint = "Start `rx4 serve SOCKET` with the RX4_IPC_TOKEN that is set here."
    try:
        with trio.fail_after(GREETING_PATIENCE):
            async with link_to(params.socket, params.token) as link:
                await link.call("plugins")  # it needs the token, and waits for no run
    except (Unwakeable, trio.TooSlowError) as error:
        raise Refused("rotary_unreachable", str(error) or "rotary is silent.", hint) from None

    session_id = hashlib.sha256(params.socket.encode()).hexdigest()[:8]
    await caller.daemon.vault.put(f"rotary-{session_id}", params.token)
    env = caller.hello.env | {"RHIZO_OWNER_PID": str(link.pid)}
    inside = {"session_id": f"rotary:{session_id}", "env": env, "pid": None, "terminal": None}
    caller = Caller(caller.daemon, caller.connection, caller.hello.model_copy(update=inside))
    opened = await open_agent(caller, params)
    start = Event(kind="session_start", session=session_id, details={"socket": params.socket})
    sessions = caller.daemon.part(Sessions)
    session = await sessions.admit(HARNESSES["rotary"], start, caller, Process.find(link.pid))
    await turns.handle(session, start)
    return opened
