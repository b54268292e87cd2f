"""The adapter to the official MCP SDK. Importing the SDK takes a second, so it is loaded on use."""

from collections.abc import Awaitable, Callable
from typing import Any

import anyio
import mcp_types as types
import trio
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel.server import Server
from mcp.shared.message import SessionMessage

from rhizoctl.common import __version__
from rhizod.app.mcp.calls import Result
from rhizod.app.mcp.tools import INSTRUCTIONS

Definitions = list[dict[str, Any]]
CallTool = Callable[[Any, str, dict[str, Any], dict[str, Any]], Awaitable[Result]]
Answer = Callable[[Any, str], Awaitable[None]]


async def serve(
    messages: trio.MemoryReceiveChannel[Any], tools: Definitions, call: CallTool, answer: Answer
) -> None:
    """Serve one client until cancelled. `call` and `answer` take the request's id first."""

    async def list_tools(context: ServerRequestContext[Any], params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(types.Tool.model_validate, tools)))

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        meta = (context.params or {}).get("_meta") or {}
        result = await call(context.request_id, params.name, params.arguments or {}, meta)
        content: Any = [types.TextContent(text=text) for text in result.texts]
        return types.CallToolResult(content=content, is_error=result.is_error)

    server = Server(
        "rhizo",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    server.middleware.clear()  # tracing, which nothing here collects
    to_server, inbound = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outbound, from_server = anyio.create_memory_object_stream[SessionMessage]()

    async def feed() -> None:
        async for message in messages:
            await to_server.send(SessionMessage(message))

    with to_server, inbound, outbound, from_server:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(feed)
            nursery.start_soon(
                server.run, inbound, outbound, server.create_initialization_options()
            )
            async for sent in from_server:
                line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
                await answer(getattr(sent.message, "id", None), line)


def parse(line: str) -> types.JSONRPCMessage:
    return types.jsonrpc_message_adapter.validate_json(line, by_name=False)
