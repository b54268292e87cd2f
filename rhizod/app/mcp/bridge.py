"""The daemon's side of `rhizo-mcp`, which relays MCP messages between a harness and the daemon."""

import gc
import importlib
import json
import math
from typing import Any

import trio
from pydantic import Field, ValidationError

from rhizoctl.common import mcp_manifest
from rhizod.app.mcp import tools
from rhizod.app.mcp.calls import Call, Result
from rhizod.app.mcp.results import as_json
from rhizod.base import names
from rhizod.base.rpc.errors import Refused
from rhizod.base.rpc.registry import Model, Params, method
from rhizod.core.agents.caller import SESSION_VARIABLES, Caller
from rhizod.core.agents.presence import Presence
from rhizod.core.agents.process import Process
from rhizod.core.agents.spawned import confined_as
from rhizod.core.daemon.runtime import Daemon
from rhizod.harness.sessions import owners
from rhizod.harness.sessions.delivery.context_batches import OpenBatches
from rhizod.harness.sessions.interface import HARNESSES
from rhizod.harness.sessions.live import Sessions
from rhizod.harness.sessions.transports import mcp as sessions

_INVALID = {"code": -32600, "message": "Invalid Request"}


class ServeMcpParams(Params):
    harness: str = Field("", max_length=64)
    instance: str = Field(pattern=r"^\w{1,32}$", description="It outlives a restart of the daemon.")
    parent: int = Field(ge=0, description="The pid of the process that started `rhizo-mcp`.")


class Answer(Model):
    """One MCP response, for `rhizo-mcp` to write out."""

    key: str = Field(description="The MCP request's id, as JSON.")
    line: str
    confirm: bool = Field(False, description="Follow with `mcp.written`.")

    @classmethod
    def to(cls, key: str, *, confirm: bool = False, **outcome: Any) -> "Answer":
        line = json.dumps({"jsonrpc": "2.0", "id": json.loads(key), **outcome})
        return cls(key=key, line=line, confirm=confirm)


class SdkLoader:
    """Imports the MCP SDK in a thread, on first use."""

    def __init__(self, daemon: Daemon) -> None:
        self.server: Any = None
        self._loading = trio.Lock()

    async def load(self) -> "SdkLoader":
        async with self._loading:
            if not self.server:
                name = "rhizod.app.mcp._server"
                self.server = await trio.to_thread.run_sync(importlib.import_module, name)
                gc.freeze()  # as at the start, or each full collection would walk the SDK
        return self


class Bridge:
    """The MCP server for one `rhizo-mcp` connection."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._client: ServeMcpParams
        self._owner: Process | None = None
        self._serving = trio.Event()
        self._lines, self._unread = trio.open_memory_channel[tuple[str, str]](math.inf)
        # Both are keyed by the MCP request's id as JSON, and kept until the answer is written.
        self._calls: dict[str, Call] = {}
        self._batch_ids: dict[str, str] = {}
        self._has_own_session = False
        caller.on_close.callback(self._close)

    async def serve(self, client: ServeMcpParams) -> None:
        if self._serving.is_set():
            raise Refused("already_serving", "This connection serves MCP.", "Open another.")
        self._client = client
        self._owner = self._find_owner()
        self._serving.set()
        self._caller.daemon.spawn(sessions.connected, self._caller, client.harness)
        sdk = await self._caller.daemon.service(SdkLoader).load()
        to_server, messages = trio.open_memory_channel[Any](0)
        async with trio.open_nursery() as nursery:
            listed = mcp_manifest.tools(core=mcp_manifest.CORE_VARIABLE in self._caller.hello.env)
            nursery.start_soon(sdk.server.serve, messages, listed, self._run, self._answer)
            async for line, request_id in self._unread:
                try:
                    message = sdk.server.parse(line)
                except ValidationError:
                    await self._refuse(line)
                else:
                    self._track_call(message, request_id)
                    await to_server.send(message)

    def feed(self, line: str, request_id: str) -> None:
        self._lines.send_nowait((line, request_id))

    async def hook(self, key: str, arguments: dict[str, Any], meta: dict[str, Any]) -> Answer:
        """Answer a hook call. It bypasses the SDK, so edits are guarded while the SDK loads."""
        await self._serving.wait()
        reply = await sessions.hook(self._caller, self._harness(meta), arguments, meta)
        if reply.parcel:
            self._batch_ids[key] = reply.parcel
        result = {"content": [{"type": "text", "text": reply.stdout}], "resultType": "complete"}
        return Answer.to(key, result=result, confirm=bool(reply.parcel))

    async def finish(self, key: str, *, written: bool) -> None:
        """Confirm what a response carried if it was written out, and otherwise give it back."""
        if batch := self._caller.daemon.service(OpenBatches).get(self._batch_ids.pop(key, "")):
            await (batch.confirm() if written else batch.give_back())
        if (call := self._calls.pop(key, None)) and written:
            await call.confirm()
        elif call:
            call.abandon()

    def _track_call(self, message: Any, request_id: str) -> None:
        """Create the `Call` for a tool request, or abandon the call that a cancellation names."""
        match getattr(message, "method", None):
            case "tools/call" if hasattr(message, "id"):
                self._calls[json.dumps(message.id)] = Call(self._caller, request_id)
            case "notifications/cancelled":
                key = json.dumps((message.params or {}).get("requestId"))
                if call := self._calls.pop(key, None):
                    call.abandon()

    async def _run(
        self, mcp_id: Any, name: str, arguments: dict[str, Any], meta: dict[str, Any]
    ) -> Result:
        if (call := self._calls.get(json.dumps(mcp_id))) is None:
            return Result(["The call was cancelled."], is_error=True)

        async def work() -> list[str]:
            tool, given = name, arguments
            if name == tools.MORE:
                tool, given = str(arguments.get("tool")), arguments.get("arguments") or {}
                if not (given and isinstance(given, dict)):
                    return [as_json(tools.find(tool).definition())]
            action, params = tools.find(tool).choose(given)
            await self._identify_caller(call, meta)
            return await action.perform(call, params)

        return await call.run(work)

    def _find_owner(self) -> Process | None:
        """Find the harness's process, for sessions whose hooks have not reported it."""
        if self._caller.hello.env.get("RHIZO_OWNER_PID"):
            return self._caller.owner
        if self._caller.hello.pid != self._caller.connection.pid:  # the client is in a container
            return Process.find(self._caller.connection.pid)
        parent = self._client.parent
        return owners.at_or_above(parent) or Process(pid=parent, started=0)

    def _harness(self, meta: dict[str, Any]) -> str:
        """Return the harness's name, inferring it if a hand-written MCP entry gives none."""
        by_meta = (name for name, each in HARNESSES.items() if each.session_in(meta))
        by_variable = (SESSION_VARIABLES.get(name) for name in self._caller.hello.env)
        return self._client.harness or next(by_meta, "") or next(filter(None, by_variable), "")

    async def _identify_caller(self, call: Call, meta: dict[str, Any]) -> None:
        """Set a call's session, owner and folder from the transport, never from its arguments."""
        hello, harness = self._caller.hello, self._harness(meta)
        env = {name: value for name, value in hello.env.items() if name not in SESSION_VARIABLES}
        own = f"{names.slug(harness or 'mcp')}:{self._client.instance}"
        session = await sessions.session_of(self._caller, harness, meta)
        session = session or env.get("RHIZO_SESSION_ID") or own
        call.hooked = hooked = call.daemon.service(Sessions).live.get(session)
        call.owner = hooked.owner if hooked else self._owner
        cwd = str(hooked.cwd) if hooked and hooked.cwd else hello.cwd
        call.wants_prose = bool(self._client.harness)
        call.confined = confined_as(
            call.daemon, hooked.agent if hooked else None, call.connection.pid
        )
        if call.confined:  # a model can change folder, and the daemon would run its gate there
            cwd = str(call.confined.folder)
        call.hello = hello.model_copy(update={"env": env, "session_id": session, "cwd": cwd})
        await call.read_folder(hello.cwd)
        if call.confined and call.cwd != call.confined.folder:
            raise Refused("folder_gone", f"Your folder {cwd} is gone.", "End your turn.")
        if session == own and not self._has_own_session:
            self._has_own_session = True
            call.daemon.spawn(_close_with_server, call)

    async def _answer(self, mcp_id: Any, line: str) -> None:
        call = self._calls.get(key := json.dumps(mcp_id))
        if not (confirm := bool(call and call.needs_confirming)):
            await self.finish(key, written=False)
        await self._send(Answer(key=key, line=line, confirm=confirm))

    async def _refuse(self, line: str) -> None:
        try:
            key = json.dumps(json.loads(line)["id"])
        except (ValueError, TypeError, KeyError, RecursionError):
            return
        await self._send(Answer.to(key, error=_INVALID))

    async def _send(self, answer: Answer) -> None:
        await self._caller.connection.notify("mcp.answer", answer)

    def _close(self) -> None:
        for call in self._calls.values():
            call.abandon()


async def _close_with_server(call: Call) -> None:
    """Close the agent of a session that has no hooks when its `rhizo-mcp` exits."""
    if server := Process.find(call.connection.pid):
        await server.wait_for_exit()
    if call.binding:
        await call.daemon.service(Presence).depart(await call.identify(), "closed")


@method("mcp.serve", waits=True)
async def serve(caller: Caller, params: ServeMcpParams) -> None:
    """Speak MCP on this connection until it ends. Answers come as `mcp.answer` notifications."""
    await caller.service(Bridge).serve(params)


class FeedMcpParams(Params):
    line: str = Field(description="One MCP message.")


@method("mcp.feed", ordered=True)
async def feed(caller: Caller, params: FeedMcpParams) -> None:
    """Pass on what an MCP client wrote."""
    caller.service(Bridge).feed(params.line, params.request_id)


class McpHookCall(Params):
    id: str | int = Field(description="The MCP request's.")
    input: dict[str, Any]
    meta: dict[str, Any] = {}


@method("mcp.hook", waits=True)
async def hook(caller: Caller, params: McpHookCall) -> Answer:
    """Answer a call of the tool `hook`, which is how a harness runs an `mcp_tool` hook."""
    return await caller.service(Bridge).hook(json.dumps(params.id), params.input, params.meta)


class ConfirmWriteParams(Params):
    key: str
    written: bool


@method("mcp.written", ordered=True)
async def written(caller: Caller, params: ConfirmWriteParams) -> None:
    """Say whether an answer reached the MCP client. Only then is the mail in it delivered."""
    await caller.service(Bridge).finish(params.key, written=params.written)
