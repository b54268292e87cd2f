"""MCP tools: each groups a few RPC methods under one name, and derives its schema from theirs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from rhizod.app.mcp.calls import Call
from rhizod.app.mcp.prose import WRITERS, Prose
from rhizod.app.mcp.results import as_plain_json
from rhizod.base import disk
from rhizod.base.rpc import registry
from rhizod.base.rpc.errors import Invalid, Refused, did_you_mean
from rhizod.bus.primitives.lock_paths import PathContext, PathResolver

Show = Callable[[Call, Any], Awaitable[list[str]]]

DEFAULT_TIMEOUT = 30
"""Seconds that a waiting tool waits by default. Harnesses give up after a minute or so."""
NO_WAIT = 0.001
_OFFSET = FieldInfo.from_annotated_attribute(int, 0)


@dataclass(frozen=True)
class Action:
    """One action of a tool: an RPC method, its allowed arguments, and how to show its result."""

    method: str
    arguments: str = ""
    """The only parameters that a model may give, each as `name` or `name=parameter`."""
    show: Show = as_plain_json
    """How a program gets the result, and a model too unless `prose.WRITERS` has the method."""
    defaults: dict[str, Any] = field(default_factory=dict)
    required: str = ""
    """An argument that the tool needs although the method does not."""
    path: str = ""
    """An argument whose path must be in the caller's worktree, as the daemon has no sandbox."""
    leaves_sandbox: bool = False
    """It acts outside the caller's sandbox, so a confined agent is refused."""
    is_paged: bool = False
    """Its prose comes in pages, chosen by an `offset` that the method does not have."""

    @property
    def parameters(self) -> dict[str, str]:
        pairs = (word.partition("=") for word in self.arguments.split())
        paging = {"offset": "offset"} if self.is_paged else {}
        return {name: parameter or name for name, _, parameter in pairs} | paging

    def declared(self, parameter: str) -> FieldInfo:
        params: type[registry.Params] = registry.find(self.method).params
        return (params.model_fields | ({"offset": _OFFSET} if self.is_paged else {}))[parameter]

    def is_required(self, parameter: str) -> bool:
        is_needed = self.declared(parameter).is_required() and parameter not in self.defaults
        return is_needed or parameter == self.parameters.get(self.required)

    def takes_a_number(self, name: str) -> bool:
        return self.schema_of(name)["type"] in ("integer", "number")

    def schema_of(self, name: str) -> dict[str, Any]:
        kind: Any = self.declared(self.parameters[name]).annotation
        return _bare(TypeAdapter(kind).json_schema())

    def signature(self, name: str) -> str:
        words = (each if self.is_required(p) else f"{each}?" for each, p in self.parameters.items())
        return f"{name}({','.join(words)})"

    async def perform(self, call: Call, params: dict[str, Any]) -> list[str]:
        call.arguments = self.parameters.keys()
        if self.leaves_sandbox and call.confined:
            hint = "If it is needed, send a message to your user, who is `human`."
            raise Refused("confined", "An agent in a sandbox cannot do that.", hint)
        offset = _take_offset(params) if self.is_paged else None
        if "timeout" in self.parameters:
            timeout = params.get("timeout", DEFAULT_TIMEOUT)
            params = params | {"timeout": timeout or NO_WAIT}  # to a method, 0 means for ever
        if params.get(self.path):
            params = params | {self.path: await _in_worktree(call, str(params[self.path]))}
        result = await call.invoke(self.method, self.defaults | params)
        if not (call.wants_prose and (write := WRITERS.get(self.method))):
            return await self.show(call, result)
        await write(prose := Prose(call, await call.identify(), params), result)
        return prose.texts(offset)


@dataclass(frozen=True)
class Tool:
    name: str
    purpose: str
    actions: dict[str, Action]
    """The default is the first action or, with `infers_action`, the first that fits the call.
    """
    infers_action: bool = False

    def choose(self, arguments: dict[str, Any]) -> tuple[Action, dict[str, Any]]:
        """Return the action that a model's arguments select, and the params for its method."""
        given = {name: value for name, value in arguments.items() if value is not None}
        name = str(given.pop("action", None) or self._default_for(given))[:64]
        if not (action := self.actions.get(name)):
            hint = f"{did_you_mean(name, self.actions)}There are: {', '.join(self.actions)}."
            raise Invalid("invalid_params", f"`{self.name}` has no action {name!r}.", hint)
        known = action.parameters
        # Some models fill in every field of the schema, with nothing where it does not apply.
        unknown = [each[:64] for each, value in given.items() if each not in known and value]
        missing = [each for each, p in known.items() if action.is_required(p) and each not in given]
        if unknown or missing:
            problem = f"takes no {unknown[0]!r}" if unknown else f"needs {missing[0]!r}"
            hint = f"Call it as {action.signature(name)}."
            raise Invalid("invalid_params", f"`{name}` {problem}.", hint)
        return action, {known[each]: value for each, value in given.items() if each in known}

    def _default_for(self, given: dict[str, Any]) -> str:
        meant = {name for name, value in given.items() if value and self.infers_action}
        fitting = (name for name, each in self.actions.items() if meant <= each.parameters.keys())
        return next(fitting, next(iter(self.actions)))

    def definition(self) -> dict[str, Any]:
        """Return the tool's entry for MCP's `tools/list`."""
        properties: dict[str, Any] = {}
        for action in self.actions.values():
            for name in action.parameters:
                schema = action.schema_of(name)
                if properties.setdefault(name, schema) != schema:
                    properties[name] = _either(properties[name], schema)
        required = [
            name
            for name in properties
            if all(
                name in action.parameters and action.is_required(action.parameters[name])
                for action in self.actions.values()
            )
        ]
        description = self.purpose
        if len(self.actions) > 1:
            signatures = (action.signature(name) for name, action in self.actions.items())
            description += f" action: {' '.join(signatures)}"
            properties = {"action": {"type": "string", "enum": list(self.actions)}} | properties
        schema = {"type": "object", "properties": properties}
        return {
            "name": self.name,
            "description": description,
            "inputSchema": schema | ({"required": required} if required else {}),
        }


def _take_offset(params: dict[str, Any]) -> int:
    offset = params.pop("offset", 0)
    if not isinstance(offset, int) or offset < 0:
        raise Invalid("invalid_params", "offset: must be a whole number.", "Give 0 or more.")
    return offset


async def _in_worktree(call: Call, path: str) -> str:
    def is_inside() -> bool:
        return PathResolver(PathContext("", call.cwd)).contains(path)

    if not call.cwd or "\0" in path or not await disk.read(call.cwd, is_inside):
        hint = "Copy it there first, or ask your user to do this."
        raise Refused("outside_worktree", "That file is outside your worktree.", hint)
    return str(call.cwd / path)


def _bare(schema: dict[str, Any]) -> dict[str, Any]:
    """Reduce a schema to its type. Schemas cost every session tokens, and the method validates."""
    if choices := schema.get("anyOf"):
        return _bare(choices[0])
    bare = {key: schema[key] for key in ("type", "enum") if key in schema}
    return bare | ({"items": _bare(schema["items"])} if "items" in schema else {})


def _either(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """Merge the schemas that two actions give one argument. Only integer and number can merge."""
    if {one["type"], other["type"]} != {"integer", "number"}:
        raise TypeError(f"one argument cannot be both {one} and {other}")
    return {"type": "integer"}
